"""Fetches a URL from the network or a mirror, with retries and resuming, and caches the file if it is complete."""

import os
import re
import shutil
import time
from pathlib import Path
from urllib.parse import quote

import requests
import urllib3
from filelock import FileLock

from dragoman.console import Progress, log_message
from dragoman.errors import DragomanError
from dragoman.files import hash_file, read_lines, write_lines
from dragoman.formats.archives import InputFile
from dragoman.locations import (
    SECRET_VARIABLE,
    get_download_path,
    get_mirror_path,
    get_remote_version,
    is_http_url,
    open_file_system,
    remove_secrets,
    resolve_local_path,
)

RETRY_DELAYS_SECONDS = (0.5, 2.0, 4.0)
TIMEOUT_SECONDS = (10, 60)  # to connect, and between two reads
TRANSIENT_STATUS_CODES = {408, 425, 429, 500, 502, 503, 504}
# `identity`, because a checksum is of the file as published, and a server may label a .gz as gzip-encoded.
HEADERS = {"Accept-Encoding": "identity", "User-Agent": "Mozilla/5.0 (compatible; Dragoman)"}
HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html[\s>])", re.I | re.S)


def download_files(checksums: dict[str, str | None], cache_directory: Path, output_directory: Path) -> None:
    """Copy each URL's file into output_directory, and list them in index.txt. checksums maps a URL to its SHA-256."""
    index_lines = (f"{get_download_path(url)}\t{remove_secrets(url)}" for url in checksums)
    write_lines(output_directory / "index.txt", index_lines)
    for url, sha256 in checksums.items():
        destination = output_directory / get_download_path(url)
        destination.parent.mkdir(exist_ok=True)
        shutil.copyfile(fetch_file(url, sha256, cache_directory), destination)


def fetch_file(url: str, sha256: str | None, cache_directory: Path) -> Path:
    """Return a local file with the URL's content: from the cache, from DRAGOMAN_MIRROR, or newly downloaded."""
    display_url = remove_secrets(url)
    cached_file = cache_directory / get_download_path(url)
    cached_file.parent.mkdir(parents=True, exist_ok=True)
    version = get_remote_version(url, sha256)
    version_file = cached_file.with_name(f"{cached_file.name}.version")
    with FileLock(f"{cached_file}.lock"):
        is_current = version is None or (version_file.exists() and read_lines(version_file) == [version])
        if cached_file.is_file() and is_current and (not sha256 or sha256 == hash_file(cached_file)):
            log_message(f"Already downloaded: {display_url}")
            return cached_file
        if mirror := os.environ.get("DRAGOMAN_MIRROR"):
            return find_mirrored_file(url, sha256, resolve_local_path(mirror))
        partial_file = cached_file.with_name(f"partial-{cached_file.name}")
        log_message(f"Downloading {display_url}")
        if is_http_url(url):
            download_with_retries(url, partial_file)  # the next call resumes an incomplete file
        else:
            with open_file_system(url) as (file_system, path):
                file_system.get_file(path, str(partial_file))
        try:
            verify_file(partial_file, sha256, name=display_url)
            version_file.unlink(missing_ok=True)
            partial_file.replace(cached_file)
        finally:
            discard_partial_file(partial_file)
        if version:
            write_lines(version_file, [version])
        return cached_file


def find_mirrored_file(url: str, sha256: str | None, mirror_directory: Path) -> Path:
    """Return the verified copy of the URL's file in mirror_directory."""
    path = mirror_directory / get_mirror_path(url)
    if not path.is_file():
        raise DragomanError(
            f"The mirror lacks {remove_secrets(url)}. Save that file as {path}, or unset DRAGOMAN_MIRROR."
        )
    verify_file(path, sha256, name=str(path))
    log_message(f"From the mirror: {path}")
    return path


def download_with_retries(url: str, destination: Path) -> None:
    """Download the URL, and retry transient errors. After a failure, keep a partial file only if it is resumable."""
    for delay in (*RETRY_DELAYS_SECONDS, None):
        try:
            return download_file(url, destination)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            problem, is_transient = classify_error(error)
        if delay is None or not is_transient:
            break
        log_message(f"Retrying, because {problem}")
        time.sleep(delay)
    if not get_validator_path(destination).exists():
        discard_partial_file(destination)
    raise DragomanError(
        f"Could not download {remove_secrets(url)}: {problem}. Check the URL and the network. Or get the file another "
        f"way, save it as mirror/{get_mirror_path(url)} and set DRAGOMAN_MIRROR=mirror."
    )


def classify_error(error: Exception) -> tuple[str, bool]:
    """Return a description of an error from requests or urllib3, and whether it is transient."""
    match error:
        case requests.HTTPError(response=response):
            problem = f"the server returned {response.status_code} {response.reason}"
            return problem, response.status_code in TRANSIENT_STATUS_CODES
        case requests.exceptions.SSLError() if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "the server's certificate could not be verified", False
        case requests.exceptions.SSLError():  # includes a connection that drops during the handshake
            return "the TLS connection failed", True
        case requests.ConnectionError() | requests.Timeout():
            return "the server could not be reached", True
        case requests.RequestException():
            return f"the request is not valid ({type(error).__name__})", False
        case _:
            return "the transfer was interrupted", True


def download_file(url: str, destination: Path) -> None:
    """Download the URL over HTTP, resuming a partial destination if its If-Range validator was saved."""
    validator_file = get_validator_path(destination)
    offset = destination.stat().st_size if destination.exists() and validator_file.exists() else 0
    headers = HEADERS
    if offset:
        # With If-Range, a server whose file has changed sends the whole new file.
        saved_validator = validator_file.read_text(encoding="utf-8").strip()
        headers = HEADERS | {"Range": f"bytes={offset}-", "If-Range": saved_validator}
    with requests.get(insert_secrets(url), headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        content_range = response.headers.get("Content-Range", "")
        is_resumed = response.status_code == 206 and content_range.startswith(f"bytes {offset}-")
        if offset and not is_resumed and response.status_code in (206, 416):
            discard_partial_file(destination)
            download_file(url, destination)
            return
        response.raise_for_status()
        if is_resumed:
            log_message(f"Resuming after {offset / 1e6:,.1f} MB")
        else:
            discard_partial_file(destination)
            if validator := get_range_validator(response):
                write_lines(validator_file, [validator])
        append_response_body(response, destination)


def append_response_body(response: requests.Response, destination: Path) -> None:
    """Stream the body to the end of destination, decoding its Content-Encoding unless destination is a gzip file."""
    body_size = response.raw.length_remaining
    has_gzip_suffix = destination.name.lower().endswith((".gz", ".tgz"))
    with destination.open("ab") as file, Progress("download") as progress:
        for block in response.raw.stream(1 << 18, decode_content=not has_gzip_suffix):
            file.write(block)
            progress.update(response.raw.tell() / body_size if body_size else None, f"{file.tell() / 1e6:,.0f} MB")


def insert_secrets(url: str) -> str:
    """Return the URL with each $DRAGOMAN_SECRET_* variable replaced by its percent-encoded value."""
    if missing_names := [name for name in SECRET_VARIABLE.findall(url) if name not in os.environ]:
        raise DragomanError(f"{remove_secrets(url)} needs the environment variable {missing_names[0]}. Set it.")
    return SECRET_VARIABLE.sub(lambda match: quote(os.environ[match[1]], safe="%"), url)


def get_range_validator(response: requests.Response) -> str | None:
    """Return the value for If-Range, a strong ETag or else Last-Modified, or None if resuming is impossible."""
    if response.headers.get("Content-Encoding", "identity") != "identity":  # a range would count encoded bytes
        return None
    etag = response.headers.get("ETag", "W/")
    return response.headers.get("Last-Modified") if etag.startswith("W/") else etag  # If-Range forbids a weak ETag


def get_validator_path(partial_file: Path) -> Path:
    """Return the file that stores partial_file's If-Range validator. It exists only if the download is resumable."""
    return partial_file.with_name(f"{partial_file.name}.version")


def discard_partial_file(partial_file: Path) -> None:
    for path in (get_validator_path(partial_file), partial_file):
        path.unlink(missing_ok=True)


def verify_file(path: Path, sha256: str | None, name: str) -> None:
    """Raise if the file is empty, is HTML, or does not match sha256. Without sha256, raise if it is truncated."""
    with path.open("rb") as file:
        head = file.read(4096)
    if not head or HTML_START.match(head):
        description = "a web page, perhaps an error or a login" if head else "empty"
        raise DragomanError(f"{name} is {description}, not a corpus. Use the URL of the file itself.")
    if not sha256:
        InputFile(path, name).validate_complete()
    elif (actual_sha256 := hash_file(path)) != sha256:
        raise DragomanError(
            f"{name} has the SHA-256 {actual_sha256}, but params.yaml expects {sha256}. "
            "The file is corrupt or has changed. If you trust it, update sha256."
        )
