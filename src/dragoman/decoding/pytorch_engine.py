"""The engine that supports every architecture, search method and device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dragoman.decoding.options import EXTRA_LENGTH, Hypothesis, ProgressCallback, Query, SearchOptions, ignore_progress
from dragoman.decoding.search import run_beam_search, run_exhaustive_search, score_targets, validate_exhaustive_size
from dragoman.models.network import Decoder, Network
from dragoman.text.token_arrays import split_by_budget

BATCH_TOKENS = {"cpu": 12_000, "cuda": 60_000, "mps": 30_000}  # a sentence's tokens count once for each hypothesis

TokenIds = Sequence[list[int]]


class PyTorchEngine:
    """An `Engine` that batches queries for any `Decoder`. It also scores pairs and computes attention maps."""

    name = "pytorch"
    precision = "fp32"

    def __init__(self, decoder: Decoder[Any]) -> None:
        self.decoder = decoder

    @property
    def has_attention(self) -> bool:
        return isinstance(self.decoder, Network) and bool(self.decoder.list_source_attentions())

    def search(
        self, queries: Sequence[Query], options: SearchOptions, on_progress: ProgressCallback = ignore_progress
    ) -> list[list[Hypothesis]]:
        sources = [query.ids for query in queries]
        if options.method == "exhaustive":
            validate_exhaustive_size(self.decoder, queries)
            return [
                run_exhaustive_search(self.decoder, self.pad_rows(sources, [row]), query, options)
                for row, query in enumerate(queries)
            ]

        def search_batch(rows: list[int]) -> list[list[Hypothesis]]:
            return run_beam_search(self.decoder, self.pad_rows(sources, rows), [queries[row] for row in rows], options)

        costs = [(len(ids) + EXTRA_LENGTH) * options.width for ids in sources]
        return self.run_in_batches(search_batch, costs, on_progress)

    def score_pairs(self, sources: TokenIds, targets: TokenIds) -> list[float]:
        """Return the log-probability of each target, given its source."""

        def score_batch(rows: list[int]) -> list[float]:
            target = self.pad_rows(targets, rows)
            return score_targets(self.decoder, self.pad_rows(sources, rows), target[:, None])[:, 0].tolist()

        costs = [len(source) + len(target) for source, target in zip(sources, targets, strict=True)]
        return self.run_in_batches(score_batch, costs)

    def compute_attention_maps(self, sources: TokenIds, targets: TokenIds) -> list[NDArray[np.float32]]:
        """Return each pair's attention weights, [target length, source length]. Requires `has_attention`."""

        def compute_batch(rows: list[int]) -> list[NDArray[np.float32]]:
            assert isinstance(self.decoder, Network)
            maps = self.decoder.compute_attention_map(self.pad_rows(sources, rows), self.pad_rows(targets, rows))
            return [
                padded_map[: len(targets[row]), : len(sources[row])].copy()
                for row, padded_map in zip(rows, maps.cpu().numpy(), strict=True)
            ]

        costs = [len(source) * len(target) for source, target in zip(sources, targets, strict=True)]
        return self.run_in_batches(compute_batch, costs)

    def pad_rows(self, sentences: TokenIds, rows: list[int]) -> Tensor:
        """Return the sentences at `rows` as [rows, longest length], on the decoder's device."""
        tensors = [torch.tensor(sentences[row]) for row in rows]
        padded = pad_sequence(tensors, batch_first=True, padding_value=self.decoder.special_tokens.pad_id)
        return padded.to(self.decoder.device)

    def run_in_batches[Result](
        self,
        process_batch: Callable[[list[int]], list[Result]],
        costs: list[int],
        on_progress: ProgressCallback = ignore_progress,
    ) -> list[Result]:
        """Call process_batch on rows of similar cost, and return the results in the order of the rows."""
        row_costs = np.array(costs, np.int64)
        order = np.argsort(-row_costs, kind="stable")
        results: dict[int, Result] = {}
        completed_cost, total_cost = 0, sum(costs)
        for batch in split_by_budget(order, row_costs, BATCH_TOKENS[self.decoder.device.type]):
            rows = batch.tolist()
            results.update(zip(rows, process_batch(rows), strict=True))
            completed_cost += int(row_costs[batch].sum())
            on_progress(completed_cost / total_cost)
        return [results[row] for row in range(len(costs))]
