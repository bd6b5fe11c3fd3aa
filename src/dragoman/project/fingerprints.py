"""A stage's fingerprint: hashes of its code, and of the files and URLs in its params. dvc.yaml can name neither."""

import ast
import functools
import os
import time
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.errors import DragomanError
from dragoman.files import (
    get_file_stamp,
    hash_file,
    hash_text_file,
    hash_value,
    read_json,
    replace_atomically,
    write_json,
)
from dragoman.locations import get_remote_version, is_url, remove_secrets, resolve_local_path
from dragoman.models import CONFIG_FILE
from dragoman.params.base import ParamsFile, read_mapping
from dragoman.project.inputs import (
    has_synthetic_pairs,
    is_in_stage_output,
    list_input_files,
    list_input_models,
    list_plugin_files,
    list_test_sets,
)
from dragoman.project.paths import ProjectPaths

# Messages, process management, validation and tracking cannot change what a stage writes.
EXCLUDED_MODULES = (
    "dragoman.console",
    "dragoman.errors",
    "dragoman.locks",
    "dragoman.params.base",
    "dragoman.process",
    "dragoman.project",
    "dragoman.tracking",
)
SYNTHESIS_MODULE = "dragoman.stages.synthesis"  # it imports all decoding code, which must not retrain other models
RE_EXPORTS = {
    "dragoman.Translator": "dragoman.decoding.translator",
    "dragoman.translate_document": "dragoman.documents.files",
}
MIN_CACHED_FILE_AGE_SECONDS = 2  # timestamps are coarse, so a newer file could change again with the same one
PACKAGE_PARENT = Path(__file__).parents[2]


def list_fingerprinted_stages(paths: ProjectPaths) -> list[str]:
    stages = read_mapping(paths.dvc_file)["stages"]
    return [
        name
        for name, stage in stages.items()
        if paths.get_fingerprint_file(name) in (paths.root / dependency for dependency in stage.get("deps", []))
    ]


def compute_fingerprint(stage: str, params: ParamsFile, paths: ProjectPaths) -> dict[str, Any]:
    files = list_input_files(stage, params, paths)
    unused_modules = [] if has_synthetic_pairs(params) else [SYNTHESIS_MODULE]
    fingerprint: dict[str, Any] = {
        "files": {remove_secrets(location): hash_input(location, sha256, paths) for location, sha256 in files.items()},
        "urls": hash_value(list(filter(is_url, files))),  # with their queries, which "files" leaves out
        "code": hash_stage_code(stage, list_plugin_files(stage, params), paths, unused_modules),
    }
    if models := list_input_models(stage, params, paths):  # config.json has the other files' checksums
        fingerprint["models"] = {name: hash_file(directory / CONFIG_FILE) for name, directory in models.items()}
    if stage == "test_sets":  # dvc.yaml cannot name a key that params.yaml may leave out
        fingerprint["params"] = hash_value({name: data.model_dump() for name, data in list_test_sets(params).items()})
    return fingerprint


def hash_stage_code(
    stage: str, plugin_files: list[str], paths: ProjectPaths, unused_modules: Container[str] = ()
) -> dict[str, str]:
    """Hash a stage's script and plugins, each module that they import directly or not, and the files that those use."""
    hashes = {}
    pending = [(location, find_input_file(location, paths)) for location in plugin_files]
    pending += find_modules({f"pipeline.{stage}"}, paths).items()
    while pending:
        name, path = pending.pop()
        if name in hashes or name in unused_modules:
            continue
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        summary = analyse_source(path.read_bytes(), str(path), package)
        hashes[name] = summary.sha256
        modules = find_modules(summary.imports, paths)
        pending += modules.items()
        for template in path.parent.glob(f"{path.stem}.*.jinja"):
            hashes[f"{name}:{template.name}"] = hash_text_file(template)
        if not name.startswith(("dragoman.", "pipeline.")):
            hashes |= {f"{name}:{key}": sha256 for key, sha256 in hash_data_files(summary.strings, path, paths).items()}
        if stage == "train" and name in plugin_files:
            validate_self_contained(name, modules)
    return {name: sha256[:16] for name, sha256 in sorted(hashes.items())}


def find_modules(names: set[str], paths: ProjectPaths) -> dict[str, Path]:
    """Return the file of each name that is a module of Dragoman or of the project, and that can affect a result."""
    modules = {}
    for name in names:
        stem = name.replace(".", "/")
        if name.startswith("dragoman."):
            candidates = [] if name.startswith(EXCLUDED_MODULES) else [PACKAGE_PARENT / f"{stem}.py"]
        else:
            files = [] if name == "pipeline" else [f"{stem}/__init__.py", f"{stem}.py"]
            candidates = [directory / file for directory in (paths.root, paths.home) for file in files]
        if path := next(filter(Path.is_file, candidates), None):
            modules[name] = path
    return modules


def hash_data_files(strings: set[str], module_path: Path, paths: ProjectPaths) -> dict[str, str]:
    """Hash each file, such as a blocklist, whose path from the project's root or the module is one of the strings."""
    return {
        f"{index}:{string}": hash_file_cached(directory / string, paths.hash_cache)
        for string in strings
        for index, directory in enumerate((paths.root, module_path.parent))
        if os.path.isfile(directory / string)  # noqa: PTH113 (Path.is_file raises for a long string in Python 3.12)
    }


def validate_self_contained(location: str, imported_modules: dict[str, Path]) -> None:
    if names := [name for name in imported_modules if not name.startswith("dragoman.")]:
        raise DragomanError(
            f"{location} in model.architecture imports {min(names)} from the project, which the model directory "
            f"would lack. Move that code into {location}."
        )


class SourceSummary(NamedTuple):
    """What a fingerprint needs from a module's source."""

    sha256: str  # of the code without its comments, docstrings and layout
    imports: set[str]  # the absolute name of each module that it may import, with their parent packages
    strings: set[str]  # its string literals


@functools.cache
def analyse_source(source: bytes, filename: str, package: str = "") -> SourceSummary:
    try:
        tree = ast.parse(source, filename)
    except SyntaxError as error:
        raise DragomanError(f"{filename}, line {error.lineno}, is not valid Python: {error.msg}.") from None
    names: set[str] = set()
    strings: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else None
            names.update(".".join(filter(None, [base, node.module, alias.name])) for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings.add(node.value)
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    names = {RE_EXPORTS.get(name, name) for name in names}
    imports = {name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)}
    return SourceSummary(hash_value(ast.dump(tree)), imports, strings)


def hash_input(location: str, expected_sha256: str | None, paths: ProjectPaths) -> str | None:
    """Return a local file's SHA-256, which must be the expected one, or what identifies a URL's content."""
    if is_url(location):
        return expected_sha256 or get_remote_version(location, expected_sha256)
    sha256 = hash_file_cached(find_input_file(location, paths), paths.hash_cache)
    if expected_sha256 and sha256 != expected_sha256:
        raise DragomanError(
            f"{location} has the SHA-256 {sha256}, but params.yaml expects {expected_sha256}. "
            "Restore the file or, if you changed it on purpose, update sha256."
        )
    return sha256


def find_input_file(location: str, paths: ProjectPaths) -> Path:
    path = resolve_local_path(location)
    if not path.is_file():
        problem = "is a directory" if path.is_dir() else "does not exist"
        raise DragomanError(
            f"The file {remove_secrets(location)} {problem}. In params.yaml, name a file by its absolute path or its "
            "path from the project's root."
        )
    if is_in_stage_output(path, paths):
        raise DragomanError(
            f"The file {location} is in a stage's output, which DVC deletes before the stage runs. "
            "Move it to another directory, such as data/mine, and name it there."
        )
    return path


def hash_file_cached(path: Path, cache_directory: Path) -> str:
    """Read a file only if it may have changed, so that a corpus of gigabytes costs nothing on a rerun."""
    stamp = get_file_stamp(path)
    cache_entry = cache_directory / hash_value([str(path.resolve()), stamp])
    if cache_entry.exists():
        return str(read_json(cache_entry))
    sha256 = hash_file(path)
    if time.time() - path.stat().st_ctime > MIN_CACHED_FILE_AGE_SECONDS and get_file_stamp(path) == stamp:
        with replace_atomically(cache_entry) as temporary:
            write_json(temporary, sha256)
    return sha256
