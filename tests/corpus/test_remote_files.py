"""Files at fsspec paths, with SeaweedFS as a real S3 server on loopback."""

import gzip
import os
import shutil
import subprocess
import sys
import time

import fsspec
import pytest

from dragoman.corpus.download import fetch_file
from dragoman.errors import DragomanError
from dragoman.files import read_lines
from dragoman.params.schema import Params
from tests.dvc_project import SMALL_MODEL_OVERRIDES, Project, find_free_port
from tests.helpers import generate_number_pairs

S3_STARTUP_TIMEOUT_SECONDS = 90


def test_file_is_fetched_again_only_if_overwritten(tmp_path, capsys):
    (tmp_path / "corpus.tsv").write_text("old")
    url = (tmp_path / "corpus.tsv").as_uri()
    assert [fetch_file(url, None, tmp_path / "cache").read_text() for _ in range(2)] == ["old", "old"]
    assert capsys.readouterr().err.count("Downloading") == 1
    (tmp_path / "corpus.tsv").write_text("newer")
    assert fetch_file(url, None, tmp_path / "cache").read_text() == "newer"


@pytest.mark.parametrize(
    ("url", "message"),
    [("s4://bucket/a.tsv", "unknown scheme s4://"), ("memory://a.tsv", "does not exist"), ("file:///", "directory")],
)
def test_invalid_url_raises_descriptive_error(tmp_path, url, message):
    with pytest.raises(DragomanError, match=message):
        fetch_file(url, None, tmp_path)


def test_missing_backend_error_names_the_package(tmp_path):
    script = "import sys, pathlib; sys.modules['s3fs'] = None; from dragoman.corpus.download import fetch_file; "
    script += "fetch_file('s3://bucket/a.tsv', None, pathlib.Path())"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "needs fsspec's s3 backend, which is not installed. Run: pip install s3fs" in process.stderr


@pytest.mark.parametrize(
    "section",
    [
        {"data": {"source": "de", "target": "en", "train": "s3://key:hunter2@bucket/a.tsv"}},
        {"model": {"source_vectors": "s3://key:hunter2@bucket/a.vec"}},
        {"evaluate": {"baselines": {"online": "https://example.org/a.en?token=hunter2"}}},
        {"evaluate": {"references": {"test": "ftp://me:hunter2@example.org/a.en"}}},
    ],
)
def test_secret_in_any_url_param_is_rejected(section):
    with pytest.raises(DragomanError, match=r"would reach dvc\.lock") as error:
        Params.parse({"data": {"source": "de", "target": "en", "train": "a.tsv"}} | section)
    assert "hunter2" not in str(error.value)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The fsspec file system of a local SeaweedFS server that has one empty bucket, `bucket`."""
    if not shutil.which("weed") and not os.environ.get("CI"):
        pytest.skip("SeaweedFS is not installed")
    ports = {service: find_free_port() for service in ("master", "volume", "filer", "s3")}
    environment = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (environment | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}"}).items():
        monkeypatch.setenv(name, value)
    command = ["weed", "server", "-s3", f"-dir={tmp_path}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.volumeSizeLimitMB=16", "-s3.port.iceberg=0"]
    for service, port in ports.items():
        command += [f"-{service}.port={port}", f"-{service}.port.grpc={find_free_port()}"]
    log_path = tmp_path / "weed.log"
    with log_path.open("w") as log, subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + S3_STARTUP_TIMEOUT_SECONDS
            while "Start Seaweed S3 API Server" not in log_path.read_text():
                assert server.poll() is None, log_path.read_text()
                assert time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.2)
            file_system = fsspec.filesystem("s3", skip_instance_cache=True)
            file_system.mkdir("bucket")
            yield file_system
        finally:
            server.kill()


@pytest.mark.slow
def test_a_corpus_word_vectors_and_a_baseline_on_s3_are_read_and_tracked(s3, tmp_path):
    corpus = "".join(f"{source}\t{target}\n" for source, target in [("de", "en"), *generate_number_pairs(300)])
    s3.pipe("bucket/corpus.tsv.gz", gzip.compress(corpus.encode()))
    s3.pipe("bucket/vectors.vec", b"eins 1 0\nzwei 0 1\n")
    s3.pipe("bucket/online.en", b"one\n" * 10)
    overrides = [
        "data.train=s3://bucket/corpus.tsv.gz",
        "data.valid=10",
        "data.test=10",
        *SMALL_MODEL_OVERRIDES,
        "train.steps=5",
        "model.source_vectors=s3://bucket/vectors.vec",
        "evaluate.baselines=[s3://bucket/online.en]",
    ]
    project = Project(tmp_path / "project", "sample", *overrides)
    project.repro()
    assert project.read_json("data/clean/summary.json")["read"] == 300
    assert project.read_json("reports/training/summary.json")["vector_coverage"]["source"]["text"] > 0
    assert read_lines(project.root / "reports/outside/test.baseline-online.txt") == ["one"] * 10
    s3.pipe("bucket/vectors.vec", s3.cat("bucket/vectors.vec"))  # a new timestamp, and the same content
    assert project.list_outdated_stages() == set()

    s3.pipe("bucket/online.en", b"two\n" * 10)
    assert project.repro() == {"check", "evaluate", "report", "track"}
    assert read_lines(project.root / "reports/outside/test.baseline-online.txt") == ["two"] * 10
    s3.pipe("bucket/corpus.tsv.gz", gzip.compress(corpus.replace("one", "One").encode()))
    assert project.list_outdated_stages() == {"download"}
    s3.rm("bucket/vectors.vec")
    assert "The file s3://bucket/vectors.vec does not exist" in project.run("dvc", "repro", succeeds=False)
