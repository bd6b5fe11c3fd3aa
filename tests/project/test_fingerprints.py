"""How fingerprints are computed. tests/stages/test_pipeline.py checks by real edits what each stage's one covers."""

import os
import shutil

import pytest

from dragoman.errors import DragomanError
from dragoman.params.base import ParamsFile
from dragoman.project import fingerprints
from dragoman.project.paths import ProjectPaths
from tests.helpers import ROOT


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "dvc.yaml", tmp_path)
    return ProjectPaths(tmp_path)


def test_lazy_imports_re_exports_and_project_modules_are_followed(paths):
    (paths.root / "pipeline").mkdir()
    (paths.root / "pipeline/custom.py").write_text("from dragoman import Translator\nfrom pipeline import helper\n")
    (paths.root / "pipeline/helper.py").write_text(
        "lazy import dragoman.text.augmentation\nlazy from dragoman.text import scripts"
    )
    expected = {"dragoman.decoding.search", "pipeline.helper", "dragoman.text.augmentation", "dragoman.text.scripts"}
    assert fingerprints.hash_stage_code("custom", [], paths).keys() >= expected


@pytest.mark.parametrize(
    "edited_file", ["rules/__init__.py", "rules/a.py", "rules/b.py", "rules/c.py", "rules/words.txt", "blocklist.txt"]
)
def test_a_filters_packages_relative_imports_and_data_files_are_followed(paths, edited_file):
    (paths.root / "rules").mkdir()
    files = dict.fromkeys(["rules/__init__.py", "rules/c.py", "rules/words.txt", "blocklist.txt"], "")
    files["mine.py"] = f"import rules.a\nopen('blocklist.txt')\nPATTERN = {'x' * 5000!r}"
    files["rules/a.py"] = "from .b import X\nfrom . import c"
    files["rules/b.py"] = "X = Path(__file__).with_name('words.txt')"
    for name, text in files.items():
        (paths.root / name).write_text(text)
    before = fingerprints.hash_stage_code("clean", ["mine.py"], paths)
    (paths.root / edited_file).write_text(files[edited_file] + "\nY = 1")
    assert fingerprints.hash_stage_code("clean", ["mine.py"], paths) != before


def test_an_architecture_that_imports_a_project_module_is_rejected(paths):
    (paths.root / "marks.py").touch()
    (paths.root / "mine.py").write_text("import torch\nfrom marks import MARK")
    with pytest.raises(DragomanError, match="imports marks from the project"):
        fingerprints.hash_stage_code("train", ["mine.py"], paths)


@pytest.mark.parametrize("location", ["mine", "mine/**/*.po"])
def test_new_file_in_a_directory_changes_the_fingerprint_of_clean(paths, location):
    paths.params.write_text(f"data: {{source: en, target: de, train: '{location}'}}")
    (paths.root / "mine/app").mkdir(parents=True)
    (paths.root / "mine/a.po").touch()
    before = fingerprints.compute_fingerprint("clean", ParamsFile(paths.params), paths)
    (paths.root / "mine/app/b.po").touch()
    after = fingerprints.compute_fingerprint("clean", ParamsFile(paths.params), paths)
    assert (list(before["files"]), list(after["files"])) == (["mine/a.po"], ["mine/a.po", "mine/app/b.po"])


def test_comments_docstrings_and_layout_change_no_fingerprint():
    plain, documented, changed = (
        fingerprints.analyse_source(source, "stage.py")[0]
        for source in (b"def f():\n return 1", b"'A'\ndef f():\n  'B'\n  return (1)  # C\n", b"def f():\n return 2")
    )
    assert plain == documented != changed


def test_an_edit_that_keeps_the_size_and_the_timestamp_changes_the_hash(paths, monkeypatch):
    monkeypatch.setattr(fingerprints, "MIN_CACHED_FILE_AGE_SECONDS", -1)
    corpus, replacement = paths.root / "corpus", paths.root / "new"
    for path, text in ((corpus, "one"), (replacement, "two")):
        path.write_text(text)
        os.utime(path, (1000, 1000))
    before = fingerprints.hash_input("corpus", None, paths)
    assert fingerprints.hash_input("corpus", None, paths) == before
    replacement.replace(corpus)
    assert fingerprints.hash_input("corpus", None, paths) != before


@pytest.mark.parametrize(
    ("location", "sha256", "message"),
    [
        ("missing.tsv", None, "does not exist"),
        ("data", None, "is a directory"),
        ("data/clean/mine.tsv", None, "DVC deletes"),
        ("models/translator/mine.tsv", None, "DVC deletes"),
        ("data/mine.tsv", "0" * 64, "update sha256"),
    ],
)
def test_an_unusable_corpus_file_is_rejected(paths, location, sha256, message):
    for directory in ("data", "data/clean", "models/translator"):
        (paths.root / directory).mkdir(parents=True)
        (paths.root / directory / "mine.tsv").touch()
    with pytest.raises(DragomanError, match=message):
        fingerprints.hash_input(location, sha256, paths)
