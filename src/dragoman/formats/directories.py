"""Lists the files of a source that is a directory or a glob pattern."""

import glob
import re
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.locations import is_url, resolve_local_path

GLOB_WILDCARD = re.compile(r"[*?[]")


def is_file_set(location: str) -> bool:
    """Return whether the location is a local directory, or a pattern that is not itself the name of a file."""
    if is_url(location):
        return False
    path = resolve_local_path(location)
    return path.is_dir() or (bool(GLOB_WILDCARD.search(location)) and not path.exists())


def expand_location(location: str) -> list[str]:
    """Return the sorted locations of a file set's files, at any depth and without hidden ones, or else [location]."""
    if not is_file_set(location):
        return [location]
    parts = Path(location).parts
    base_length = len(parts)
    if not resolve_local_path(location).is_dir():
        base_length = next(index for index, part in enumerate(parts) if GLOB_WILDCARD.search(part))
    base = Path(*parts[:base_length])  # as written, so that a copy of a project has the same fingerprint
    directory = resolve_local_path(str(base))
    pattern = "/".join(parts[base_length:]) or "*"
    # glob.glob, because Path.glob includes hidden files.
    names = {name for suffix in ("", "/**") for name in glob.glob(pattern + suffix, root_dir=directory, recursive=True)}  # noqa: PTH207
    locations = sorted((base / name).as_posix() for name in names if (directory / name).is_file())
    if not locations:
        raise DragomanError(f"There is no file in {location}. Check the path, which starts from the project's root.")
    return locations
