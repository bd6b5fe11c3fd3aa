"""A temporary project in which the real DVC and MLflow run, and utilities for its processes."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import requests

from dragoman.cli.scaffold import init_project
from dragoman.files import read_json
from dragoman.params.recipes import use_recipe
from dragoman.process import build_activated_environment
from dragoman.tracking.store import Store
from tests.helpers import ROOT

PROJECT_FILES = [
    "src",
    "pipeline",
    "data/sample",
    "dvc.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
]
SMALL_MODEL_OVERRIDES = ["model.width=64", "model.encoder_layers=1", "model.decoder_layers=1", "vocabulary.size=600"]
SERVER_TIMEOUT_SECONDS = 120


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def read_until(process, prefix):
    """Consume the output of `process` up to the first line that starts with `prefix`."""
    lines = []
    for line in process.stdout:
        if line.startswith(prefix):
            return
        lines.append(line)
    raise AssertionError("".join(lines))


def terminate_after_validation(process, select_recipients=lambda dvc: [dvc]):
    """Send SIGTERM after the next validation, and return the step of the saved checkpoint.

    This reads the log, because a query for the progress in MLflow could take longer than the training.
    """
    read_until(process, "Step ")
    for recipient in select_recipients(psutil.Process(process.pid)):
        recipient.terminate()
    output, _ = process.communicate()
    match = re.search(r"will resume from step ([\d,]+)", output)
    assert match, output
    return int(match[1].replace(",", ""))


def list_process_tree(root):
    """Return every process of a job, all of which Slurm, Kubernetes and systemd may signal."""
    return [*root.children(recursive=True), root]


def wait_until_healthy(process, url, log_path):
    """Poll the server at `url` until it responds. Fail with its log if it exits or times out."""
    deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(requests.RequestException):
            if requests.get(f"{url}/health", timeout=5).ok:
                return
        time.sleep(0.2)
    raise AssertionError(log_path.read_text())


def run_python_with_store(project, *arguments):
    """Run Python with MLFLOW_TRACKING_URI set to the store in the directory `project`, and return its stdout."""
    environment = os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    return subprocess.check_output([sys.executable, *arguments], cwd=project, env=environment, text=True)


def delete_run_permanently(project, run_id):
    run_python_with_store(project, "-m", "mlflow", "runs", "delete", "--run-id", run_id)
    run_python_with_store(project, "-m", "mlflow", "gc")


def translate_with_uri(project, uri, sentences):
    command = "-c", "from dragoman.cli.app import main; main()", "translate", "--model", uri, "--text"
    return run_python_with_store(project, *command, *sentences).splitlines()


class Workspace:
    """A directory in which commands and servers run, with Dragoman imported from source_directory."""

    def __init__(self, root, source_directory):
        self.root = root
        self.environment = build_activated_environment() | {
            "PYTHONPATH": str(source_directory),
            # DVC's default under cron or Docker. Unlike bash, it may remain as a process between DVC and a stage.
            "SHELL": "/bin/sh",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "DVC_SITE_CACHE_DIR": str(root.parent / "dvc-site-cache"),
        }

    def start(self, *command, output=subprocess.PIPE):
        """Start `command` in the project, with stderr merged into stdout, and return its process."""
        return subprocess.Popen(
            command,
            cwd=self.root,
            env=self.environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command, succeeds=True):
        """Run `command`, assert that its exit status matches `succeeds`, and return its output."""
        process = self.start(*command)
        output, _ = process.communicate()
        assert (process.returncode == 0) == succeeds, output
        return output

    @contextmanager
    def run_server(self, *command, port=None):
        """Run a server on the loopback interface, and yield its URL once it responds."""
        port = port or find_free_port()
        url = f"http://127.0.0.1:{port}"
        log_path = self.root.parent / "server.log"
        with log_path.open("w") as output, self.start(*command, "--port", str(port), output=output) as process:
            try:
                wait_until_healthy(process, url, log_path)
                self.log = log_path.read_text()
                yield url
            finally:
                with suppress(psutil.NoSuchProcess):
                    for server_process in [*psutil.Process(process.pid).children(recursive=True), process]:
                        server_process.kill()


class Project(Workspace):
    """A git repository in which the real DVC runs. It has a copy of the package, unless `dragoman init` made it."""

    def __init__(self, root, recipe, *overrides, uses_installed_package=False):
        super().__init__(root, (ROOT if uses_installed_package else root) / "src")
        if uses_installed_package:
            init_project(root)
        else:
            for path in PROJECT_FILES:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                copy_path = shutil.copytree if (ROOT / path).is_dir() else shutil.copy
                copy_path(ROOT / path, root / path)
        use_recipe(root / "pipeline/recipes", recipe, overrides, root / "params.yaml")
        self.run("git", "init")
        self.run("git", "add", ".")
        self.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Start")

    def repro(self, *targets):
        """Run `dvc repro`, keep its output in `log`, and return the stages that were neither skipped nor restored."""
        self.log = self.run("dvc", "repro", *targets)
        return set(re.findall(r"Running stage '(\w+)'", self.log))

    def list_outdated_stages(self):
        """Return the stages whose direct inputs have changed, without running them."""
        self.repro("check")
        return set(json.loads(self.run("dvc", "status", "--json"))) - {"check", "track"}

    @contextmanager
    def edit_temporarily(self, path, old, new):
        """Replace the first occurrence of `old` in the file, and restore the file on exit."""
        path = self.root / path
        original_text = path.read_text()
        assert old in original_text
        path.write_text(original_text.replace(old, new, 1))
        try:
            yield
        finally:
            path.write_text(original_text)

    def read_json(self, path):
        return read_json(self.root / path)

    def list_runs(self):
        """Return the MLflow runs, newest first."""
        store = Store.open(self.root)
        return store.client.search_runs([store.experiment_id])
