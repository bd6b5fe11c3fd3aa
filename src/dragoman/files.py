"""Reads, writes, hashes and replaces the files that stages exchange."""

import csv
import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: object) -> None:
    write_lines(path, [json.dumps(value, indent=2, ensure_ascii=False)])


def read_lines(path: Path) -> list[str]:
    """Return the lines, split at LF only. `str.splitlines` would also split at separators such as U+2028."""
    return path.read_bytes().decode().split("\n")[:-1]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_csv(path: Path, rows: list[dict[str, float]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text_file(path: Path) -> str:
    """Return the SHA-256 of the file with CRLF converted to LF, because git may change line endings."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def hash_value(value: object) -> str:
    """Return the SHA-256 of the value's JSON, with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def get_file_stamp(path: Path) -> list[int]:
    """Return the size, timestamps and inode number, which reveal a change without reading the file."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a directory, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as scratch_directory:
        temporary_path = Path(scratch_directory, "new")
        yield temporary_path
        if temporary_path.is_dir() and path.is_dir():  # a rename cannot replace a directory that has files
            path.rename(temporary_path.with_name("old"))
        temporary_path.replace(path)


def link_or_copy_file(source: str | Path, destination: str | Path) -> None:
    """Replace `destination` with a hard link to `source`, or with a copy where the file system has no links."""
    with replace_atomically(Path(destination)) as temporary_path:
        try:
            temporary_path.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, temporary_path)


def back_up_file(path: Path) -> Path:
    """Copy the file to the first unused path of NAME.bak, NAME.bak1 and so on, and return that path."""
    candidates = (Path(f"{path}.bak{number or ''}") for number in itertools.count())
    backup = next(candidate for candidate in candidates if not candidate.exists())
    backup.write_bytes(path.read_bytes())
    return backup
