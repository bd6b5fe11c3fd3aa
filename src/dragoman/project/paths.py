"""The files and directories of a project. dvc.yaml names the same paths."""

from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.files import read_json

HELD_OUT_SPLITS = ("valid", "test")


class ProjectPaths:
    """`root` is the directory in which the stages run, and `home` holds the caches and the MLflow store.

    They differ under `dvc exp run --temp`, which runs the stages in a copy of the project and then deletes it.
    """

    def __init__(self, root: Path, home: Path | None = None) -> None:
        self.root = root
        self.params = root / "params.yaml"
        self.dvc_file = root / "dvc.yaml"
        self.lock_file = root / "dvc.lock"
        self.recipes = root / "pipeline/recipes"

        self.sample_corpus = root / "data/sample/synthetic-de-en.tsv"
        self.fingerprints = root / "data/fingerprints"
        self.downloads = root / "data/downloads"
        self.clean = root / "data/clean"
        self.text_settings = self.clean / "text.json"
        self.corpus_origin = self.clean / "origin.json"
        self.corpus_summary = self.clean / "summary.json"
        self.test_sets = root / "data/test_sets"
        self.test_set_overlap = self.test_sets / "overlap.json"
        self.seen_by_start_model = self.test_sets / "seen_by_start.json"
        self.vocabulary = root / "data/vocabulary"

        self.trained_model = root / "models/trained"
        self.converted_model = root / "models/converted"
        self.translator = root / "models/translator"

        self.corpus_report = root / "reports/corpus.html"
        self.training_report = root / "reports/training"
        self.training_summary = self.training_report / "summary.json"
        self.translations = root / "reports/translations"
        self.decoding_summary = self.translations / "decoding.json"
        self.probe = root / "reports/probe"
        self.attention_maps = self.probe / "attention.json"
        self.robustness = self.probe / "robustness.json"
        self.external_texts = root / "reports/outside"
        self.evaluation = root / "reports/evaluation.json"
        self.evaluation_report = root / "reports/evaluation.html"
        self.metrics = root / "reports/metrics.json"

        self.home = home or root
        self.download_cache = self.home / ".dragoman/downloads"
        self.hash_cache = self.home / ".dragoman/hashes"
        self.baseline_cache = self.home / ".dragoman/baselines"
        self.synthetic_cache = self.home / ".dragoman/synthetic"
        self.checkpoints = self.home / ".dragoman/checkpoints"
        self.training_keys = self.home / ".dragoman/training-keys"
        self.receipt = self.home / ".dragoman/published.txt"
        self.scratch = self.home / ".dragoman/scratch"

    def get_table(self, split: str) -> Path:
        return self.clean / f"{split}.parquet"

    def get_fingerprint_file(self, stage: str) -> Path:
        return self.fingerprints / f"{stage}.json"

    def list_held_out_tables(self) -> dict[str, Path]:
        """Return the tables of valid, test and each set in evaluate.test_sets, by name."""
        tables = {split: self.get_table(split) for split in HELD_OUT_SPLITS}
        return tables | {name: self.test_sets / f"{name}.parquet" for name in read_json(self.test_set_overlap)}


def find_project() -> ProjectPaths | None:
    """Return the paths of the project that contains the working directory."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        paths = ProjectPaths(directory)
        if paths.dvc_file.is_file() and paths.recipes.is_dir():
            return paths
    return None


def require_project(alternative: str = "") -> ProjectPaths:
    if paths := find_project():
        return paths
    message = f"This is not a Dragoman project. Change to the directory that has dvc.yaml. {alternative}"
    raise DragomanError(message.strip())
