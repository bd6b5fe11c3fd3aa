"""Experiment tracking in MLflow. No other subpackage imports MLflow."""

import os

STORE_FILE = "mlflow.db"  # the default of `mlflow ui`
OPEN_RUNS_DIRECTORY = ".dragoman/open-runs"  # a marker file and a lock file for each run that training has not closed
MODEL_DATA_DIRECTORY = "data/dragoman"  # in a logged model
SETTINGS_FILE = "settings.json"  # in MODEL_DATA_DIRECTORY
TRANSLATOR_DIRECTORY = "translator"  # in MODEL_DATA_DIRECTORY

# Set here because MLflow reads these on import. A server started from this process inherits them.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
# With the defaults, a request to an unresponsive server takes 15 minutes to fail.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
