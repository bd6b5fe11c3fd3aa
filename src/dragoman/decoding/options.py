"""The interface of a search engine: its options, its queries and its hypotheses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

EXTRA_LENGTH = 10  # lets a very short source have a longer translation

ProgressCallback = Callable[[float], None]  # takes the completed fraction


def ignore_progress(_: float) -> None:
    pass


@dataclass(frozen=True)
class SearchOptions:
    """The `decode` params. Each default here disables its option."""

    beam_size: int
    length_penalty: float
    max_length_ratio: float
    method: str = "beam"
    engine: str = "auto"
    n_best: int = 1
    max_length: int | None = None
    min_length_ratio: float = 0.0
    stop_after: int | None = None
    samples: int = 1
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 0

    @property
    def width(self) -> int:
        """The number of hypotheses that the search holds for each sentence."""
        if self.method == "greedy":
            return 1
        return max(self.n_best, {"beam": self.beam_size, "mbr": self.samples}.get(self.method, 1))

    @property
    def is_sampled(self) -> bool:
        return self.method in ("sample", "mbr")

    def __str__(self) -> str:
        if self.method == "mbr":
            return f"mbr {self.width}"
        if self.method != "beam":
            return self.method
        return f"beam {self.width}" if self.width > 1 else "greedy"

    def get_length_limit(self, expected_length: float) -> int:
        """Return the maximum number of output tokens, including the end token."""
        limit = int(expected_length * self.max_length_ratio) + EXTRA_LENGTH
        return min(limit, self.max_length + 1) if self.max_length else limit


class Query(NamedTuple):
    """One source sentence to search a translation for."""

    ids: list[int]
    length_limit: int  # of the output, including the end token
    position: tuple[int, int] = (0, 0)  # the line's index and the sentence's index in it, which seed sampling
    min_length: int = 1  # of the output, without the end token; at most length_limit - 1


class Hypothesis(NamedTuple):
    """One finished output for a query."""

    ids: list[int]  # without the end token
    log_probability: float
    score: float  # normalised for length

    @classmethod
    def create(cls, ids: list[int], log_probability: float, length_penalty: float) -> Self:
        """Return a hypothesis whose score is normalised by its length, including the end token."""
        return cls(ids, log_probability, log_probability / (len(ids) + 1) ** length_penalty)


def sort_hypotheses(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)


class Engine(Protocol):
    """A backend that runs searches: CTranslate2 or PyTorch."""

    def search(
        self, queries: Sequence[Query], options: SearchOptions, on_progress: ProgressCallback
    ) -> list[list[Hypothesis]]:
        """Return each query's hypotheses, best first."""
