"""`Translator`, the public API that the command line and the decode stage also use."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dragoman.decoding.engines import EngineCache, EnsembleEngines
from dragoman.decoding.lines import SearchResult, Translation, join_sentences, search_lines
from dragoman.decoding.memory import TranslationMemory
from dragoman.decoding.options import Hypothesis, ProgressCallback, SearchOptions, ignore_progress
from dragoman.errors import DragomanError, explain_out_of_memory
from dragoman.models.hub import resolve_translator
from dragoman.models.metadata import ModelMetadata
from dragoman.params.decode import DecodeParams
from dragoman.params.languages import is_same_language
from dragoman.text.checks import find_failed_checks
from dragoman.text.glossary import Glossary
from dragoman.text.placeholders import Segment
from dragoman.text.tokenizers import SIDES
lazy from dragoman.formats.pairs import read_text_pairs

MAX_SCORED_TOKENS = 2000
LINES_PER_CHUNK = 10_000  # bounds the memory for hypotheses, and the delay after Ctrl-C

ModelLocation = str | PathLike[str]
GlossaryInput = Glossary | Mapping[str, str] | str | PathLike[str]
MemoryInput = TranslationMemory | str | PathLike[str]


class AttentionMap(NamedTuple):
    """The attention weights of one sentence's translation."""

    line: int  # a line of several sentences has a map for each
    source_tokens: list[str]
    target_tokens: list[str]
    weights: NDArray[np.float32]  # [target tokens, source tokens]; each row sums to 1


class Translator:
    """Translates with a trained model. Keyword options override the model's `decode` params."""

    def __init__(self, directory: Path, device: str | None, trust_code: bool = False) -> None:
        metadata = ModelMetadata.load(directory)
        self.name = str(directory)
        self.codec = metadata.codec
        self.defaults = DecodeParams.parse(metadata.decoding)
        self.engines: EngineCache | EnsembleEngines = EngineCache(directory, metadata, device, trust_code)

    @classmethod
    def load(
        cls,
        directory: ModelLocation | Sequence[ModelLocation],
        device: str | None = None,
        *,
        trust_code: bool = False,
        source: str | None = None,
        target: str | None = None,
    ) -> Self:
        """Load a model directory onto `cpu`, `cuda` or `mps`. The default is an NVIDIA GPU if there is one.

        A public model, hf://NAME or a transformers directory, needs the languages `source` and `target`. A custom
        architecture is Python code in the directory, which runs only with trust_code. A list loads an ensemble.
        """
        if not isinstance(directory, str | PathLike):
            return cls.combine(
                [cls.load(member, device, trust_code=trust_code, source=source, target=target) for member in directory]
            )
        path = resolve_translator(os.fspath(directory), (source, target) if source and target else None)
        translator = cls(path.absolute(), device, trust_code)
        translator.validate_direction(source, target)
        return translator

    @classmethod
    def combine(cls, members: Sequence[Self]) -> Self:
        """Return an ensemble, which averages its members' probabilities and has the first one's `decode` params."""
        if not members:
            raise DragomanError("The list of models is empty. Name at least one.")
        first, *others = members
        for other in others:
            if difference := first.codec.find_difference(other.codec):
                raise DragomanError(
                    f"{first.name} and {other.name} cannot form an ensemble, because their {difference} differ. Train "
                    "the members with the same data, clean and vocabulary params, and vary train.seed or `model`."
                )
        if not others:
            return first
        ensemble = copy.copy(first)
        ensemble.engines = EnsembleEngines([member.engines for member in members])
        ensemble.defaults = first.defaults.model_copy(update={"engine": "auto"})
        return ensemble

    def validate_direction(self, source: str | None, target: str | None) -> None:
        """Raise unless the model has these languages. None matches any."""
        languages = self.codec.text.languages
        for role, requested, actual in zip(SIDES, (source, target), languages, strict=True):
            if requested and not is_same_language(requested, actual):
                raise DragomanError(
                    f"The {role} language is {requested}, but the model translates {' to '.join(languages)}. "
                    "Use a model for that direction."
                )

    def translate(self, lines: Iterable[str | Segment], **options: Any) -> list[str]:
        """Return one translation for each line, in order. A blank line gives an empty one."""
        return [best.text for (best,) in self.n_best(lines, 1, **options)]

    def n_best(
        self,
        lines: Iterable[str | Segment],
        count: int | None = None,
        *,
        on_progress: ProgressCallback = ignore_progress,
        first_line: int = 0,
        glossary: GlossaryInput | None = None,
        memory: MemoryInput | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """Return up to `count` translations of each line, best first. The beam widens to hold them.

        Samples depend on a line's index: pass `first_line` to continue from an earlier call.
        """
        search_options = self.resolve_options(options if count is None else options | {"n_best": count})
        lines = validate_lines(lines)
        glossary = None if glossary is None else self.load_glossary(glossary)
        reused = {} if memory is None else reuse_translations(lines, self.load_memory(memory), glossary)
        lines = ["" if index in reused else line for index, line in enumerate(lines)] if reused else lines
        engine = self.engines.choose_engine(search_options)
        translations: list[list[Translation]] = []

        def report_progress(chunk_fraction: float) -> None:
            on_progress((start + chunk_fraction * len(chunk)) / len(lines))

        with explain_out_of_memory("Lower beam_size or n_best."):
            for start in range(0, len(lines), LINES_PER_CHUNK):
                chunk = lines[start : start + LINES_PER_CHUNK]
                results_by_line = search_lines(
                    self.codec, engine, chunk, search_options, report_progress, first_line + start, glossary
                )
                translations += [join_sentences(self.codec, results, search_options) for results in results_by_line]
        for index, translation in reused.items():
            translations[index] = [translation]
        return translations

    def load_glossary(self, glossary: GlossaryInput) -> Glossary:
        """Read a file of terms and their translations, or take a mapping. Pass the result to read a file only once."""
        if isinstance(glossary, Glossary):
            return glossary
        if isinstance(glossary, Mapping):
            return Glossary(glossary.items())
        if not isinstance(glossary, str | PathLike):
            raise TypeError(f"glossary is a {type(glossary).__name__}. Pass a path, or a dict of terms.")
        pairs = read_text_pairs(glossary, self.codec.text.languages)
        if not pairs:
            raise DragomanError(f"The glossary {glossary} has no term with a translation. Fill in both columns.")
        return Glossary(pairs, f"The glossary {glossary}")

    def load_memory(self, memory: MemoryInput) -> TranslationMemory:
        """Read earlier translations in any corpus format. Pass the result to read a file only once."""
        if isinstance(memory, TranslationMemory):
            return memory
        if not isinstance(memory, str | PathLike):
            raise TypeError(f"memory is a {type(memory).__name__}. Pass a path.")
        return TranslationMemory.load(memory, self.codec.text.languages)

    def score(self, sources: Iterable[str], translations: Iterable[str], **options: Any) -> list[Translation]:
        """Return each translation with its log-probability and its length-normalised score, given its source."""
        sources, translations = validate_lines(sources), validate_lines(translations)
        if len(sources) != len(translations):
            raise DragomanError(
                f"There are {len(translations):,} translations of {len(sources):,} sources. Pass one for each source."
            )
        source_ids, target_ids = self.codec.encode_pairs(sources, translations)
        max_length = max(map(len, source_ids + target_ids), default=0)
        length_limit = min(MAX_SCORED_TOKENS, self.codec.tokenizers.target.max_length or MAX_SCORED_TOKENS)
        if max_length > length_limit:
            raise DragomanError(
                f"Scoring takes at most {length_limit:,} tokens per line, not {max_length:,}. "
                "Split the text into sentences."
            )
        length_penalty = self.resolve_options(options).length_penalty
        log_probabilities = self.engines.pytorch.score_pairs(source_ids, target_ids)
        return [
            Translation(text, log_probability, Hypothesis.create(ids[:-1], log_probability, length_penalty).score)
            for text, ids, log_probability in zip(translations, target_ids, log_probabilities, strict=True)
        ]

    @property
    def has_attention(self) -> bool:
        return self.engines.pytorch.has_attention

    def attention(
        self, lines: Iterable[str | Segment], *, glossary: GlossaryInput | None = None, **options: Any
    ) -> list[AttentionMap]:
        """Translate the lines, and return the attention weights of each sentence's best translation."""
        if not self.has_attention:
            raise DragomanError(
                "This model has no attention maps. Use a single Transformer or LSTM with model.attention, "
                "or use SourceAttention in a custom architecture."
            )
        search_options = self.resolve_options(options)
        engine = self.engines.choose_engine(search_options)
        glossary = None if glossary is None else self.load_glossary(glossary)
        results_by_line = search_lines(self.codec, engine, validate_lines(lines), search_options, glossary=glossary)
        end_id = self.codec.tokenizers.target.special_tokens.end_id
        line_indices, sources, targets = [], [], []
        for line_index, results in enumerate(results_by_line):
            for result in results:
                if isinstance(result, SearchResult):
                    line_indices.append(line_index)
                    sources.append(result.source.ids)
                    targets.append([*result.candidates[0].hypothesis.ids, end_id])
        weight_matrices = self.engines.pytorch.compute_attention_maps(sources, targets)
        return [
            AttentionMap(line_index, *self.codec.get_token_labels(source, target), weights)
            for line_index, source, target, weights in zip(line_indices, sources, targets, weight_matrices, strict=True)
        ]

    def describe(self, **options: Any) -> dict[str, str]:
        """Return the search method, the engine and the precision that these options select."""
        search_options = self.resolve_options(options)
        engine = self.engines.choose_engine(search_options)
        return {"search": str(search_options), "engine": engine.name, "precision": engine.precision}

    def resolve_options(self, overrides: dict[str, Any]) -> SearchOptions:
        """Return the model's `decode` params with the validated overrides applied."""
        params = self.defaults.apply_overrides(overrides)
        values = params.model_dump(exclude={"min_length_ratio"})
        return SearchOptions(**values, min_length_ratio=params.get_min_length_ratio())


def reuse_translations(
    lines: list[str | Segment], memory: TranslationMemory, glossary: Glossary | None
) -> dict[int, Translation]:
    """Return the memory's translation of each line that it has, by the line's index."""
    reused = {}
    for index, line in enumerate(lines):
        source = line if isinstance(line, str) else line.text
        if (text := memory.find(source)) is not None:
            flags = find_failed_checks(source, text, glossary)
            reused[index] = Translation(text, 0.0, 0.0, flags=flags, reused=True)
    return reused


def validate_lines[Line: str | Segment](lines: Iterable[Line]) -> list[Line]:
    """Return the lines as a list, or raise TypeError unless each is a string or a Segment."""
    if isinstance(lines, str):
        raise TypeError("Pass a list of sentences, such as [text], not one string.")
    lines = list(lines)
    for index, line in enumerate(lines):
        if not isinstance(line, str | Segment):
            raise TypeError(f"Item {index} is {line!r}, not a string. Pass '' for a missing sentence.")
    return lines
