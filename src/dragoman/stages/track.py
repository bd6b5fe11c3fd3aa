"""Publishes the result as one MLflow run, unless it is there already, and prints the scores."""

from pathlib import Path

from dragoman.console import log_message
from dragoman.corpus.training_keys import TRAIN_KEYS_FILE, record_training_keys
from dragoman.errors import DragomanError
from dragoman.evaluation.texts import get_text_path
from dragoman.files import hash_file, hash_value, read_json
from dragoman.models import WEIGHTS_FILE
from dragoman.params.base import ParamsFile
from dragoman.params.recipes import build_corpus_name
from dragoman.project.inputs import list_parent_models
from dragoman.project.paths import ProjectPaths
from dragoman.project.provenance import build_logged_params, get_run_name, read_used_params
from dragoman.project.runner import remove_stale_checkpoints
from dragoman.reports.summary import count_synthetic_pairs, describe_scores
from dragoman.tracking.result import Receipt, RunResult
lazy from dragoman.tracking.live import close_abandoned_runs
lazy from dragoman.tracking.runs import publish_result
lazy from dragoman.tracking.store import Store, describe_error


def track_result(params: ParamsFile, paths: ProjectPaths) -> None:
    remove_stale_checkpoints(paths)
    parent_models = list_parent_models(params, paths)
    record_training_keys(paths.training_keys, paths.translator, paths.clean / TRAIN_KEYS_FILE, parent_models)
    log_message(describe_scores(read_json(paths.evaluation)))
    run_id, is_new = publish_once(collect_result(paths), paths.home, paths.receipt)
    log_message(f"{'Published as' if is_new else 'Already published as'} MLflow run {run_id}")


def publish_once(result: RunResult, root: Path, receipt_path: Path) -> tuple[str, bool]:
    """Return the id of the result's run, and whether this call completed it. A valid receipt saves loading MLflow."""
    receipt = Receipt(receipt_path, root, result)
    if run_id := receipt.read_run_id():
        return run_id, False
    try:
        store = Store.open(root)
        close_abandoned_runs(store, root)
        run_id, is_new = publish_result(store, result, root)
    except Exception as error:  # MLflow passes on the exceptions of each kind of store
        raise DragomanError(
            f"MLflow could not store the result: {describe_error(error)}\nThe model and its scores are saved. "
            "Fix the store or MLFLOW_TRACKING_URI, and the next `dvc repro` will publish them."
        ) from error
    receipt.write_run_id(run_id)
    return run_id, is_new


def collect_result(paths: ProjectPaths) -> RunResult:
    corpus, training, evaluation = map(read_json, (paths.corpus_summary, paths.training_summary, paths.evaluation))
    params = read_used_params(paths)
    tags = {f"decode.{key}": evaluation["decoding"][key] for key in ("search", "engine", "precision")}
    tags["data.sha256"] = hash_value([file["sha256"] for file in corpus["files"]])
    tags["test.pairs_in_valid"] = str(corpus["test_pairs_in_valid"])
    metrics = {
        "pairs": corpus["pairs"] | count_synthetic_pairs(training["sources"]),
        "vector_coverage": training["vector_coverage"],
    }
    datasets = {}
    for name, result in evaluation["sets"].items():
        tags |= {f"{name}.signature.{metric}": signature for metric, signature in result["signatures"].items()}
        tags[f"{name}.sha256"] = result["fingerprint"]
        tags[f"{name}.hypotheses.sha256"] = hash_file(get_text_path(paths.translations, name, "hypothesis"))
        details = {key: result[key] for key in ("faults", "flags", "baselines", "overlap", "unseen") if key in result}
        metrics[name] = result["scores"] | details
        datasets[name] = {
            "name": name,
            "sha256": result["fingerprint"],
            "pairs": result["sentences"],
            "files": str(get_text_path(paths.translations, name, "source")),
        }
    metrics["train"] = metrics.get("train", {}) | training["counts"]
    datasets["train"] = {
        "name": build_corpus_name(params.data),
        "sha256": tags["data.sha256"],
        "pairs": corpus["pairs"]["train"],
        "files": ", ".join(dict.fromkeys(file["file"] for file in corpus["files"])),
    }
    if "corpus" in evaluation:
        tags["corpus"] = tags["mlflow.note.content"] = evaluation["corpus"]
    return RunResult(
        name=get_run_name(params, paths),
        weights=hash_file(paths.translator / WEIGHTS_FILE),
        params=build_logged_params(params) | {"resolved": training["resolved"]},
        metrics=metrics,
        timings={"train": training["timings"]},
        curves=training["curves"],
        tags=tags,
        datasets=datasets,
        model=paths.translator,
        directories=[paths.translations, paths.external_texts, paths.training_report],
        reports=[paths.evaluation, paths.evaluation_report, paths.corpus_report, paths.corpus_summary],
    )
