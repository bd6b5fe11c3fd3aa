"""An infinite stream of token-budget batches, and the DataModule that serves it.

The seed fixes the whole stream, so each rank selects its own batches without communication, and a resumed run
continues from a position in it.

Padding each batch to its longest sentence wastes the least, and suits a CPU. A CUDA graph or a compiled network is
built for each shape, so those need few shapes: buckets of fixed lengths, or rows packed with several pairs.
"""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from dragoman.text.token_arrays import Indices, TokenArray, TokenPairs, split_by_budget
from dragoman.training.plan import TrainingPlan

# 8, 16, 24, 32, 48, 64, 96, ...: from 16 on, each is at most 1.5 times the previous one.
BUCKET_LENGTHS = np.array([8, *(factor << power for power in range(3, 24) for factor in (2, 3))])
# Attention costs more in longer rows, and the fused kernel works in tiles of 64 positions.
PACKED_LENGTHS = [64 << power for power in range(20)]
# Pairs are sorted one shard at a time, so memory use and the delay of the first batch do not grow with the corpus.
PAIRS_PER_SHARD = 200_000

Shape = tuple[int, int]  # row count and row length


class BatchLayout(NamedTuple):
    """The pairs of one batch, and their arrangement in its rows."""

    indices: Indices  # of the pairs
    rows: Indices  # the row of each pair, in ascending order
    shape: Shape | None  # None pads each side to its longest sentence

    def gather_tokens(self, side: TokenArray) -> Indices:
        """Return one side's token ids, [rows, length]."""
        if self.shape is None:
            return side.pad_sentences(self.indices)
        row_count, row_length = self.shape
        token_counts = np.bincount(self.rows, side.get_lengths(self.indices), minlength=row_count)
        tokens = np.full(self.shape, side.special_tokens.pad_id, np.int64)
        tokens[np.arange(row_length) < token_counts[:, None]] = side.concatenate_sentences(self.indices)
        return tokens


# Takes shuffled pair indices, their source and target lengths, batch_tokens and a random generator.
LayoutFunction = Callable[[Indices, Indices, Indices, int, np.random.Generator], list[BatchLayout]]


def pad_pairs(
    indices: Indices, source_lengths: Indices, target_lengths: Indices, batch_tokens: int, _: np.random.Generator
) -> list[BatchLayout]:
    """Give each pair a row, in a batch of pairs of similar length."""
    lengths = np.maximum(source_lengths, target_lengths)
    order = np.lexsort((source_lengths - target_lengths, -lengths))
    groups = split_by_budget(order, lengths, batch_tokens)
    return [BatchLayout(indices[group], np.arange(len(group)), None) for group in groups]


def bucket_pairs(
    indices: Indices, source_lengths: Indices, target_lengths: Indices, batch_tokens: int, _: np.random.Generator
) -> list[BatchLayout]:
    """Give each pair a row of one of the BUCKET_LENGTHS."""
    lengths = BUCKET_LENGTHS[BUCKET_LENGTHS.searchsorted(np.maximum(source_lengths, target_lengths))]
    groups = split_by_budget(np.argsort(-lengths, kind="stable"), lengths, batch_tokens)
    layouts = []
    for group in groups:
        shape = get_batch_shape(batch_tokens, row_length=int(lengths[group[0]]))
        layouts.append(BatchLayout(indices[group], np.arange(len(group)), shape))
    return layouts


def pack_pairs(
    indices: Indices,
    source_lengths: Indices,
    target_lengths: Indices,
    batch_tokens: int,
    generator: np.random.Generator,
) -> list[BatchLayout]:
    """Fill rows of one of the PACKED_LENGTHS with whole pairs, and batch rows of one length at random."""
    layouts = []
    for shape, rows in fill_rows(source_lengths.tolist(), target_lengths.tolist(), batch_tokens).items():
        shuffled_rows = [rows[index] for index in generator.permutation(len(rows)).tolist()]
        row_count, _ = shape
        for start in range(0, len(rows), row_count):
            batch_rows = shuffled_rows[start : start + row_count]
            pair_positions = [pair for row in batch_rows for pair in row]
            pair_rows = np.arange(len(batch_rows)).repeat([len(row) for row in batch_rows])
            layouts.append(BatchLayout(indices[pair_positions], pair_rows, shape))
    return layouts


def fill_rows(source_lengths: list[int], target_lengths: list[int], batch_tokens: int) -> dict[Shape, list[list[int]]]:
    """Return the rows of each batch shape, as lists of pair positions. A row takes the longest pair that still fits."""
    pairs_by_length = defaultdict(list)
    for pair, length in enumerate(np.maximum(source_lengths, target_lengths).tolist()):
        pairs_by_length[length].append(pair)
    lengths = sorted(pairs_by_length)
    rows_by_shape = defaultdict(list)
    free_row_count = 0
    while lengths:
        if not free_row_count:  # only between batches, so that all but the last are full
            shape = get_batch_shape(batch_tokens, PACKED_LENGTHS[bisect.bisect_left(PACKED_LENGTHS, lengths[-1])])
            free_row_count, row_length = shape
        source_space = target_space = row_length
        row = []
        while fitting_count := bisect.bisect_right(lengths, min(source_space, target_space)):
            candidates = pairs_by_length[lengths[fitting_count - 1]]
            pair = candidates.pop()
            if not candidates:
                del lengths[fitting_count - 1]
            row.append(pair)
            source_space -= source_lengths[pair]
            target_space -= target_lengths[pair]
        rows_by_shape[shape].append(row)
        free_row_count -= 1
    return rows_by_shape


def get_batch_shape(batch_tokens: int, row_length: int) -> Shape:
    return max(1, batch_tokens // row_length), row_length


class StreamPosition(NamedTuple):
    """The index of a batch in the stream."""

    shard: int  # counted through all epochs
    batch: int  # within the shard


class Batch(NamedTuple):
    """One rank's input to `training_step`."""

    source: Tensor  # [rows, length], padded
    target: Tensor
    target_token_count: int  # summed over the concurrent batches of all ranks
    seed: int  # for dropout and scheduled sampling
    next_position: StreamPosition  # where a run resumes after this batch


class TextPairs(NamedTuple):
    """Untokenised sentences and their reference translations."""

    sources: list[str]
    references: list[str]


@dataclass
class BatchStream(IterableDataset[Batch]):
    """Yields the batches of one rank, beginning at `start`. The ranks take consecutive batches in turn."""

    pairs: TokenPairs
    plan: TrainingPlan
    layout_function: LayoutFunction
    rank: int
    start: StreamPosition

    @property
    def shard_count(self) -> int:
        return math.ceil(len(self.pairs.source) / PAIRS_PER_SHARD)

    def build_shard_batches(self, shard_index: int) -> list[BatchLayout]:
        """Return a shard's batches in random order. shard_index counts through all epochs."""
        epoch, index_in_epoch = divmod(shard_index, self.shard_count)
        first_pair = np.random.default_rng([self.plan.seed, epoch]).permutation(self.shard_count)[index_in_epoch]
        generator = np.random.default_rng([self.plan.seed, epoch, 1 + index_in_epoch])
        # A shard is strided, not contiguous, because corpora are often sorted by topic or by length.
        indices = generator.permutation(np.arange(first_pair, len(self.pairs.source), self.shard_count))
        source_lengths, target_lengths = (side.get_lengths(indices) for side in self.pairs)
        layouts = self.layout_function(indices, source_lengths, target_lengths, self.plan.batch_tokens, generator)
        return [layouts[index] for index in generator.permutation(len(layouts))]

    def iterate_layouts(self) -> Iterator[tuple[StreamPosition, BatchLayout]]:
        """Yield the position and layout of every rank's batches."""
        for shard_index in itertools.count(self.start.shard):
            first_batch = self.start.batch if shard_index == self.start.shard else 0
            layouts = self.build_shard_batches(shard_index)
            for batch_index in range(first_batch, len(layouts)):
                yield StreamPosition(shard_index, batch_index), layouts[batch_index]

    def __iter__(self) -> Iterator[Batch]:
        for batches_by_rank in itertools.batched(self.iterate_layouts(), self.plan.devices):
            positions, layouts = zip(*batches_by_rank, strict=True)
            source, target = self.build_tensors(layouts[self.rank])
            yield Batch(
                source,
                target,
                target_token_count=sum(int(self.pairs.target.get_lengths(layout.indices).sum()) for layout in layouts),
                seed=int(np.random.SeedSequence([self.plan.seed, *positions[self.rank]]).generate_state(1)[0]),
                next_position=StreamPosition(positions[-1].shard, positions[-1].batch + 1),
            )

    def build_tensors(self, layout: BatchLayout) -> tuple[Tensor, Tensor]:
        """Return the source and target ids, each [rows, length]."""
        source, target = (layout.gather_tokens(side) for side in self.pairs)
        special_tokens = self.pairs.source.special_tokens
        is_empty_row = source[:, 0] == special_tokens.pad_id
        source[is_empty_row, 0] = special_tokens.end_id  # a fully masked row makes softmax return NaN
        return torch.from_numpy(source), torch.from_numpy(target)


class TranslationDataModule(lightning.LightningDataModule):
    """Serves the training stream and the validation sentences, and checkpoints the position in the stream."""

    def __init__(
        self, pairs: TokenPairs, valid: TextPairs, plan: TrainingPlan, layout_function: LayoutFunction
    ) -> None:
        super().__init__()
        self.pairs = pairs
        self.valid = valid
        self.plan = plan
        self.layout_function = layout_function
        self.position = StreamPosition(0, 0)

    def train_dataloader(self) -> DataLoader[Batch]:
        """Build batches in this process, while a GPU runs the previous step.

        A scheduler sends SIGTERM to every process of a job. That would kill a worker, and the DataLoader would then
        raise before the checkpoint is saved.
        """
        assert self.trainer
        stream = BatchStream(self.pairs, self.plan, self.layout_function, self.trainer.global_rank, self.position)
        return DataLoader(stream, batch_size=None, pin_memory=self.trainer.strategy.root_device.type == "cuda")

    def val_dataloader(self) -> DataLoader[TextPairs]:
        """Serve all sentences as one batch: the search does its own batching."""
        return DataLoader([self.valid], batch_size=None)  # type: ignore[arg-type]

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, Batch):  # not recorded in the stream, which Lightning may prefetch from
            self.position = batch.next_position
        return batch

    def state_dict(self) -> dict[str, Any]:
        return self.position._asdict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.position = StreamPosition(**state_dict)
