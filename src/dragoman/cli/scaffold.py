"""`dragoman init`: creates or updates a standalone project from the template files in the package."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.files import back_up_file, hash_text_file, read_json, write_json, write_lines
from dragoman.params.recipes import use_recipe
from dragoman.project.paths import ProjectPaths

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# pyproject.toml puts these into a wheel. An editable install finds them in the checkout.
TEMPLATE_DIRECTORY = (
    PACKAGE_DIRECTORY / "template" if (PACKAGE_DIRECTORY / "template").is_dir() else PACKAGE_DIRECTORY.parents[1]
)
PIPELINE_FILES = ["dvc.yaml", "pipeline"]  # must match the installed package
USER_FILES = ["data/sample", ".dvc/config"]  # copied once, and never overwritten
LINE_LIST_FILES = [".gitignore", ".gitattributes", ".dvcignore", ".dvc/.gitignore"]  # missing lines are appended
MANIFEST_FILE = Path("pipeline/copied.json")  # the hash of each pipeline file as it was copied
INTERPRETER_FILE = Path(".dragoman/python")  # the path of the Python that has Dragoman installed


def list_template_files(entries: list[str]) -> list[str]:
    """Return the relative path of each file that `entries`, the template's files and directories, contain."""
    names = []
    for entry in entries:
        for path in (TEMPLATE_DIRECTORY / entry, *sorted((TEMPLATE_DIRECTORY / entry).rglob("*"))):
            if path.is_file() and "__pycache__" not in path.parts:
                names.append(path.relative_to(TEMPLATE_DIRECTORY).as_posix())
    return names


def hash_pipeline_files() -> dict[str, str]:
    return {name: hash_text_file(TEMPLATE_DIRECTORY / name) for name in list_template_files(PIPELINE_FILES)}


def refuse_outdated_pipeline() -> None:
    """Raise if the project's copy of dvc.yaml and pipeline/ is not the installed package's.

    Every such copy, from any release, imports this function by this module path and name.
    """
    if read_json(MANIFEST_FILE) != hash_pipeline_files():
        raise DragomanError(
            f"This project's dvc.yaml and pipeline/ do not match the installed Dragoman "
            f"{metadata.version('dragoman')}. Run `dragoman init .` to update them; params.yaml and results are kept."
        )


def init_project(directory: Path) -> None:
    """Create a project, or update the pipeline of an existing one."""
    if not shutil.which("git"):
        raise DragomanError("A project needs git. Install it, and rerun the command.")
    if directory.resolve() == TEMPLATE_DIRECTORY.resolve():
        raise DragomanError(
            f"{directory} is Dragoman's checkout, which is already a project. Choose another directory."
        )
    is_update = (directory / MANIFEST_FILE).exists()
    conflicts = [name for name in [*PIPELINE_FILES, "params.yaml"] if (directory / name).exists()]
    if conflicts and not is_update:
        raise DragomanError(f"{directory} already has {' and '.join(conflicts)}. Choose a new directory, or move them.")

    copy_pipeline(directory, read_json(directory / MANIFEST_FILE) if is_update else {})
    for name in LINE_LIST_FILES:
        append_missing_lines(name, directory)
    write_lines(directory / INTERPRETER_FILE, [sys.executable])
    if not is_update:
        for name in list_template_files(USER_FILES):
            if not (directory / name).exists():
                copy_template_file(name, directory)
        paths = ProjectPaths(directory)
        use_recipe(paths.recipes, "sample", [], paths.params)
        create_initial_commit(directory)
    log_message(f"{directory} is {'updated' if is_update else 'a Dragoman project'}. Run `dvc repro` there.")


def copy_pipeline(directory: Path, copied_hashes: dict[str, str]) -> None:
    """Update the files whose template differs from copied_hashes, after backing up any that the user edited."""
    template_hashes = hash_pipeline_files()
    for name in copied_hashes | template_hashes:
        path = directory / name
        if copied_hashes.get(name) == template_hashes.get(name) and path.exists():
            continue
        if path.exists() and hash_text_file(path) != copied_hashes.get(name):
            log_message(f"Your edited {name} is kept as {back_up_file(path).name}.")
        if name in template_hashes:
            copy_template_file(name, directory)
        elif path.resolve().is_relative_to(directory.resolve() / "pipeline"):
            path.unlink(missing_ok=True)
    write_json(directory / MANIFEST_FILE, template_hashes)


def append_missing_lines(name: str, directory: Path) -> None:
    """Append the template's lines that the project's file lacks. Blank lines are copied only into an empty file."""
    path = directory / name
    existing_lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    new_lines = (TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8").splitlines()
    if existing_lines:
        new_lines = [line for line in new_lines if line and line not in existing_lines]
    write_lines(path, existing_lines + new_lines)


def copy_template_file(name: str, directory: Path) -> None:
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(TEMPLATE_DIRECTORY / name, directory / name)


def create_initial_commit(directory: Path) -> None:
    """Create a repository with one commit, which DVC experiments need. An existing repository is left unchanged."""
    if (directory / ".git").exists():
        return

    def run_git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True, check=False)

    run_git("init")
    run_git("add", "--", "params.yaml", *PIPELINE_FILES, *USER_FILES, *LINE_LIST_FILES)
    has_identity = run_git("var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = [] if has_identity else ["-c", "user.name=dragoman init", "-c", "user.email=init@dragoman.invalid"]
    process = run_git(*identity, "commit", "--message", "Start a Dragoman project")
    if process.returncode:
        raise DragomanError(f"The project was created, but `git commit` failed: {process.stderr.strip()}")
