"""Aligns the words of sentence pairs, by how often they occur in the same pairs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from scipy.sparse import csr_array

from dragoman.text.cooccurrence import build_incidence_matrix, find_word_links
from dragoman.text.segmentation import WORD

MIN_DICE = 0.25
MIN_COOCCURRENCE_COUNT = 3
STOP_WORD_COUNT = 12  # the most frequent words, such as articles, whose positions no placeholder would have
SAMPLE_WORDS = 400_000  # counting co-occurrences costs the product of a pair's two lengths
CHARACTERS_PER_WORD = 6


class Link(NamedTuple):
    """The character offsets of a phrase in the source, and of its translation in the target."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int


class WordAligner:
    """Links two words if one has its highest Dice coefficient with the other, or if they are spelled the same."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        cumulative_word_counts = np.cumsum([len(source) / CHARACTERS_PER_WORD for source, _ in pairs])
        sources, targets = zip(*pairs[: 1 + int(cumulative_word_counts.searchsorted(SAMPLE_WORDS))], strict=True)
        source_words, source_incidence = index_words(sources)
        target_words, target_incidence = index_words(targets)
        # A very small vocabulary has fewer stop words, since hardly any other words would remain.
        stop_word_count = min(STOP_WORD_COUNT, len(source_words) // 10)
        self.stop_words = set(source_words[:stop_word_count])
        links = zip(*find_word_links(source_incidence, target_incidence, MIN_DICE, MIN_COOCCURRENCE_COUNT), strict=True)
        # In ascending order, so that a word's best link overwrites its others.
        word_pairs = [(source_words[source_id], target_words[target_id]) for source_id, target_id in links]
        self.linked_words = set(word_pairs)
        self.best_targets = dict(word_pairs)
        self.best_sources = {target: source for source, target in word_pairs}

    def align(self, source: str, target: str) -> list[Link]:
        """Return the links between contiguous phrases that have no other link, in the source's order."""
        source_matches, target_matches = list(WORD.finditer(source)), list(WORD.finditer(target))
        source_indices, target_indices = index_unique_words(source_matches), index_unique_words(target_matches)
        edges = set()
        for word, index in source_indices.items():
            translation = self.best_targets.get(word, word if len(word) > 3 or word.isdigit() else None)
            if translation in target_indices:
                edges.add((index, target_indices[translation]))
        for word, index in target_indices.items():
            if (original := self.best_sources.get(word)) in source_indices:
                edges.add((source_indices[original], index))
        # In a script without spaces, a word is several characters, of which some have a stronger link elsewhere.
        for source_index, target_index in sorted(edges):
            neighbours = [(source_index + step, target_index) for step in list_steps(source_matches, source_index)]
            neighbours += [(source_index, target_index + step) for step in list_steps(target_matches, target_index)]
            edges.update(
                edge
                for edge in neighbours
                if (source_matches[edge[0]][0], target_matches[edge[1]][0]) in self.linked_words
            )

        targets_by_source, sources_by_target = defaultdict(set), defaultdict(set)
        for source_index, target_index in edges:
            targets_by_source[source_index].add(target_index)
            sources_by_target[target_index].add(source_index)
        links = set()
        for targets in targets_by_source.values():
            sources = set.union(*(sources_by_target[index] for index in targets))
            is_closed = all(targets_by_source[index] == targets for index in sources)
            has_content = any(source_matches[index][0] not in self.stop_words for index in sources)
            if (
                is_closed
                and has_content
                and all(max(indices) - min(indices) < len(indices) for indices in (sources, targets))
            ):
                source_offsets = source_matches[min(sources)].start(), source_matches[max(sources)].end()
                links.add(
                    Link(*source_offsets, target_matches[min(targets)].start(), target_matches[max(targets)].end())
                )
        return sorted(links)


def list_steps(matches: Sequence[regex.Match[str]], index: int) -> list[int]:
    """Return -1 and 1 for those neighbours of a word that no space or punctuation separates from it."""
    before = index > 0 and matches[index - 1].end() == matches[index].start()
    after = index + 1 < len(matches) and matches[index].end() == matches[index + 1].start()
    return [-1] * before + [1] * after


def index_unique_words(matches: Sequence[regex.Match[str]]) -> dict[str, int]:
    """Map each word that occurs once to its index."""
    counts = Counter(match[0] for match in matches)
    return {match[0]: index for index, match in enumerate(matches) if counts[match[0]] == 1}


def index_words(sentences: Sequence[str]) -> tuple[list[str], csr_array]:
    """Return the words, most frequent first, and their incidence matrix, [sentences, words]."""
    sentence_words = [dict.fromkeys(WORD.findall(sentence)) for sentence in sentences]
    occurrences = [word for words in sentence_words for word in words]
    vocabulary = [word for word, _ in Counter(occurrences).most_common()]
    word_ids = {word: word_id for word_id, word in enumerate(vocabulary)}
    ids = np.array([word_ids[word] for word in occurrences], np.int32)
    return vocabulary, build_incidence_matrix(list(map(len, sentence_words)), ids, len(vocabulary))
