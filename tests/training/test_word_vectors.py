"""Reading pretrained word vectors, and initialising embeddings from them."""

import gzip

import pytest
import torch

from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile
from dragoman.text.tokenizer_training import train_counted_tokenizer
from dragoman.training.word_vectors import WordVectors, initialise_from_vectors, read_vectors
from tests.helpers import ToyTask

GLOVE_TEXT = "eins 1 0 -2.5\n. . . 7 7 7\nfu\u0308nf 0 1e-1 3\n. 1 1 1\nanders 9 9 9\n"
FILE_CONTENTS = {
    "glove.txt": GLOVE_TEXT.encode(),
    "fasttext.vec": ("5 3\n" + GLOVE_TEXT.replace("\n", " \n")).encode(),
    "word2vec.txt.gz": gzip.compress(f"5 3\n{GLOVE_TEXT}".encode()),
    "windows.txt": ("\ufeff5 3\n\n" + GLOVE_TEXT.replace(" ", "\t")).replace("\n", "\r\n").strip().encode(),
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return ToyTask(tmp_path_factory.mktemp("words"), "word")


@pytest.fixture
def glove_file(tmp_path):
    (tmp_path / "glove.txt").write_bytes(FILE_CONTENTS["glove.txt"])
    return InputFile(tmp_path / "glove.txt", "glove.txt")


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_all_formats_yield_same_vectors(tmp_path, name):
    (tmp_path / name).write_bytes(FILE_CONTENTS[name])
    vectors = read_vectors(InputFile(tmp_path / name, "vectors"), {"eins", "fünf", ".", "zwei"})
    assert {word: vector.tolist() for word, vector in vectors.items()} == {
        "eins": [1, 0, -2.5],
        "fünf": pytest.approx([0, 0.1, 3]),
        ".": [1, 1, 1],
    }


@pytest.mark.parametrize(
    ("content", "line_number"),
    [
        (b"2 3\neins \x00\x00\x80?\x12\x99\n", 2),
        (b"zwei 1 2 3\neins 1 2\n", 2),
        (b"zwei 1 2 3\neins 1.5 2 3 4\n", 2),
        (b"eins 0,5 0,25\n", 1),
        (b"eins 1 nan\n", 1),
        ("eins 1 2\n".encode("utf-16"), 1),
    ],
)
def test_invalid_file_error_names_line_number(tmp_path, content, line_number):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(DragomanError, match=f"line {line_number}, is not a word and"):
        read_vectors(InputFile(tmp_path / "vectors", "vectors"), {"eins"})


def test_lookup_falls_back_to_lower_case_and_coverage_is_measured(task, glove_file):
    tokenizer = train_counted_tokenizer("word", [["Eins zwei"]], None, 1)
    assert WordVectors.read(glove_file, tokenizer).ids == [tokenizer.ids["Eins"]]
    vectors = WordVectors.read(glove_file, task.tokenizers.source)
    coverage = vectors.measure_coverage("source", task.tokenizers.source, task.pairs.source)
    words = [word for sentence in task.sides[0] for word in sentence.replace(".", " .").split()]
    assert coverage["text"] == round(100 * sum(word in ("eins", "fünf", ".") for word in words) / len(words), 2)
    with pytest.raises(DragomanError, match="no word of the vocabulary"):
        WordVectors.read(glove_file, train_counted_tokenizer("word", [["one"]], None, 1))


@pytest.mark.parametrize("architecture", ["transformer", "dot lstm"])
@pytest.mark.parametrize("freeze", [True, False])
def test_freeze_applies_only_to_pretrained_rows(task, glove_file, architecture, freeze):
    model = task.create_model(architecture)
    vectors = WordVectors.read(glove_file, task.tokenizers.source)
    initialise_from_vectors(model.network, {0: vectors}, freeze)
    embedding = model.network.embeddings[0].weight
    uncovered_id = task.tokenizers.source.ids["zwei"]
    initial_embedding = embedding.detach().clone()
    rows = initial_embedding[vectors.ids]
    torch.testing.assert_close(rows[:, :3] / rows.norm(), vectors.vectors / vectors.vectors.norm())
    task.train(model=model, steps=5)
    assert torch.equal(embedding[vectors.ids], rows) == freeze
    assert not torch.equal(embedding[uncovered_id], initial_embedding[uncovered_id])


def test_projection_of_wider_vectors_preserves_inner_products():
    generator = torch.Generator().manual_seed(0)
    vectors = torch.randn(30, 4, generator=generator) @ torch.randn(4, 20, generator=generator)
    fitted = WordVectors(list(range(30)), vectors).fit_to_embedding(torch.ones(30, 4))
    torch.testing.assert_close(fitted @ fitted.T / fitted.square().sum(), vectors @ vectors.T / vectors.square().sum())
