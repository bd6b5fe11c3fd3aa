"""Translates lines of text with any engine, for both validation and `Translator`: encodes, searches and joins."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dragoman.decoding.mbr import rank_samples
from dragoman.decoding.options import Engine, Hypothesis, ProgressCallback, Query, SearchOptions, ignore_progress
from dragoman.errors import DragomanError
from dragoman.text import checks
from dragoman.text.codec import Codec, DecodedSentence, EncodedSentence
from dragoman.text.glossary import Glossary
from dragoman.text.placeholders import Segment

WIDE_BEAM_SIZE = 16

Position = tuple[int, int]  # the index of a line, and that of a sentence in it


class Translation(NamedTuple):
    """One translation of a line, with its scores."""

    text: str
    log_probability: float
    score: float  # the log-probability, normalised for length
    cut_off: bool = False  # whether the length limit truncated it
    flags: tuple[str, ...] = ()  # the names of the checks that it fails
    reused: bool = False  # whether it is from a translation memory

    @property
    def probability(self) -> float:
        return math.exp(self.log_probability)


class Candidate(NamedTuple):
    """A hypothesis for one sentence, and its text."""

    hypothesis: Hypothesis
    decoded: DecodedSentence

    @property
    def faults(self) -> tuple[int, int]:
        """The numbers of lost literals and of repairs, as a sort key."""
        return len(self.decoded.lost_literals), self.decoded.repair_count


class SearchResult(NamedTuple):
    """The candidates for one sentence of a line, best first."""

    source: EncodedSentence
    length_limit: int
    candidates: list[Candidate]


SearchedLine = list[str | SearchResult]  # a string is copied to the output


def search_lines(
    codec: Codec,
    engine: Engine,
    lines: Sequence[str | Segment],
    options: SearchOptions,
    on_progress: ProgressCallback = ignore_progress,
    first_line: int = 0,
    glossary: Glossary | None = None,
) -> list[SearchedLine]:
    """Return the parts of each line. first_line is the index of lines[0], which seeds sampling."""
    segments = [Segment(line) if isinstance(line, str) else line for line in lines]
    encoded_lines = codec.encode_segments(segments, glossary)
    pending: dict[Position, EncodedSentence] = {}
    for line_index, parts in enumerate(encoded_lines, first_line):
        sentences = (part for part in parts if not isinstance(part, str))
        pending |= {(line_index, index): sentence for index, sentence in enumerate(sentences)}

    results: dict[Position, SearchResult] = {}
    # A sentence whose output lost a number, a sign or a term is searched again, with that kind masked.
    while pending:
        new_results = search_sentences(codec, engine, pending, options, on_progress)
        results |= new_results
        pending, on_progress = {}, ignore_progress
        for position, (source, _, candidates) in new_results.items():
            if kinds := [kind for candidate in candidates for kind in candidate.decoded.lost_literals]:
                pending[position] = codec.protect(source, kinds)
    results |= widen_search(codec, engine, results, options)
    ordered_results = iter(results.values())
    return [[part if isinstance(part, str) else next(ordered_results) for part in parts] for parts in encoded_lines]


def widen_search(
    codec: Codec, engine: Engine, results: dict[Position, SearchResult], options: SearchOptions
) -> dict[Position, SearchResult]:
    """Repeat a beam search with a wider beam wherever code had to insert a span, and return the improvements."""
    beam_size = min(WIDE_BEAM_SIZE, len(codec.tokenizers.target.ids) // 2)  # the latter is CTranslate2's limit
    if options.method != "beam" or not 1 < options.width < beam_size:
        return {}
    repaired = {
        position: source
        for position, (source, _, candidates) in results.items()
        # Plain text has names too, and must not become slower.
        if any(candidates[0].faults) and any(span.kind != "name" for span in source.masked.spans)
    }
    if not repaired:
        return {}
    wide_results = search_sentences(codec, engine, repaired, replace(options, beam_size=beam_size), ignore_progress)
    return {
        position: result
        for position, result in wide_results.items()
        if result.candidates[0].faults < results[position].candidates[0].faults
    }


def search_sentences(
    codec: Codec,
    engine: Engine,
    sentences: dict[Position, EncodedSentence],
    options: SearchOptions,
    on_progress: ProgressCallback,
) -> dict[Position, SearchResult]:
    queries = [build_query(codec, sentence, position, options) for position, sentence in sentences.items()]
    beams = engine.search(queries, options, on_progress)
    if not all(beams):
        raise DragomanError("The model's scores are NaN or infinite. Train it again with a lower train.learning_rate.")
    return {
        query.position: SearchResult(sentence, query.length_limit, select_candidates(codec, sentence, beam, options))
        for sentence, query, beam in zip(sentences.values(), queries, beams, strict=True)
    }


def build_query(codec: Codec, sentence: EncodedSentence, position: Position, options: SearchOptions) -> Query:
    length_limit = options.get_length_limit(len(sentence.ids) * max(1, codec.length_ratio))
    length_limit = min(length_limit, codec.tokenizers.target.max_length or length_limit)
    min_length = int(options.min_length_ratio * codec.estimate_target_length(sentence.ids[:-1]))
    return Query(sentence.ids, length_limit, position, max(1, min(min_length, length_limit - 1)))


def select_candidates(
    codec: Codec, sentence: EncodedSentence, beam: list[Hypothesis], options: SearchOptions
) -> list[Candidate]:
    """Return the hypotheses that lose no literal and need the fewest repairs, or all of them if they are samples."""
    if options.method == "mbr":
        texts = [codec.tokenizers.target.decode(hypothesis.ids) for hypothesis in beam]
        expected_length = codec.estimate_target_length(sentence.ids)
        length_ratios = [(len(hypothesis.ids) + 1) / expected_length for hypothesis in beam]
        beam = [beam[index] for index in rank_samples(texts, length_ratios)]
    candidates = []
    for hypothesis in beam:
        candidates.append(Candidate(hypothesis, codec.decode(hypothesis.ids, sentence)))
        if options.n_best == 1 and not any(candidates[-1].faults):
            return candidates[-1:]
    if options.method == "sample":
        return candidates
    fewest = min(candidate.faults for candidate in candidates)
    return [candidate for candidate in candidates if candidate.faults == fewest]


def join_sentences(codec: Codec, parts: SearchedLine, options: SearchOptions) -> list[Translation]:
    """Return a line's n-best list, by joining its sentences' candidates of equal rank. Only samples may repeat."""
    results = [part for part in parts if not isinstance(part, str)]
    translations: dict[object, Translation] = {}
    for rank in range(max((len(result.candidates) for result in results), default=options.n_best)):
        # A sentence with fewer candidates than the others keeps its last.
        candidates = [result.candidates[min(rank, len(result.candidates) - 1)] for result in results]
        texts = (candidate.decoded.text for candidate in candidates)
        flags: list[str] = []
        cut_off = False
        for result, (hypothesis, decoded) in zip(results, candidates, strict=True):
            token_count = len(hypothesis.ids) + 1
            is_truncated = token_count >= result.length_limit
            cut_off |= is_truncated
            flags += decoded.flags
            if is_truncated or checks.has_wrong_length(token_count, codec.estimate_target_length(result.source.ids)):
                flags.append("length")
            if checks.has_low_confidence(hypothesis.log_probability, token_count):
                flags.append("confidence")
        translation = Translation(
            text="".join(part if isinstance(part, str) else next(texts) for part in parts).replace("\ufffd", ""),
            log_probability=sum((candidate.hypothesis.log_probability for candidate in candidates), 0.0),
            score=sum(candidate.hypothesis.score for candidate in candidates) / max(1, len(results)),
            cut_off=cut_off,
            flags=checks.sort_checks(flags),
        )
        translations.setdefault(rank if options.method == "sample" and results else translation.text, translation)
        if len(translations) == options.n_best:
            break
    return list(translations.values())


def build_json_record(source: str, translations: list[Translation]) -> dict[str, object]:
    """Return the JSON object for a line and its n-best list."""
    n_best = [
        {"text": translation.text, "probability": translation.probability} | translation._asdict()
        for translation in translations
    ]
    best = translations[0]
    return {"source": source, "translation": best.text, "flags": best.flags, "reused": best.reused, "n_best": n_best}
