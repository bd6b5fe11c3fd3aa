import itertools
import math
from collections import Counter

import pytest
import torch

from dragoman.decoding.options import Query, SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.decoding.search import run_beam_search
from dragoman.errors import DragomanError
from dragoman.models.network import shift_right
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS
from tests.helpers import ARCHITECTURES, END_ID, PAD_ID, START_ID, UNKNOWN_ID, build_random_network


@pytest.fixture(params=list(ARCHITECTURES)[1:])
def architecture(request):
    return request.param


def generate_sources(count, vocabulary_size):
    generator = torch.Generator().manual_seed(1)
    lengths = torch.randint(1, 9, (count,), generator=generator).tolist()
    return [[*torch.randint(4, vocabulary_size, (length,), generator=generator).tolist(), END_ID] for length in lengths]


def run_search(network, sources, length_limit=8, beam_size=4, **options):
    queries = [Query(source, length_limit, (line, 0)) for line, source in enumerate(sources)]
    return PyTorchEngine(network).search(queries, SearchOptions(beam_size, 1.0, 1.0, **options))


def get_ids(beams):
    return [[hypothesis.ids for hypothesis in beam] for beam in beams]


@torch.no_grad()
def score_whole_sequence(network, source, target):
    """Score a whole target at once, as training does: [length, vocabulary]."""
    hidden = network(torch.tensor([source]), shift_right(torch.tensor([target]), DEFAULT_SPECIAL_TOKENS))[0]
    return (hidden @ network.projection.T).log_softmax(-1)


def test_stepwise_and_whole_sequence_scores_agree(architecture):
    network = build_random_network(12, architecture)
    sources = generate_sources(8, 12)
    targets = sources[::-1]
    expected = [
        score_whole_sequence(network, source, target)[range(len(target)), target].sum().item()
        for source, target in zip(sources, targets, strict=True)
    ]
    assert PyTorchEngine(network).score_pairs(sources, targets) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"method": "sample", "n_best": 4, "temperature": 2.0}])
def test_search_scores_equal_forced_scores(architecture, options):
    network = build_random_network(12, architecture)
    sources = generate_sources(6, 12)
    for source, beam in zip(sources, run_search(network, sources, **options), strict=True):
        totals = PyTorchEngine(network).score_pairs([source] * 4, [[*hypothesis.ids, END_ID] for hypothesis in beam])
        assert [hypothesis.log_probability for hypothesis in beam] == pytest.approx(totals, abs=1e-3)
        assert [hypothesis.score * (len(hypothesis.ids) + 1) for hypothesis in beam] == pytest.approx(totals, abs=1e-3)


def test_beam_of_one_equals_greedy_search(architecture):
    network = build_random_network(9, architecture)
    sources = generate_sources(5, 9)
    expected = []
    for source in sources:
        ids = []
        while len(ids) < 7:
            scores = score_whole_sequence(network, source, [*ids, PAD_ID])[-1]
            scores[[PAD_ID, UNKNOWN_ID, START_ID]] = -math.inf
            if not ids:  # an output is never empty
                scores[END_ID] = -math.inf
            if scores.argmax() == END_ID:
                break
            ids.append(int(scores.argmax()))
        expected.append([ids])
    for options in ({"beam_size": 1}, {"method": "greedy"}, {"method": "sample", "top_k": 1}):
        assert get_ids(run_search(network, sources, **options)) == expected


def test_wide_beam_equals_exhaustive_search(architecture):
    network = build_random_network(7, architecture)
    sources = generate_sources(2, 7)
    exhaustive = run_search(network, sources, length_limit=4, method="exhaustive", n_best=100)
    assert [len(beam) for beam in exhaustive] == [3 + 9 + 27] * 2
    assert get_ids(run_search(network, sources, length_limit=4, beam_size=100)) == get_ids(exhaustive)


def test_oversized_exhaustive_search_is_rejected():
    with pytest.raises(DragomanError, match=r"over 36\^19 outputs.*max_length to 3"):
        run_search(build_random_network(40), [[5, END_ID]], length_limit=20, method="exhaustive")


def test_results_do_not_depend_on_padding(architecture):
    network = build_random_network(20, architecture)
    sources = generate_sources(30, 20)
    batched = run_search(network, sources)
    unbatched = [run_search(network, [source])[0] for source in sources]
    assert get_ids(batched) == get_ids(unbatched)
    assert [beam[0].score for beam in batched] == pytest.approx([beam[0].score for beam in unbatched], abs=1e-4)


def test_beam_wider_than_the_vocabulary_is_distinct_and_sorted(architecture):
    (beam,) = run_search(build_random_network(40, architecture), [[5, 6, END_ID]], beam_size=50, n_best=50)
    assert len({tuple(hypothesis.ids) for hypothesis in beam}) == 50
    assert [hypothesis.score for hypothesis in beam] == sorted((hypothesis.score for hypothesis in beam), reverse=True)


def test_samples_follow_the_model_distribution(architecture):
    network = build_random_network(7, architecture)
    source = [4, 5, END_ID]
    beams = run_search(network, [source] * 8, length_limit=3, method="sample", n_best=1000)
    sample_counts = Counter(tuple(hypothesis.ids) for beam in beams for hypothesis in beam)
    expected = {}
    for first_id in (4, 5, 6):
        scores = score_whole_sequence(network, source, [first_id, END_ID])
        first_probability = scores[0, 4:].softmax(0)[first_id - 4]
        next_probabilities = scores[1, END_ID:].softmax(0)
        for suffix, next_probability in zip([(), (4,), (5,), (6,)], next_probabilities, strict=True):
            expected[first_id, *suffix] = float(first_probability * next_probability)
    assert {ids: sample_counts[ids] / 8000 for ids in expected} == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("architecture", [name for name in ARCHITECTURES if name != "plain lstm"])
def test_attention_weights_sum_to_one_and_ignore_padding(architecture):
    engine = PyTorchEngine(build_random_network(12, architecture))
    sources = generate_sources(6, 12)
    targets = sources[::-1]
    for source, target, weights in zip(sources, targets, engine.compute_attention_maps(sources, targets), strict=True):
        assert weights.shape == (len(target), len(source))
        assert weights.sum(1) == pytest.approx(1, abs=1e-5)
        assert weights == pytest.approx(engine.compute_attention_maps([source], [target])[0], abs=1e-5)


class BigramDecoder:
    """A decoder whose next token depends only on the last one."""

    special_tokens = DEFAULT_SPECIAL_TOKENS

    def __init__(self, transitions):
        self.logits = torch.full((10, 10), -50.0)
        for (token, next_token), probability in transitions.items():
            self.logits[token, next_token] = math.log(probability)

    def start(self, source):
        return None

    def step(self, state, tokens):
        return self.logits[tokens], state

    def reorder(self, state, sentences, parents):
        return state

    def run_search(self, options, length_limits=(20,)):
        queries = [Query([END_ID], length_limit, (line, 0)) for line, length_limit in enumerate(length_limits)]
        return run_beam_search(self, torch.full((len(length_limits), 1), END_ID), queries, options)


@pytest.mark.parametrize(
    ("length_penalty", "stop_after", "expected"),
    [(1.0, None, [[5, 6, 7, 8], [4]]), (0.0, None, [[4], [5, 6, 7, 8]]), (1.0, 1, [[4]])],
)
def test_best_hypothesis_may_finish_last_unless_stop_after_is_set(length_penalty, stop_after, expected):
    transitions = {
        (START_ID, 4): 0.6,
        (4, END_ID): 1,
        (START_ID, 5): 0.4,
        (5, 6): 1,
        (6, 7): 1,
        (7, 8): 1,
        (8, END_ID): 1,
    }
    assert get_ids(
        BigramDecoder(transitions).run_search(SearchOptions(2, length_penalty, 3.0, stop_after=stop_after))
    ) == [expected]


def test_nonterminating_output_stops_at_each_length_limit():
    options = SearchOptions(1, 1.0, 2.0, max_length=25)
    length_limits = [options.get_length_limit(2), options.get_length_limit(10)]
    beams = BigramDecoder({(START_ID, 4): 1, (4, 4): 1}).run_search(options, length_limits)
    assert [len(beam[0].ids) for beam in beams] == [13, 25]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 0.5}, [25, 9, 2.25, 0.25]),
        ({"top_k": 3}, [5, 3, 1.5, 0]),
        ({"top_p": 0.6}, [5, 3, 0, 0]),
        ({"top_p": 0.01}, [1, 0, 0, 0]),
    ],
)
def test_temperature_top_k_and_top_p_reshape_the_distribution(options, weights):
    transitions = dict(zip(itertools.product([START_ID], [6, 4, 7, 5]), [0.5, 0.3, 0.15, 0.05], strict=True))
    beams = BigramDecoder(transitions).run_search(
        SearchOptions(1, 1.0, 1.0, "sample", n_best=1000, **options), length_limits=[2] * 6
    )
    sample_counts = Counter(hypothesis.ids[0] for beam in beams for hypothesis in beam)
    expected = [weight / sum(weights) for weight in weights]
    assert [sample_counts[token] / 6000 for token in (6, 4, 7, 5)] == pytest.approx(expected, abs=0.02)
    assert len(sample_counts) == sum(map(bool, weights))
