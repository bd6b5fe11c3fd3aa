"""Reads and writes the cleaned corpus as Parquet. Later stages depend on this module, and not on the cleaning code."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dragoman.console import Progress

ROWS_PER_READ = 20_000
ROWS_PER_GROUP = 50_000

TEXT = pa.large_string()
PAIR_SCHEMA = pa.schema({"source": TEXT, "target": TEXT})
DROPPED_SCHEMA = pa.schema({"file": TEXT, "line": pa.int64(), "reason": TEXT, "source": TEXT, "target": TEXT})


def count_pairs(path: Path) -> int:
    return int(pq.read_metadata(path).num_rows)


def read_pairs(path: Path) -> tuple[list[str], list[str]]:
    """Return all sources and all targets."""
    table = pq.ParquetFile(path).read()
    return table["source"].to_pylist(), table["target"].to_pylist()


def read_sides(path: Path, label: str, sides: Sequence[str] = ("source", "target")) -> Iterator[list[list[str]]]:
    """Yield the sides' sentences in chunks, and report progress under the label."""
    with pq.ParquetFile(path, pre_buffer=False) as file, Progress(label) as progress:
        for batch_index, batch in enumerate(file.iter_batches(ROWS_PER_READ, columns=list(sides))):
            progress.update(batch_index * ROWS_PER_READ / file.metadata.num_rows)
            yield [batch[side].to_pylist() for side in sides]


def read_side(path: Path, side: str, label: str) -> Iterator[list[str]]:
    """Yield one side's sentences in chunks."""
    return (sentences for (sentences,) in read_sides(path, label, [side]))


def sample_side(path: Path, side: str, max_count: int) -> list[str]:
    """Return up to about max_count sentences, evenly spaced over the table."""
    stride = math.ceil(count_pairs(path) / max_count)
    with pq.ParquetFile(path, pre_buffer=False) as file:
        batches = file.iter_batches(ROWS_PER_READ, columns=[side])
        return [sentence for batch in batches for sentence in batch[side][::stride].to_pylist()]


def read_dropped_examples(path: Path, max_count: int) -> dict[str, list[dict[str, Any]]]:
    """Return the first max_count dropped pairs for each reason."""
    examples: dict[str, list[dict[str, Any]]] = {}
    with pq.ParquetFile(path, pre_buffer=False) as file:
        for batch in file.iter_batches(ROWS_PER_READ):
            for row in batch.to_pandas().groupby("reason").head(max_count).to_dict("records"):
                reason_examples = examples.setdefault(row["reason"], [])
                if len(reason_examples) < max_count:
                    reason_examples.append(row)
    return examples


class TableWriter:
    """Writes row groups of a fixed size, so that equal rows give identical bytes and DVC reruns no later stage."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.writer = pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False)
        self.pending_rows = schema.empty_table()
        self.executor = ThreadPoolExecutor(1)  # compresses one row group while the next is assembled
        self.last_write: Future[None] = self.executor.submit(lambda: None)

    def add_rows(self, frame: pd.DataFrame) -> None:
        schema = self.pending_rows.schema
        new_rows = pa.table({name: frame[name] for name in schema.names}, schema)
        self.pending_rows = pa.concat_tables([self.pending_rows, new_rows])
        while len(self.pending_rows) >= ROWS_PER_GROUP:
            self.write_row_group()

    def write_row_group(self) -> None:
        row_group = self.pending_rows[:ROWS_PER_GROUP].combine_chunks()
        self.pending_rows = self.pending_rows[ROWS_PER_GROUP:]
        self.last_write.result()
        self.last_write = self.executor.submit(self.writer.write_table, row_group)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.writer, self.executor:
            self.write_row_group()
            self.last_write.result()
