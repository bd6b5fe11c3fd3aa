import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler

import pytest

from dragoman.corpus import download
from dragoman.corpus.download import fetch_file
from dragoman.errors import DragomanError
from dragoman.locations import get_download_path, get_mirror_path
from tests.writers import build_zip

BODY = b"de\ten\nHallo\tHello\n" * 50
SHA256 = hashlib.sha256(BODY).hexdigest()
LONG_BODY = BODY * 500
OK_RESPONSE = (200, BODY, {})
TRUNCATED_RESPONSE = (200, BODY[:100], {"Content-Length": len(BODY)})


class ScriptedHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        responses = self.server.responses
        status, body, headers = responses[min(self.server.request_count, len(responses) - 1)]
        self.server.request_count += 1
        self.server.last_headers = self.headers
        self.server.last_path = self.path
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """An HTTP server on loopback that sends its `responses` in order, and repeats the last."""
    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.responses = [OK_RESPONSE]
        server.request_count = 0
        server.url = f"http://127.0.0.1:{server.server_port}/corpus/train.tsv"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def list_cached_files(cache_directory):
    return [path for path in cache_directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_cached_file_is_not_downloaded_again(server, tmp_path, sha256):
    assert [fetch_file(server.url, sha256, tmp_path).read_bytes() for _ in range(2)] == [BODY, BODY]
    assert server.request_count == 1


def test_corrupt_cached_file_is_downloaded_again(server, tmp_path):
    fetch_file(server.url, SHA256, tmp_path).write_bytes(b"corrupt")
    assert fetch_file(server.url, SHA256, tmp_path).read_bytes() == BODY


def test_transient_errors_are_retried(server, tmp_path):
    server.responses = [(503, b"", {}), TRUNCATED_RESPONSE, OK_RESPONSE]
    assert fetch_file(server.url, None, tmp_path).read_bytes() == BODY


@pytest.mark.parametrize(
    ("response", "sha256", "message", "request_count"),
    [
        (TRUNCATED_RESPONSE, None, "was interrupted", 3),
        (OK_RESPONSE, "0" * 64, f"has the SHA-256 {SHA256}", 1),
        ((200, b"\n<!DOCTYPE HTML><html>Not found</html>", {}), None, "is a web page", 1),
        ((200, b"", {}), None, "is empty", 1),
        ((404, b"gone", {}), None, "returned 404", 1),
    ],
)
def test_invalid_download_is_rejected_and_not_cached(server, tmp_path, response, sha256, message, request_count):
    server.responses = [response]
    with pytest.raises(DragomanError, match=message):
        fetch_file(server.url, sha256, tmp_path)
    assert (list_cached_files(tmp_path), server.request_count) == ([], request_count)


@pytest.mark.parametrize(
    ("suffix", "compressed"), [(".gz", gzip.compress(BODY)), (".zip", build_zip({"a.tsv": BODY}))], ids=["gz", "zip"]
)
def test_truncated_compressed_file_is_not_cached(server, tmp_path, suffix, compressed):
    server.responses = [(200, compressed[:-20], {})]
    with pytest.raises(DragomanError, match="is corrupt"):
        fetch_file(server.url + suffix, None, tmp_path)
    assert list_cached_files(tmp_path) == []


def test_gzip_content_encoding_is_decoded_except_for_gz_files(server, tmp_path):
    compressed = gzip.compress(BODY)
    server.responses = [(200, compressed, {"Content-Encoding": "gzip"})]
    assert fetch_file(server.url, None, tmp_path).read_bytes() == BODY
    assert fetch_file(f"{server.url}.gz", None, tmp_path).read_bytes() == compressed


def test_secrets_come_from_the_environment_or_netrc(server, tmp_path, monkeypatch):
    url = f"{server.url}?token=$DRAGOMAN_SECRET_A&user=$HOME"
    with pytest.raises(DragomanError, match="needs the environment variable DRAGOMAN_SECRET_A"):
        fetch_file(url, SHA256, tmp_path)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password pw\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("DRAGOMAN_SECRET_A", "a&b")
    fetch_file(url, SHA256, tmp_path)
    assert server.last_path.endswith("?token=a%26b&user=$HOME")
    assert server.last_headers["Authorization"] == "Basic bWU6cHc="


def test_a_connection_that_drops_in_the_tls_handshake_is_retried(tmp_path, monkeypatch, capsys):
    class DroppingHandler(BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)

    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), DroppingHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(DragomanError, match="the TLS connection failed"):
            fetch_file(f"https://127.0.0.1:{server.server_port}/train.tsv", None, tmp_path)
        server.shutdown()
    assert capsys.readouterr().err.count("Retrying") == 2


def test_connection_error_names_a_working_mirror_path(server, tmp_path, monkeypatch):
    url = server.url.replace("//", "//me:secret@") + "?token=secret"
    server.shutdown()
    server.server_close()
    with pytest.raises(DragomanError, match="could not be reached") as error:
        fetch_file(url, SHA256, tmp_path / "cache")
    assert "secret" not in str(error.value)
    mirrored_file = tmp_path / str(error.value).split("save it as ")[1].split(" and set DRAGOMAN_MIRROR=mirror")[0]
    mirrored_file.parent.mkdir(parents=True)
    mirrored_file.write_bytes(BODY)
    monkeypatch.setenv("DRAGOMAN_MIRROR", str(tmp_path / "mirror"))
    assert fetch_file(url, SHA256, tmp_path / "cache") == mirrored_file
    with pytest.raises(DragomanError, match="SHA-256"):
        fetch_file(url, "0" * 64, tmp_path / "cache")


def test_mirror_ignores_same_file_name_in_another_corpus(server, tmp_path, monkeypatch):
    (tmp_path / "multi30k").mkdir()
    (tmp_path / "multi30k/train.tsv").write_bytes(BODY)
    monkeypatch.setenv("DRAGOMAN_MIRROR", str(tmp_path))
    with pytest.raises(DragomanError, match="The mirror lacks"):
        fetch_file(server.url, None, tmp_path / "cache")
    assert server.request_count == 0


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://www.manythings.org/anki/deu-eng.zip", "tatoeba/deu-eng.zip"),
        (
            "https://raw.githubusercontent.com/multi30k/dataset/a3d2/data/task1/raw/val.de.gz",
            "multi30k/val.de.gz",
        ),
        (
            "https://object.pouta.csc.fi/OPUS-Europarl/v8/moses/de-en.txt.zip",
            "opus-Europarl-v8/de-en.txt.zip",
        ),
        ("https://example.org/../a/..%2F..%2Fb.tsv", "example.org/_/a/.._.._b.tsv"),
    ],
)
def test_url_maps_to_mirror_and_download_paths(url, path):
    assert str(get_mirror_path(url)) == path
    assert get_download_path(url).parts[1:] == (path.rpartition("/")[2],)


@pytest.mark.parametrize(
    "responses",
    [
        [(206, LONG_BODY[1 << 18 :], {"Content-Range": f"bytes {1 << 18}-{len(LONG_BODY) - 1}/{len(LONG_BODY)}"})],
        [(200, LONG_BODY, {})],
        [(416, b"", {}), (200, LONG_BODY, {})],
    ],
    ids=["partial content", "changed file", "range not satisfiable"],
)
def test_interrupted_download_resumes_on_next_call(server, tmp_path, monkeypatch, responses):
    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", ())
    server.responses = [(200, LONG_BODY[: 1 << 18], {"Content-Length": len(LONG_BODY), "ETag": '"v1"'}), *responses]
    with pytest.raises(DragomanError, match="was interrupted"):
        fetch_file(server.url, None, tmp_path)
    assert fetch_file(server.url, None, tmp_path).read_bytes() == LONG_BODY
    if len(responses) == 1:
        assert (server.last_headers["Range"], server.last_headers["If-Range"]) == (f"bytes={1 << 18}-", '"v1"')
    assert len(list_cached_files(tmp_path)) == 1
