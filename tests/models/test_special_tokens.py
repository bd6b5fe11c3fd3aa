"""Training and search take every special id from the tokenizer, as pretrained and multilingual models require."""

import pytest
import torch

from dragoman.decoding.lines import join_sentences, search_lines
from dragoman.decoding.options import SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.text.token_arrays import TokenPairs, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import SpecialTokens, WordTokenizer
from tests.helpers import ToyTask


class ReorderedTokenizer(WordTokenizer):
    """Has words at the lowest ids, and its special tokens and a language tag at the highest."""

    def __init__(self, words, has_prefix):
        self.tokens = [*words, "</s>", "<unk>", "<en>", "<pad>"]
        end_id, unknown_id, tag_id, pad_id = range(len(words), len(self.tokens))
        suppressed_ids = unknown_id, tag_id, pad_id
        if has_prefix:  # as in NLLB, the decoder starts from end_id
            self.special_tokens = SpecialTokens(pad_id, unknown_id, end_id, end_id, suppressed_ids, (tag_id,))
        else:  # as in Marian and T5, it starts from pad_id
            self.special_tokens = SpecialTokens(pad_id, unknown_id, pad_id, end_id, suppressed_ids)


@pytest.mark.parametrize(
    ("architecture", "has_prefix", "fixed_shapes"),
    [("transformer", False, True), ("transformer", True, True), ("bilinear lstm", True, False)],
)
def test_training_and_search_support_non_default_special_ids(tmp_path, architecture, has_prefix, fixed_shapes):
    task = ToyTask(tmp_path, kind="word")
    tokenizer = ReorderedTokenizer(list(task.tokenizers.source.ids | task.tokenizers.target.ids)[::-1], has_prefix)
    task.tokenizers = TokenizerPair(tokenizer, tokenizer)
    write_token_arrays(tmp_path, [TrainingSource("corpus", [task.sides])], task.tokenizers)
    task.pairs = TokenPairs.load(tmp_path, task.tokenizers)
    model, _ = task.train(architecture=architecture, steps=250, fixed_shapes=fixed_shapes)

    engine = PyTorchEngine(model.network)
    options = SearchOptions(beam_size=3, length_penalty=1.0, max_length_ratio=2.0)
    results = search_lines(model.codec, engine, task.unseen.sources, options)
    translations = [join_sentences(model.codec, sentences, options)[0] for sentences in results]
    texts = [translation.text for translation in translations]
    assert sum(map(str.__eq__, texts, task.unseen.references, strict=True)) >= 0.9 * len(texts)
    forced_scores = engine.score_pairs(*model.codec.encode_pairs(task.unseen.sources, texts))
    assert forced_scores == pytest.approx([translation.log_probability for translation in translations], abs=1e-3)

    if has_prefix:
        source = torch.tensor(tokenizer.encode(task.unseen.sources[:1]))
        prefix = torch.tensor([tokenizer.special_tokens.decoder_prefix])
        expected, _ = model.network.decode(model.network.encode(source), prefix)
        torch.testing.assert_close(model.network(source, prefix[:, -1:]), expected[:, -1:], atol=1e-4, rtol=0)
