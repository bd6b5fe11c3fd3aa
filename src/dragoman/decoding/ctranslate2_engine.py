"""The CTranslate2 engine: fast greedy and beam search for Transformers, on a CPU in int8."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import ctranslate2

from dragoman.decoding.options import (
    Hypothesis,
    ProgressCallback,
    Query,
    SearchOptions,
    ignore_progress,
    sort_hypotheses,
)
from dragoman.process import count_usable_cores
from dragoman.text.tokenizer_pair import TokenizerPair

HYPOTHESES_PER_BATCH = 64

Tokens = list[str]  # CTranslate2 takes and returns tokens, not ids


def has_cuda_device() -> bool:
    return bool(ctranslate2.get_cuda_device_count())


def find_unsupported_option(options: SearchOptions, tokenizers: TokenizerPair) -> str | None:
    """Return the reason why CTranslate2 cannot run this search, or None if it can."""
    if options.is_sampled:
        return f"it does not support method={options.method} with a reproducible seed"
    if options.method not in ("beam", "greedy"):
        return f"it does not support method={options.method}"
    max_width = (len(tokenizers.target.ids) + 1) // 2  # CTranslate2 ranks twice as many candidates as the beam holds
    if options.width > max_width:
        return f"the beam width {options.width} (beam_size or n_best) exceeds this vocabulary's maximum, {max_width}"
    if options.stop_after:
        return f"it does not support stop_after={options.stop_after}"
    return None


class CTranslate2Engine:
    """An `Engine` that runs the converted model in `files`, which maps file names to their contents."""

    name = "ctranslate2"

    def __init__(self, files: dict[str, bytes], tokenizers: TokenizerPair) -> None:
        self.tokenizers = tokenizers
        self.prefix = [
            tokenizers.target.tokens[token_id] for token_id in tokenizers.target.special_tokens.forced_prefix
        ]
        threads = os.environ.get("OMP_NUM_THREADS", "")
        worker_count = int(threads) if threads.isdigit() and int(threads) else count_usable_cores()
        # One thread per batch is much faster than several, because the matrices are small.
        self.translator = ctranslate2.Translator(
            "model", files=files, inter_threads=worker_count, intra_threads=1, max_queued_batches=-1
        )
        self.precision: str = self.translator.compute_type.replace("_float32", "").replace("float32", "fp32")

    def search(
        self, queries: Sequence[Query], options: SearchOptions, on_progress: ProgressCallback = ignore_progress
    ) -> list[list[Hypothesis]]:
        tokens = self.tokenizers.source.tokens
        # CTranslate2 appends the end token itself.
        sources = [[tokens[token_id] for token_id in query.ids[:-1]] for query in queries]
        results = {}
        for row, future in self.submit_batches(sources, queries, options).items():
            results[row] = future.result()
            on_progress(len(results) / len(queries))
        return self.build_hypotheses(sources, results, options.length_penalty)

    def submit_batches(self, sources: list[Tokens], queries: Sequence[Query], options: SearchOptions) -> dict[int, Any]:
        """Start translating asynchronously, and return a future for each row.

        A call takes one range of lengths, so rows are grouped by theirs. That also avoids nearly all padding.
        """
        rows_by_range = defaultdict(list)
        for row, query in enumerate(queries):
            rows_by_range[query.length_limit, query.min_length].append(row)
        futures: dict[int, Any] = {}
        for (length_limit, min_length), rows in sorted(rows_by_range.items(), reverse=True):
            batch_futures = self.translator.translate_batch(
                [sources[row] for row in rows],
                target_prefix=[self.prefix] * len(rows) if self.prefix else None,
                asynchronous=True,
                max_batch_size=max(1, HYPOTHESES_PER_BATCH // options.width),
                beam_size=options.width,
                # With a length penalty, CTranslate2 stops once enough hypotheses have finished, even if the best has
                # not. With 0 it waits for the best, and build_hypotheses applies the penalty.
                length_penalty=0,
                num_hypotheses=options.width,
                max_input_length=0,
                min_decoding_length=len(self.prefix) + min_length,
                max_decoding_length=len(self.prefix) + length_limit - 1,
                return_scores=True,
                return_end_token=True,
            )
            futures.update(zip(rows, batch_futures, strict=True))
        return futures

    def build_hypotheses(
        self, sources: list[Tokens], results: dict[int, Any], length_penalty: float
    ) -> list[list[Hypothesis]]:
        """Convert CTranslate2's result for each row to hypotheses, best first."""
        tokenizer = self.tokenizers.target
        end_token = tokenizer.tokens[tokenizer.special_tokens.end_id]
        outputs = [
            (row, tokens[len(self.prefix) :], log_probability)
            for row, result in results.items()
            for tokens, log_probability in zip(result.hypotheses, result.scores, strict=True)
        ]
        # An output that the length limit truncated lacks the end token, and its score lacks that token's probability.
        truncated_pairs = [(sources[row], tokens) for row, tokens, _ in outputs if tokens[-1] != end_token]
        rescored = iter(self.score_pairs(truncated_pairs))
        token_ids = tokenizer.ids
        hypotheses: list[list[Hypothesis]] = [[] for _ in sources]
        for row, tokens, log_probability in outputs:
            if tokens[-1] == end_token:
                tokens = tokens[:-1]
            else:
                log_probability = next(rescored)
            ids = [token_ids[token] for token in tokens]
            hypotheses[row].append(Hypothesis.create(ids, log_probability, length_penalty))
        return list(map(sort_hypotheses, hypotheses))

    def score_pairs(self, pairs: list[tuple[Tokens, Tokens]]) -> list[float]:
        """Return the log-probability of each target and its end token, given its source."""
        sources = [source for source, _ in pairs]
        targets = [self.prefix + target for _, target in pairs]
        results = self.translator.score_batch(
            sources, targets, max_batch_size=1024, batch_type="tokens", max_input_length=0
        )
        return [sum(result.log_probs[len(self.prefix) :]) for result in results]
