"""Opens plain, compressed and archived files as streams. Members are never extracted to their paths."""

import bz2
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dragoman.errors import DragomanError, get_first_line

# Limits against decompression bombs. Real text compresses about tenfold at best.
MAX_EXPANSION_RATIO = 200
EXPANSION_ALLOWANCE_BYTES = 16 << 20
MAX_MEMBERS = 100_000

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
TAR_SUFFIXES = (".tar", ".tgz", ".txz", ".tar.gz", ".tar.xz", ".tar.bz2", ".tzst", ".tar.zst")
CORRUPTION_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    OSError,
    zipfile.BadZipFile,
    tarfile.TarError,
    NotImplementedError,
)


@dataclass(frozen=True)
class InputFile:
    """A file, or one member of an archive."""

    path: Path
    location: str  # the path or URL as the user wrote it
    member: str | None = None
    on_read: Callable[[float], None] = lambda fraction: None  # receives the fraction of the file that has been read

    def __str__(self) -> str:
        return f"{self.location} ({self.member})" if self.member else self.location

    @property
    def full_name(self) -> PurePosixPath:
        return PurePosixPath(self.member or self.path.name)

    @property
    def name(self) -> PurePosixPath:
        """The name without its compression suffix."""
        is_compressed = self.full_name.suffix.lower() in DECOMPRESSORS
        return self.full_name.with_suffix("") if is_compressed else self.full_name

    @property
    def is_zip(self) -> bool:
        return self.path.suffix.lower() == ".zip"

    @property
    def is_archive(self) -> bool:
        return self.is_zip or (self.path.name.lower().endswith(TAR_SUFFIXES) and not self.is_text_with_tar_suffix())

    def is_text_with_tar_suffix(self) -> bool:
        """Return whether a .tar file is text, since `tar` is also the language code of Tarahumara.

        A tar header contains null bytes, and so does the header of any compression format.
        """
        if self.name.suffix.lower() != ".tar":
            return False
        with self.open() as stream:
            head = stream.read(tarfile.BLOCKSIZE)
        return bool(head) and b"\0" not in head

    def list_members(self) -> list[InputFile]:
        """Return the archive's regular files."""
        members = []
        declared_size = 0
        with self.explain_corruption(), ExitStack() as stack:
            if self.is_zip:
                entries = stack.enter_context(zipfile.ZipFile(self.path)).infolist()
                if any(entry.flag_bits & 1 for entry in entries):
                    raise DragomanError(f"{self} is password-protected. Extract it, and name the files inside.")
                listing = ((entry.filename, entry.file_size, not entry.is_dir()) for entry in entries)
            else:
                tar = stack.enter_context(tarfile.open(self.path))
                listing = ((entry.name, entry.size, entry.isfile()) for entry in tar)
            for index, (name, size, is_file) in enumerate(listing):
                declared_size += size
                self.validate_expansion(declared_size, self.path.stat().st_size)
                if index >= MAX_MEMBERS:
                    raise DragomanError(f"{self} contains over {MAX_MEMBERS:,} files. Archive the corpus separately.")
                if is_file:
                    members.append(replace(self, member=name))
        return members

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed content as a binary stream, which calls on_read and enforces the expansion limit."""
        with self.explain_corruption(), ExitStack() as stack:
            file = stack.enter_context(self.path.open("rb"))
            stored_stream: Any = file  # after extraction from an archive, and before decompression
            stored_size = self.path.stat().st_size
            if self.member and self.is_zip:
                archive = stack.enter_context(zipfile.ZipFile(file))
                stored_stream = archive.open(self.member)
                stored_size = archive.getinfo(self.member).file_size
            elif self.member:
                tar = stack.enter_context(tarfile.open(fileobj=file))
                entry = next(entry for entry in tar if entry.name == self.member and entry.isfile())
                stored_stream = tar.extractfile(entry)
                stored_size = entry.size
            decompress = DECOMPRESSORS.get(self.full_name.suffix.lower())
            stream = decompress(stored_stream) if decompress else stored_stream

            def check_progress() -> None:
                self.validate_expansion(stream.tell(), file.tell())
                self.on_read(stored_stream.tell() / max(stored_size, 1))

            yield io.BufferedReader(MonitoredStream(stream, check_progress), 1 << 16)

    def validate_complete(self) -> None:
        """Raise if an archive or a compressed file is truncated."""
        if self.is_archive:
            self.list_members()
        elif self.name != self.full_name:
            with self.open() as stream:
                while stream.read(1 << 20):
                    pass

    def validate_expansion(self, expanded_size: int, compressed_size: int) -> None:
        """Raise if the sizes, in bytes, indicate a decompression bomb."""
        if expanded_size > EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION_RATIO * compressed_size:
            raise DragomanError(
                f"{self} expands to over {MAX_EXPANSION_RATIO} times its size, which no real corpus does. "
                "If you trust it, decompress it yourself and name the plain file."
            )

    @contextmanager
    def explain_corruption(self) -> Iterator[None]:
        """Convert the errors of decompressors and archive readers to a DragomanError that names this file."""
        try:
            yield
        except CORRUPTION_ERRORS as error:
            if isinstance(error, OSError) and error.errno:  # an operating system error, not a corrupt file
                raise
            raise DragomanError(
                f"{self} is corrupt, or its extension does not match its format ({get_first_line(error)}). "
                "Get the file again, or rename it."
            ) from error


class MonitoredStream(io.RawIOBase):
    """A stream that calls after_read after every read."""

    def __init__(self, stream: IO[bytes], after_read: Callable[[], None]) -> None:
        self.stream = stream
        self.after_read = after_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self.stream.read(len(buffer))
        buffer[: len(block)] = block
        self.after_read()
        return len(block)


@contextmanager
def open_seekable(input_file: InputFile) -> Iterator[IO[bytes]]:
    """Yield a seekable stream, for a format that is read from its end. Compressed content goes to a temporary file."""
    if not input_file.member and input_file.name == input_file.full_name:
        with input_file.path.open("rb") as file:
            yield file
    else:
        with input_file.open() as stream, tempfile.TemporaryFile() as temporary_file:
            shutil.copyfileobj(stream, temporary_file)
            yield temporary_file
