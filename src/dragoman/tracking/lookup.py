"""Finds complete runs by name or id, and downloads their translations."""

import tempfile
from pathlib import Path

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from dragoman.errors import DragomanError
from dragoman.evaluation.comparison import System
from dragoman.evaluation.texts import SetTexts
from dragoman.tracking.runs import RESULT_TAG
from dragoman.tracking.store import Store, describe_error

MIN_ID_PREFIX_LENGTH = 4
MAX_LISTED_RUNS = 8  # in an error message


def get_search_terms(run: Run) -> set[str]:
    """Return the words of a run's name, and each param as `key=value`, with and without its section."""
    params = [f"{key}={value}" for key, value in run.data.params.items()]
    return {*run.info.run_name.split(), *params, *(param.partition(".")[2] for param in params)}


def format_run_list(runs: list[Run]) -> str:
    return "; ".join(f"{run.info.run_id[:8]} ({run.info.run_name})" for run in runs[:MAX_LISTED_RUNS]) or "none"


class RunFinder:
    """Searches the runs that have a result. `runs` holds them, the latest first."""

    def __init__(self, root: Path) -> None:
        try:
            self.store = Store.open(root)
            self.runs = self.store.search_runs(f"tags.`{RESULT_TAG}` != ''")
        except MlflowException as error:
            raise DragomanError(
                f"MLflow is not available: {describe_error(error)}. Check MLFLOW_TRACKING_URI."
            ) from error

    def get_latest_two_runs(self) -> list[Run]:
        """Return the latest two runs, the older first."""
        if len(self.runs) < 2:
            raise DragomanError(
                f"A comparison needs two runs, but there are {len(self.runs)}. Edit a param and run `dvc repro`."
            )
        return [self.runs[1], self.runs[0]]

    def find_run(self, query: str) -> Run:
        """Return the only run that matches `query`: a full name, a prefix of an id, or words and params."""
        matches = (
            [run for run in self.runs if run.info.run_name == query]
            or [run for run in self.runs if len(query) >= MIN_ID_PREFIX_LENGTH and run.info.run_id.startswith(query)]
            or [run for run in self.runs if set(query.split()) <= get_search_terms(run)]
        )
        if not matches:
            raise DragomanError(
                f"{query!r} is neither a file nor a scored run. The latest runs are: {format_run_list(self.runs)}."
            )
        if len(matches) > 1:
            raise DragomanError(f"{len(matches)} runs match {query!r}. Specify an id: {format_run_list(matches)}.")
        return matches[0]

    def load_system(self, run: Run, set_name: str) -> System:
        """Return the run's translations of a set, with its params and its BLEU tokenizer."""
        signature = run.data.tags.get(f"{set_name}.signature.bleu")
        if not signature:
            set_names = sorted(key.partition(".")[0] for key in run.data.tags if key.endswith(".signature.bleu"))
            raise DragomanError(
                f"The run {run.info.run_name!r} has no set {set_name!r}. It has {', '.join(set_names)}."
            )
        client = self.store.client
        run_id = run.info.run_id
        with tempfile.TemporaryDirectory() as directory:
            for artifact in client.list_artifacts(run_id):
                if artifact.path in ("translations", "outside"):
                    client.download_artifacts(run_id, artifact.path, directory)
            texts = SetTexts.read(set_name, Path(directory, "translations"), Path(directory, "outside"))
        signature_fields = dict(field.split(":") for field in signature.split("|"))
        return System(run.info.run_name, texts, signature_fields["tok"], run.data.params, run_id)
