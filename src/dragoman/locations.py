"""Paths and URLs in the params: which are remote, where their files are stored, and which parts of them are secret."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

lazy import fsspec

from dragoman.errors import DragomanError, get_first_line

# A mirror has a directory for each corpus. The URL determines which, so that one corpus's train.de.gz is never used
# for another's.
MIRROR_DIRECTORIES = {
    r"raw\.githubusercontent\.com/multi30k/dataset/[^/]+/data/task1/raw": "multi30k",
    r"(?:www\.)?manythings\.org/anki": "tatoeba",
    r"www\.cfilt\.iitb\.ac\.in/~moses/iitb_en_hi_parallel/iitb_corpus_download": "iitb",
    r"github\.com/stefan-it/nmt-en-vi/raw/[^/]+/data": "iwslt15",
    r"raw\.githubusercontent\.com/AmericasNLP/americasnlp2021/[^/]+/(.+)": r"americasnlp/\1",
    r"object\.pouta\.csc\.fi/OPUS-([^/]+)/([^/]+)/moses": r"opus-\1-\2",
}

HUB_SCHEME = "hf://"

# Only these variables are expanded. Otherwise a shared params.yaml could send any variable to any server.
SECRET_VARIABLE = re.compile(r"\$(DRAGOMAN_SECRET_\w+)")
# The last word of a query key, as in x-api-key, access_token, clientSecret and rlkey
SECRET_QUERY_KEY = re.compile(
    r"(?i:token|secret|passw(or)?d|signature|credentials?|authorization|(api|access|rl)key)$"
    r"|(^|[-_.]|(?<=[a-z])(?=[A-Z]))(?i:key|sig|auth|pwd|jwt)$"
)
URL_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
# A password may contain a slash, but a number before a slash is a port.
LOGIN = r"[^/\s]*@|[^/\s:]*:(?!\d+/)[^\s\"']*@"


def sanitise_file_name(segment: str) -> str:
    """Return a segment of a URL's path as a file name that cannot escape its directory on any system."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.+$|^$', "_", unquote(segment))[-200:]


def compute_short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def get_download_path(url: str) -> PurePosixPath:
    """Return the relative path of the URL's file in the cache and in the download directory."""
    return PurePosixPath(compute_short_hash(url), sanitise_file_name(urlsplit(url).path.rpartition("/")[2]))


def get_mirror_path(url: str) -> PurePosixPath:
    """Return the relative path of the URL's file in the DRAGOMAN_MIRROR directory."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    directory, _, name = f"{host}/{parts.path.lstrip('/')}".rpartition("/")
    for pattern, corpus in MIRROR_DIRECTORIES.items():
        if match := re.fullmatch(pattern, directory):
            return PurePosixPath(*map(sanitise_file_name, [*match.expand(corpus).split("/"), name]))
    query = [compute_short_hash(parts.query)] if parts.query else []
    return PurePosixPath(*map(sanitise_file_name, [*directory.split("/"), *query, name]))


def is_url(location: str) -> bool:
    """Return whether the location is an HTTP URL or any path that fsspec opens, such as s3://bucket/key."""
    return bool(re.match(URL_SCHEME, location))


def is_http_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def get_remote_version(url: str, sha256: str | None) -> str | None:
    """Return a value that changes when an fsspec file does, such as its ETag, since such files are often overwritten.

    Return None, without using the network, for an HTTP URL, a file that sha256 pins, or when a mirror is set.
    """
    if is_http_url(url) or sha256 or os.environ.get("DRAGOMAN_MIRROR"):
        return None
    with open_file_system(url) as (file_system, path):
        if file_system.info(path)["type"] != "file":
            raise DragomanError(f"{remove_secrets(url)} is a directory. Name a file in it.")
        # Not `ukey`, which includes S3's LastModified. That can change while the content does not.
        return str(file_system.checksum(path))


@contextmanager
def open_file_system(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the URL's fsspec file system and its path there, and explain any failure to use them."""
    scheme, display_url = url.partition("://")[0], remove_secrets(url)
    if scheme not in fsspec.available_protocols():
        raise DragomanError(f"{display_url} has the unknown scheme {scheme}://. Use https, s3 or another of fsspec's.")
    try:
        yield fsspec.core.url_to_fs(url)
    except DragomanError:
        raise
    except ImportError as error:
        advice = "Run: pip install s3fs" if scheme in ("s3", "s3a") else get_first_line(error)
        raise DragomanError(
            f"{display_url} needs fsspec's {scheme} backend, which is not installed. {advice}"
        ) from error
    except FileNotFoundError as error:
        raise DragomanError(f"The file {display_url} does not exist. Check the path in params.yaml.") from error
    except Exception as error:  # each backend has its own exception types
        raise DragomanError(
            f"Could not read {display_url} ({type(error).__name__}: {remove_secrets(get_first_line(error))}). "
            "Check the network, the endpoint and the credentials."
        ) from error


def validate_location(location: str) -> str:
    """Return the location, or raise if it contains a secret: DVC copies params into dvc.lock, which is committed."""
    if not is_url(location):
        return location
    parts = urlsplit(re.sub(f"://(?:{LOGIN})", "://", location, count=1))
    login_match = re.match(f"{URL_SCHEME}(?:{LOGIN})", location)
    if login_match and is_http_url(location):
        raise ValueError(
            f"the URL of {parts.hostname} contains a login, which would reach dvc.lock. Remove it, and add the line "
            f"`machine {parts.hostname} login USER password PASSWORD` to ~/.netrc"
        )
    # hf://name@revision and sftp://user@host contain no secret.
    if login_match and ":" in login_match[0].partition("://")[2]:
        raise ValueError(
            f"the URL of {parts.hostname} contains a password, which would reach dvc.lock. Remove it, and give the "
            "backend its credentials in the environment"
        )
    for key, value in parse_qsl(parts.query):
        if SECRET_QUERY_KEY.search(key) and not SECRET_VARIABLE.fullmatch(value):
            raise ValueError(
                f"the URL of {parts.hostname} contains a secret in `{key}`, which would reach dvc.lock. Write "
                f"{key}=$DRAGOMAN_SECRET_NAME, and set that environment variable to the value"
            )
    return location


def validate_local_path(location: str) -> str:
    if is_url(location):
        raise ValueError("a URL is not allowed here. Download the file, and name its path")
    return location


def validate_model_location(location: str) -> str:
    return location if location.startswith(HUB_SCHEME) else validate_local_path(location)


def resolve_local_path(location: str) -> Path:
    """Return the location's path. A temporary copy of a project lacks git-ignored files, and uses the original's."""
    path = Path(location).expanduser()
    original_project = os.environ.get("DRAGOMAN_PROJECT")
    return Path(original_project) / path if original_project and not path.exists() else path


def remove_secrets(text: str) -> str:
    """Return the text with the login and the query, which may contain tokens, removed from every URL."""
    return re.sub(rf"(?i)((?:https?|s?ftp|s3a?)://)(?:{LOGIN})?([^?\s\"']*)(?:\?[^\s\"']*)?", r"\1\2", text)
