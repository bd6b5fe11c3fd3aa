import math

import pytest
import torch

from dragoman import Translator
from dragoman.cli.app import load_translator
from dragoman.decoding.ensemble import Ensemble
from dragoman.decoding.options import Query, SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.errors import DragomanError
from tests.decoding.test_search import generate_sources, score_whole_sequence
from tests.helpers import END_ID, ToyTask, build_random_network


def test_beam_scores_are_those_of_the_mean_probabilities():
    members = [build_random_network(12, architecture) for architecture in ("deep transformer", "dot lstm")]
    sources = generate_sources(5, 12)
    beams = PyTorchEngine(Ensemble(members)).search([Query(ids, 8) for ids in sources], SearchOptions(3, 1.0, 1.0))
    for source, beam in zip(sources, beams, strict=True):
        for hypothesis in beam:
            target = [*hypothesis.ids, END_ID]
            scores = torch.stack([score_whole_sequence(member, source, target) for member in members])
            expected = (scores.logsumexp(0) - math.log(2))[range(len(target)), target].sum().item()
            assert hypothesis.log_probability == pytest.approx(expected, abs=1e-3)


def test_ensemble_translates_and_scores_with_every_member(toy, toy_model_directory, tmp_path):
    toy.create_model("dot lstm").save(tmp_path)  # untrained, so it halves the probability of each token
    single = Translator.load(toy_model_directory)
    for ensemble in (
        Translator.load([toy_model_directory, tmp_path]),
        load_translator([str(toy_model_directory), str(tmp_path)], None, False, None, None),
    ):
        assert ensemble.translate(["eins zwei drei."]) == ["one two three."]
        (ensemble_score,), (single_score,) = (
            translator.score(["eins zwei drei."], ["one two three."]) for translator in (ensemble, single)
        )
        assert ensemble_score.score == pytest.approx(single_score.score - math.log(2), abs=0.05)
    with pytest.raises(DragomanError, match="runs no ensemble"):
        ensemble.translate(["eins."], engine="ctranslate2")
    with pytest.raises(DragomanError, match="no attention maps"):
        ensemble.attention(["eins."])
    assert Translator.load([toy_model_directory]).describe()["engine"] == "ctranslate2"


def test_unlike_vocabularies_and_an_empty_list_are_rejected(toy_model_directory, tmp_path):
    ToyTask(tmp_path, "char").create_model().save(tmp_path / "model")
    with pytest.raises(DragomanError, match="cannot form an ensemble, because their vocabularies differ"):
        Translator.load([toy_model_directory, tmp_path / "model"])
    with pytest.raises(DragomanError, match="empty"):
        Translator.load([])
