import pytest

from dragoman.decoding.memory import TranslationMemory
from dragoman.errors import DragomanError
from tests.helpers import write_pairs


def test_most_frequent_translation_of_an_exact_match_is_found(tmp_path):
    pairs = [("Tür", "gate"), ("Tür", "door"), ("Tür", "door"), ("Ja", "Yes"), ("Ja", "Yeah")]
    memory = TranslationMemory.load(write_pairs(tmp_path / "m.tsv", pairs), ("de", "en"))
    texts = ["Tür", "Tu\u0308r", "Ja", "tür", "Tür."]
    assert list(map(memory.find, texts)) == ["door", "door", "Yes", None, None]


def test_translation_with_a_broken_placeholder_is_never_reused():
    memory = TranslationMemory([("%d Dateien", "files")] * 2 + [("%d Dateien", "%d files"), ("Hallo {name}", "Hi {n}")])
    assert memory.find("%d Dateien") == "%d files"
    assert memory.find("Hallo {name}") is None


def test_empty_memory_is_rejected(tmp_path):
    with pytest.raises(DragomanError, match="no finished translation of de into en"):
        TranslationMemory.load(write_pairs(tmp_path / "m.tsv", []), ("de", "en"))
