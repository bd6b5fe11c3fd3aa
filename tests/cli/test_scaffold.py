"""`dragoman init`, and real installs into new environments."""

import os
import shutil
import subprocess
import sys

import pytest

from dragoman.cli import scaffold
from dragoman.errors import DragomanError
from tests.dvc_project import SMALL_MODEL_OVERRIDES
from tests.helpers import ROOT


def run_command(*command, cwd, succeeds=True):
    """Run a command outside any virtual environment, assert its success or failure, and return its output."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    process = subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (process.returncode == 0) == succeeds, process.stdout
    return process.stdout


def commit_all_files(directory):
    run_command("git", "add", ".", cwd=directory)
    run_command(
        "git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Test", cwd=directory
    )


def test_init_keeps_existing_files_and_updates_only_the_pipeline(tmp_path, monkeypatch):
    template = tmp_path / "template"
    project = tmp_path / "project"
    for name in scaffold.list_template_files(scaffold.PIPELINE_FILES + scaffold.USER_FILES + scaffold.LINE_LIST_FILES):
        scaffold.copy_template_file(name, template)
    monkeypatch.setattr(scaffold, "TEMPLATE_DIRECTORY", template)
    project.mkdir()
    monkeypatch.chdir(project)
    (project / ".gitignore").write_text("secret.tsv\n")
    (project / "mine.tsv").write_text("a\tb\n")
    scaffold.init_project(project)
    assert run_command("git", "status", "--short", cwd=project) == "?? mine.tsv\n"
    assert (project / ".gitignore").read_text().startswith("secret.tsv\n/.venv/\n")
    scaffold.refuse_outdated_pipeline()

    for path in (project / "params.yaml", project / "pipeline/train.py", project / "pipeline/clean.py"):
        path.write_text("mine")
    (template / "pipeline/train.py").write_text("upgraded")
    with pytest.raises(DragomanError, match=r"dragoman init \."):
        scaffold.refuse_outdated_pipeline()
    scaffold.init_project(project)
    scaffold.refuse_outdated_pipeline()
    names = "params.yaml", "pipeline/clean.py", "pipeline/train.py.bak", "pipeline/train.py"
    assert [(project / name).read_text() for name in names] == ["mine", "mine", "mine", "upgraded"]


def test_init_rejects_a_directory_with_conflicting_files(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(DragomanError, match=r"already has params\.yaml"):
        scaffold.init_project(tmp_path)


@pytest.fixture
def outdated_checkout(tmp_path):
    """A checkout whose environment was made by an older Python. Its constraints make pip fail immediately."""
    for name in ("Makefile", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "constraints.txt").write_text("not a valid constraint\n")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pyvenv.cfg", "installed"):
        (tmp_path / ".venv" / name).touch()
    for name in ("python", "python3", "pip"):
        (tmp_path / ".venv/bin" / name).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / ".venv/bin" / name).chmod(0o755)
    return tmp_path


@pytest.mark.parametrize(
    ("setting", "message"), [("PYTHON=false", "Python 3.15 or later is needed"), ("CXX=no-such-c++", "C++ compiler")]
)
def test_make_names_a_missing_prerequisite_before_it_changes_anything(outdated_checkout, setting, message):
    log = run_command("make", "install", f"PYTHON={sys.executable}", setting, cwd=outdated_checkout, succeeds=False)
    assert message in log
    assert (outdated_checkout / ".venv/installed").exists()


@pytest.mark.slow
def test_make_replaces_the_environment_of_an_older_python(outdated_checkout):
    log = run_command("make", "install", f"PYTHON={sys.executable}", cwd=outdated_checkout, succeeds=False)
    assert "not a valid constraint" in log  # the new environment's pip ran
    assert not (outdated_checkout / ".venv/installed").exists()
    assert (
        run_command(".venv/bin/python", "-c", "import sys; print(sys.version)", cwd=outdated_checkout).strip()
        == sys.version
    )


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository with one commit of the working tree's package files."""
    directory = tmp_path_factory.mktemp("repository")
    template_entries = scaffold.PIPELINE_FILES + scaffold.USER_FILES + scaffold.LINE_LIST_FILES
    for name in ["src", "pyproject.toml", "README.md", *template_entries]:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        copy_entry = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy_entry(ROOT / name, directory / name)
    run_command("git", "init", cwd=directory)
    commit_all_files(directory)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_creates_a_project_that_trains_pushes_and_detects_upgrades(origin, repository, tmp_path):
    run_command(sys.executable, "-m", "venv", "environment", cwd=tmp_path)
    pip, dragoman, dvc = (tmp_path / "environment/bin" / name for name in ("pip", "dragoman", "dvc"))
    package = f"git+{repository.as_uri()}"
    if origin == "wheel":
        run_command(pip, "wheel", "--no-deps", repository, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    run_command(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package, cwd=tmp_path)

    project = tmp_path / "my project"
    run_command(dragoman, "init", project, cwd=tmp_path)
    run_command(dragoman, "use", "sample", *SMALL_MODEL_OVERRIDES, "train.steps=60", cwd=project)
    package_directory = next(tmp_path.glob("environment/lib/*/site-packages/dragoman"))
    with pytest.MonkeyPatch.context() as patch:
        # DVC finds a Python that lacks Dragoman, or the one that has it.
        empty_environment = tmp_path / "bare"
        run_command(sys.executable, "-m", "venv", "--without-pip", empty_environment, cwd=tmp_path)
        bin_directory = empty_environment / "bin" if origin == "git" else dvc.parent
        patch.setenv("PATH", str(bin_directory), prepend=os.pathsep)
        run_command(dvc, "repro", cwd=project)
        translation = run_command(dragoman, "translate", "Der Hund schläft.", cwd=project)
        assert translation.strip()

        run_command(dvc, "remote", "add", "--default", "shared", tmp_path / "remote", cwd=project)
        commit_all_files(project)
        run_command(dvc, "push", cwd=project)
        run_command("git", "clone", project, "clone", cwd=tmp_path)
        run_command(dvc, "pull", cwd=tmp_path / "clone")
        assert run_command(dragoman, "translate", "Der Hund schläft.", cwd=tmp_path / "clone") == translation

        with (package_directory / "evaluation/scorer.py").open("a") as file:
            file.write("UPGRADED = True\n")
        log = run_command(dvc, "repro", cwd=project)
        assert "Running stage 'evaluate'" in log
        assert "Running stage 'train'" not in log
        with (package_directory / "template/pipeline/evaluate.py").open("a") as file:
            file.write("# upgraded\n")
        assert "dragoman init ." in run_command(dvc, "repro", cwd=project, succeeds=False)
    shutil.rmtree(tmp_path / "environment")
