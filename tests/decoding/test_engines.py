import ctranslate2
import pytest
import sentencepiece
import torch

from dragoman import Translator
from dragoman.decoding.ctranslate2_engine import CTranslate2Engine
from dragoman.decoding.options import Query, SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.errors import DragomanError
from dragoman.models.export import convert_model
from dragoman.models.network import shift_right
from dragoman.models.serialization import Model
from dragoman.models.transformer import MAX_DISTANCE
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS
from tests.helpers import END_ID, ToyTask, build_random_network, save_and_load_translator


@pytest.fixture(scope="module")
def translator(toy_model_directory):
    return Translator.load(toy_model_directory)


@pytest.mark.parametrize(("kind", "length_limit"), [("subword", 80), ("word", 3)])
def test_fp32_conversion_matches_pytorch_probabilities(tmp_path, kind, length_limit):
    task = ToyTask(tmp_path, kind)
    model, _ = task.train(architecture="deep transformer", steps=60)
    convert_model(model, tmp_path / "converted", quantised=False)
    files = {file.name: file.read_bytes() for file in (tmp_path / "converted").iterdir()}
    ctranslate2_engine = CTranslate2Engine(files, task.tokenizers)
    pytorch_engine = PyTorchEngine(model.network)
    queries = [Query(ids, length_limit) for ids in task.tokenizers.source.encode(task.unseen.sources[:10])]
    beams = ctranslate2_engine.search(queries, SearchOptions(3, 0.7, 1, n_best=3))
    for query, beam in zip(queries, beams, strict=True):
        expected = pytorch_engine.score_pairs([query.ids] * 3, [[*hypothesis.ids, END_ID] for hypothesis in beam])
        # The tolerance is for the suppressed tokens, which CTranslate2 excludes from the softmax.
        assert [hypothesis.log_probability for hypothesis in beam] == pytest.approx(expected, rel=0.03)
    greedy = SearchOptions(1, 1, 1)
    expected_ids = [best.ids for (best,) in pytorch_engine.search(queries, greedy)]
    assert [best.ids for (best,) in ctranslate2_engine.search(queries, greedy)] == expected_ids


def test_conversion_preserves_the_position_bias_at_every_distance(toy, tmp_path):
    model = Model(build_random_network(len(toy.vocabulary)), toy.create_model().codec)
    convert_model(model, tmp_path, quantised=False)
    source_ids, target_ids = torch.randint(END_ID + 1, len(toy.vocabulary), (2, 5 * MAX_DISTANCE)).tolist()
    source_tokens = [toy.vocabulary.tokens[token_id] for token_id in source_ids]
    target_tokens = [toy.vocabulary.tokens[token_id] for token_id in target_ids]
    (result,) = ctranslate2.Translator(str(tmp_path)).score_batch([source_tokens], [target_tokens])
    source, target = torch.tensor([[*source_ids, END_ID]]), torch.tensor([[*target_ids, END_ID]])
    hidden = model.network(source, shift_right(target, DEFAULT_SPECIAL_TOKENS))
    logits = (hidden @ model.network.projection.T)[0].detach()
    expected = logits.index_fill(1, torch.arange(END_ID), -torch.inf).log_softmax(-1).gather(1, target.T)
    assert result.log_probs == pytest.approx(expected[:, 0].tolist(), abs=1e-3)


def test_int8_translations_match_fp32(toy, translator):
    int8, fp32 = (translator.translate(toy.unseen.sources, engine=name) for name in ("ctranslate2", "pytorch"))
    assert sum(map(str.__eq__, int8, fp32, strict=True)) >= 0.95 * len(fp32)


def test_translations_do_not_depend_on_batching(toy, translator):
    batched_lists = translator.n_best(toy.unseen.sources, 2)
    for source, batched in zip(toy.unseen.sources, batched_lists, strict=True):
        (unbatched,) = translator.n_best([source], 2)
        assert [translation.text for translation in batched] == [translation.text for translation in unbatched]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("ctranslate2", "int8")),
        ({"method": "greedy"}, ("ctranslate2", "int8")),
        ({"engine": "pytorch"}, ("pytorch", "fp32")),
        ({"top_k": 5}, ("pytorch", "fp32")),
        ({"stop_after": 1}, ("pytorch", "fp32")),
        ({"beam_size": 900}, ("pytorch", "fp32")),
    ],
)
def test_auto_engine_selects_ctranslate2_where_supported(translator, options, expected):
    assert tuple(translator.describe(**options).values())[1:] == expected


def test_ctranslate2_engine_rejects_unsupported_options_and_models(toy, translator, tmp_path):
    with pytest.raises(DragomanError, match="does not support stop_after=1"):
        translator.translate(["eins"], engine="ctranslate2", stop_after=1)
    with pytest.raises(DragomanError, match="only an exported Transformer"):
        save_and_load_translator(toy.create_model("dot lstm"), tmp_path).translate(["eins"], engine="ctranslate2")


def test_exported_files_load_in_plain_ctranslate2(toy_model_directory):
    processor = sentencepiece.SentencePieceProcessor(str(toy_model_directory / "vocabulary.model"))
    (result,) = ctranslate2.Translator(str(toy_model_directory / "ctranslate2")).translate_batch(
        [processor.encode("eins zwei drei.", out_type=str)]
    )
    assert processor.decode(result.hypotheses[0]) == "one two three."
