"""Learns a `Lexicon` from a sample of the training pairs."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

from dragoman.text.casing import CASED_WORD
from dragoman.text.checks import SIGN
from dragoman.text.lexicon import Lexicon, fold_case
from dragoman.text.numbers import list_numbers
from dragoman.text.protection import LITERAL_PREFILTER
from dragoman.text.scripts import count_scripts
from dragoman.text.segmentation import WORD
from dragoman.text.sentences import QUOTATION

MIN_WORD_COUNT = 2  # a model learns little about a word that occurs once
MAX_WORDS = 200_000
MIN_SPELLING_FRACTION = 0.02  # of a word's occurrences
MAX_NAME_COUNT = 20  # a model learns to copy a name that is more frequent
MIN_CAPITALISED_FRACTION = 0.9
STATISTICS_SAMPLE_PAIRS = 10_000
# A larger number may be several words, of which one alone would be another value.
SPELLED_NUMBERS = {str(number) for number in range(13)}
MIN_LITERAL_COUNT = 5
MIN_SPELLED_RATIO = 0.25  # of the targets that lack the literal to those that copy it
MIN_LITERAL_FRACTION = 0.6  # of the targets that lack the literal, which have the word
MIN_LOG_LIKELIHOOD_RATIO = 12  # against the word's frequency in all targets


def train_lexicon(sources: list[str], targets: list[str], copies_names: bool) -> Lexicon:
    """Return the lexicon of normalised pairs. copies_names says whether the model learns to copy placeholders."""
    stride = 1 + len(sources) // STATISTICS_SAMPLE_PAIRS
    initials = [source[0] for source in sources[::stride] if source[:1].lower() != source[:1].upper()]
    target_sample = targets[::stride]
    scripts = count_scripts("".join(target_sample)).most_common(1)
    marks = Counter(match[0][0] + match[0][-1] for target in target_sample for match in QUOTATION.finditer(target))
    return Lexicon(
        words=list_usual_spellings(sources, targets),
        capitalises_sentences=sum(map(str.isupper, initials)) > MIN_CAPITALISED_FRACTION * len(initials),
        name_script=scripts[0][0] if scripts and copies_names else None,
        literal_words=find_literal_words(sources, targets, target_sample),
        quotation_marks=max(marks, key=marks.__getitem__, default=""),
    )


def merge_lexicons(start: Lexicon, new: Lexicon) -> Lexicon:
    """Return the lexicon of a model that had `start`, and is fine-tuned on a corpus that has `new`."""
    return replace(
        new,
        words=list(dict.fromkeys([*new.words, *start.words]))[:MAX_WORDS],
        name_script=start.name_script,
        literal_words=start.literal_words | new.literal_words,
        quotation_marks=new.quotation_marks or start.quotation_marks,
    )


def list_usual_spellings(sources: list[str], targets: list[str]) -> list[str]:
    """Return the source's words, without rare spellings and without the rare names that the targets copy."""
    inner_counts: Counter[str] = Counter()
    initial_counts: Counter[str] = Counter()  # a capital at the start of a sentence says nothing about a word
    copied_counts: Counter[str] = Counter()
    for source, target in zip(sources, targets, strict=True):
        words = CASED_WORD.findall(source)
        initial_counts.update(words[:1])
        inner_counts.update(words[1:])
        copied_counts.update([word for word in words if word in target and not word.islower()])
    totals: Counter[str] = Counter()
    inner_totals: Counter[str] = Counter()
    for word, count in (inner_counts + initial_counts).items():
        totals[fold_case(word)] += count
        inner_totals[fold_case(word)] += inner_counts[word]

    def is_usual(word: str) -> bool:
        key = fold_case(word)
        is_rare_name = totals[key] < MAX_NAME_COUNT and 2 * copied_counts[word] > totals[key]
        is_usual_spelling = inner_counts[word] >= MIN_SPELLING_FRACTION * inner_totals[key]
        return totals[key] >= MIN_WORD_COUNT and is_usual_spelling and not is_rare_name

    words = dict.fromkeys(word for word, _ in [*inner_counts.most_common(), *initial_counts.most_common()])
    return list(filter(is_usual, words))[:MAX_WORDS]


def find_literal_words(sources: list[str], targets: list[str], target_sample: list[str]) -> dict[str, str]:
    """Return the word that the targets write for a small number or a sign, where they do not copy it."""
    word_sets = defaultdict(list)
    copied_counts: Counter[str] = Counter()
    for source, target in zip(sources, targets, strict=True):
        if LITERAL_PREFILTER.search(source):
            for literal in [*sorted(SPELLED_NUMBERS.intersection(list_numbers(source))), *SIGN.findall(source)]:
                if literal in target:
                    copied_counts[literal] += 1
                else:
                    word_sets[literal].append(set(WORD.findall(fold_case(target))))
    sample_counts = Counter(word for target in target_sample for word in set(WORD.findall(fold_case(target))))
    candidates = []
    for literal, sets in word_sets.items():
        if len(sets) < MIN_SPELLED_RATIO * copied_counts[literal]:
            continue
        for word, count in Counter(word for words in sets for word in words).items():
            fraction = count / len(sets)
            lift = fraction * len(target_sample) / (1 + sample_counts[word])
            evidence = count * math.log(lift)
            if count >= MIN_LITERAL_COUNT and fraction >= MIN_LITERAL_FRACTION and evidence >= MIN_LOG_LIKELIHOOD_RATIO:
                candidates.append((evidence, literal, word))
    literal_words: dict[str, str] = {}
    for _, literal, word in sorted(candidates, reverse=True):
        if word not in literal_words.values():
            literal_words.setdefault(literal, word)
    return literal_words
