"""Greedy search, beam search, sampling, exhaustive search and forced scoring, for any `Decoder`.

The first three are one loop, batched over sentences. A finished hypothesis keeps its slot in the beam, and a sentence
is done when its whole beam has finished. So a good hypothesis is never lost because a worse one finished first, and a
beam of one is greedy search. In sampling, each hypothesis proposes one sampled token instead of its top tokens.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dragoman.decoding.options import Hypothesis, Query, SearchOptions, sort_hypotheses
from dragoman.errors import DragomanError
from dragoman.models.network import Decoder

MAX_EXHAUSTIVE_OUTPUTS = 1_000_000
EXHAUSTIVE_BATCH_SIZE = 2000
# MBR samples no token below this probability, except the most probable. Label smoothing gives junk 10% of the mass.
MBR_MIN_PROBABILITY = 0.02


@torch.inference_mode()
def run_beam_search(
    decoder: Decoder[Any], source: Tensor, queries: Sequence[Query], options: SearchOptions
) -> list[list[Hypothesis]]:
    """Return the hypotheses for each row of padded source ids, best first."""
    results: list[list[Hypothesis]] = [[] for _ in source]
    sampler = Sampler(queries, options, source.device) if options.is_sampled else None
    required_count = options.width  # of finished hypotheses, for a sentence to be done
    if options.stop_after and not sampler:
        required_count = max(options.stop_after, options.n_best)
    special_tokens = decoder.special_tokens
    pad_id, end_id = special_tokens.pad_id, special_tokens.end_id
    suppressed_ids = source.new_tensor(special_tokens.suppressed_ids)
    state = decoder.start(source)
    # One row for each sentence that is still being searched.
    sentences = torch.arange(len(source), device=source.device)
    length_limits = source.new_tensor([query.length_limit for query in queries])
    min_lengths = source.new_tensor([query.min_length for query in queries])
    tokens = source.new_full((len(source), 1, 1), special_tokens.decoder_prefix[-1])  # [sentences, beam, length]
    totals = torch.zeros(len(source), 1, device=source.device)  # [sentences, beam] log-probabilities
    is_finished = torch.zeros_like(totals, dtype=torch.bool)

    while True:
        logits, state = decoder.step(state, tokens[..., -1])
        length = tokens.size(-1)
        scores = logits.log_softmax(-1, dtype=torch.float32)  # [sentences, beam, vocabulary]
        scores.index_fill_(-1, suppressed_ids, -torch.inf)
        scores[..., end_id].masked_fill_((length <= min_lengths)[:, None], -torch.inf)
        if sampler:
            proposals = sampler.draw_tokens(scores, sentences, length)
        else:
            proposals = select_top_tokens(scores, options.width)
        next_scores, next_tokens = force_end_at_limit(scores, proposals, length >= length_limits, end_id)
        totals, parents, new_tokens = select_beam(totals, is_finished, next_scores, next_tokens, options.width, pad_id)
        tokens = torch.cat([tokens.take_along_dim(parents[..., None], 1), new_tokens[..., None]], -1)
        is_finished = (new_tokens == end_id) | (new_tokens == pad_id)

        finished_counts = (is_finished & totals.isfinite()).sum(1)
        is_done = is_finished.all(1) | (finished_counts >= required_count)
        kept = (~is_done).nonzero()[:, 0]  # the only host-device synchronisation, unless a sentence is done
        if len(kept) < len(sentences):
            done_rows = (tensor[is_done].tolist() for tensor in (sentences, tokens, totals))
            for sentence, beam_tokens, beam_totals in zip(*done_rows, strict=True):
                results[sentence] = rank_hypotheses(beam_tokens, beam_totals, end_id, options.length_penalty)
        if not len(kept):
            return results
        state = decoder.reorder(state, kept, parents[kept])
        sentences, length_limits, min_lengths = sentences[kept], length_limits[kept], min_lengths[kept]
        tokens, totals, is_finished = tokens[kept], totals[kept], is_finished[kept]


def select_top_tokens(scores: Tensor, count: int) -> Tensor:
    """Return the ids of each hypothesis's most probable next tokens, [sentences, beam, count]."""
    return scores.topk(min(count, scores.size(-1))).indices


def force_end_at_limit(scores: Tensor, proposals: Tensor, is_at_limit: Tensor, end_id: int) -> tuple[Tensor, Tensor]:
    """Return the proposals' log-probabilities and ids, [sentences, beam, count]. At the limit, only end_id remains."""
    proposals = proposals.masked_fill(is_at_limit[:, None, None], end_id)
    proposal_scores = scores.gather(-1, proposals)
    proposal_scores[..., 1:].masked_fill_(is_at_limit[:, None, None], -torch.inf)
    return proposal_scores, proposals


def select_beam(
    totals: Tensor, is_finished: Tensor, next_scores: Tensor, next_tokens: Tensor, beam_size: int, pad_id: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the new beam's totals, parents and tokens. The token is pad_id after end_id, and in an unfilled slot."""
    # A finished hypothesis has one continuation, with log-probability 0, which outranks all unfinished ones.
    next_scores = next_scores.masked_fill(is_finished[..., None], -torch.inf)
    next_scores[..., 0].masked_fill_(is_finished, 0)
    candidates = (totals[..., None] + next_scores).flatten(1)  # [sentences, beam * count]
    count = next_scores.size(-1)  # proposals per hypothesis
    is_parent_finished = is_finished.repeat_interleave(count, 1)
    priorities = candidates.masked_fill(is_parent_finished & candidates.isfinite(), torch.inf)
    indices = priorities.topk(min(beam_size, candidates.size(1))).indices
    totals = candidates.gather(1, indices)
    is_padding = is_parent_finished.gather(1, indices) | ~totals.isfinite()
    tokens = next_tokens.flatten(1).gather(1, indices).masked_fill(is_padding, pad_id)
    return totals, indices // count, tokens


def rank_hypotheses(
    tokens: list[list[int]], totals: list[float], end_id: int, length_penalty: float
) -> list[Hypothesis]:
    """Return one sentence's finished hypotheses, best first. Each row of `tokens` starts with the first input."""
    hypotheses = []
    for (_, *ids), total in zip(tokens, totals, strict=True):
        if end_id in ids and total > -torch.inf:
            hypotheses.append(Hypothesis.create(ids[: ids.index(end_id)], total, length_penalty))
    return sort_hypotheses(hypotheses)


class Sampler:
    """Draws from one random stream per sentence, so that its samples do not depend on the batch or the device."""

    def __init__(self, queries: Sequence[Query], options: SearchOptions, device: torch.device) -> None:
        self.options = options
        shape = max(query.length_limit for query in queries), options.width
        streams = [
            np.random.default_rng([options.seed, *query.position]).random(shape, np.float32) for query in queries
        ]
        self.quantiles = 1 - torch.from_numpy(np.stack(streams)).to(device)  # [sentences, length, samples], in (0, 1]

    def draw_tokens(self, scores: Tensor, sentences: Tensor, length: int) -> Tensor:
        """Return a token for each hypothesis, or at the first step all samples' tokens for the one empty hypothesis."""
        options = self.options
        vocabulary_size = scores.size(-1)
        if options.method == "mbr":
            scores, tokens = scores.topk(min(int(1 / MBR_MIN_PROBABILITY), vocabulary_size))
            scores[..., 1:].masked_fill_(scores[..., 1:] < math.log(MBR_MIN_PROBABILITY), -torch.inf)
        elif options.top_k or options.top_p < 1:
            scores, tokens = scores.topk(min(options.top_k or vocabulary_size, vocabulary_size))
        else:
            tokens = torch.arange(vocabulary_size, device=scores.device).expand_as(scores)
        probabilities = (scores / options.temperature).softmax(-1)
        if options.top_p < 1:
            is_in_nucleus = probabilities.cumsum(-1) - probabilities < options.top_p
            probabilities *= is_in_nucleus
        cumulative = probabilities.cumsum(-1)
        quantiles = self.quantiles[sentences, length - 1].view(*scores.shape[:2], -1)
        indices = torch.searchsorted(cumulative, quantiles * cumulative[..., -1:])
        return tokens.gather(-1, indices.clamp(max=scores.size(-1) - 1))


@torch.inference_mode()
def score_targets(decoder: Decoder[Any], source: Tensor, targets: Tensor) -> Tensor:
    """Return the log-probabilities, [sentences, outputs], of padded targets, [sentences, outputs, length]."""
    first_inputs = source.new_full((len(source), 1), decoder.special_tokens.decoder_prefix[-1])
    logits, state = decoder.step(decoder.start(source), first_inputs)
    totals = logits[:, 0].log_softmax(-1, dtype=torch.float32).gather(-1, targets[..., 0])
    state = decoder.reorder(state, torch.arange(len(source), device=source.device), torch.zeros_like(targets[..., 0]))
    for previous, tokens in itertools.pairwise(targets.unbind(-1)):
        logits, state = decoder.step(state, previous)
        scores = logits.log_softmax(-1, dtype=torch.float32).gather(-1, tokens[..., None])[..., 0]
        totals += scores.masked_fill(tokens == decoder.special_tokens.pad_id, 0)
    return totals


def list_text_ids(decoder: Decoder[Any]) -> list[int]:
    """Return the ids that an output may have before end_id."""
    excluded_ids = {*decoder.special_tokens.suppressed_ids, decoder.special_tokens.end_id}
    return [token_id for token_id in range(decoder.vocabulary_size) if token_id not in excluded_ids]


def validate_exhaustive_size(decoder: Decoder[Any], queries: Sequence[Query]) -> None:
    """Raise if any query has more than MAX_EXHAUSTIVE_OUTPUTS possible outputs."""
    token_count = len(list_text_ids(decoder))
    max_length = max((query.length_limit - 1 for query in queries), default=0)
    output_count = 0
    for length in range(1, max_length + 1):
        output_count += token_count**length
        if output_count > MAX_EXHAUSTIVE_OUTPUTS:
            advice = f"Set max_length to {length - 1}, or use beam search." if length > 1 else "Use beam search."
            raise DragomanError(
                f"Exhaustive search would score over {token_count:,}^{max_length:,} outputs: every sequence of up to "
                f"{max_length:,} of {token_count:,} tokens. Its limit is {MAX_EXHAUSTIVE_OUTPUTS:,}. {advice}"
            )


def run_exhaustive_search(
    decoder: Decoder[Any], source: Tensor, query: Query, options: SearchOptions
) -> list[Hypothesis]:
    """Return the n_best of all possible outputs for one source, [1, length]."""
    end_id = decoder.special_tokens.end_id
    best_hypotheses: list[Hypothesis] = []
    for length in range(query.min_length, query.length_limit):
        outputs = itertools.product(list_text_ids(decoder), repeat=length)
        while batch := [[*ids, end_id] for ids in itertools.islice(outputs, EXHAUSTIVE_BATCH_SIZE)]:
            totals = score_targets(decoder, source, source.new_tensor([batch]))[0].tolist()
            for ids, total in zip(batch, totals, strict=True):
                best_hypotheses.append(Hypothesis.create(ids[:-1], total, options.length_penalty))
            best_hypotheses = sort_hypotheses(best_hypotheses)[: options.n_best]
    return best_hypotheses
