"""Starts MLflow's web interface on the project's store."""

import json
import os
import socket
import sys
from pathlib import Path

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.locations import is_http_url, remove_secrets
from dragoman.mlflow_plugin import ARTIFACT_DIRECTORY
from dragoman.tracking.live import close_abandoned_runs
from dragoman.tracking.store import Store

LOOPBACK_ADDRESS = "127.0.0.1"
SCORES_VIEW = {
    "selectedColumns": ["attributes.`Models`", "metrics.`valid.bleu`", "metrics.`valid.bleu_ci`", "metrics.`test.bleu`"]
}


def serve_ui(root: Path, port: int) -> None:
    """Replace this process with an MLflow server, or only print the URL if the store already is a server."""
    store = Store.open(root)
    close_abandoned_runs(store, root)
    uri = store.client.tracking_uri
    # The table shows no scores unless a view selects them.
    store.client.set_experiment_tag(store.experiment_id, "mlflow.sharedViewState.scores", json.dumps(SCORES_VIEW))
    runs_page = f"/#/experiments/{store.experiment_id}/runs?workflowType=machine_learning&viewStateShareKey=scores"
    if is_http_url(uri):
        log_message(f"MLFLOW_TRACKING_URI names a server. Open {remove_secrets(uri).rstrip('/')}{runs_page}")
        return
    with socket.socket() as probe:
        if probe.connect_ex((LOOPBACK_ADDRESS, port)) == 0:
            raise DragomanError(f"Port {port} is in use. Choose another with --port.")
    log_message(f"Open http://{LOOPBACK_ADDRESS}:{port}{runs_page} once the server is up. Ctrl-C stops it.")
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves a dozen processes
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, which would show its password to other users
    }
    options = ["--host", LOOPBACK_ADDRESS, "--port", str(port), "--workers", "1"]
    options += ["--artifacts-destination", str(root / ARTIFACT_DIRECTORY)]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
