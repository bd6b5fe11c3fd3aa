"""Data augmentation for the input that most corpora lack: placeholders, tags, single words and fragments.

Each augmented pair is made from a corpus pair and its word alignment. A placeholder replaces a word and its
translation, or a pair of them encloses both, so the model learns to reorder placeholders as it reorders words.
"""

import itertools
import random

from dragoman.text.alignment import Link, WordAligner
from dragoman.text.codes import PLACEHOLDER, PLACEHOLDER_TOKENS
from dragoman.text.placeholders import Mask, MaskedText, Span
from dragoman.text.segmentation import FINAL_PUNCTUATION

LINK_COUNTS = (1, 1, 1, 2, 2, 3, 4)  # one is drawn for each augmented pair
# Placeholders replace a phrase, enclose it as tags do, or follow it as an emoji does.
EDIT_WEIGHTS = {"replace": 6, "enclose": 3, "follow": 1.5}
FRAGMENT_FRACTION = 0.15  # of the augmented pairs, which lose their final punctuation
WORD_PAIRS_PER_PAIR = 0.5  # single words are short, so they cost little training time
MAX_PHRASE_GAP = 12  # characters between two links that one pair of tags encloses

TextPair = tuple[str, str]


def augment_pairs(sources: list[str], targets: list[str], count: int) -> tuple[list[str], list[str]]:
    """Return the sources and the targets of up to `count` pairs with placeholders, and of some single words."""
    generator = random.Random(0)
    pairs = [pair for pair in zip(sources, targets, strict=True) if not PLACEHOLDER.search(pair[0])]
    generator.shuffle(pairs)
    if not pairs[:count]:
        return [], []
    aligner = WordAligner(pairs)
    augmented = []
    word_pairs: dict[str, str] = {}
    for source, target in pairs[:count]:
        links = aligner.align(source, target)
        for link in links:
            word_pairs.setdefault(
                source[link.source_start : link.source_end], target[link.target_start : link.target_end]
            )
        pair = insert_random_placeholders(source, target, links, generator)
        if generator.random() < FRAGMENT_FRACTION:
            pair = FINAL_PUNCTUATION.sub("", pair[0]), FINAL_PUNCTUATION.sub("", pair[1])
        augmented.append(pair)
    augmented += itertools.islice(word_pairs.items(), round(WORD_PAIRS_PER_PAIR * len(augmented)))
    return [source for source, _ in augmented], [target for _, target in augmented]


def insert_random_placeholders(source: str, target: str, links: list[Link], generator: random.Random) -> TextPair:
    """Apply a random edit to some of the links. Without a link, a placeholder starts both sides."""
    if not links:
        return f"{PLACEHOLDER_TOKENS[0]} {source}", f"{PLACEHOLDER_TOKENS[0]} {target}"
    links = merge_some_links(links, generator)
    # Each span's text is its placeholder. They are numbered in the source's order.
    tokens = itertools.cycle(PLACEHOLDER_TOKENS)
    source_masks: list[Mask] = []
    target_masks: list[Mask] = []
    for link in sorted(generator.sample(links, min(len(links), generator.choice(LINK_COUNTS)))):
        (edit,) = generator.choices(list(EDIT_WEIGHTS), list(EDIT_WEIGHTS.values()))
        first = Span(next(tokens), "code" if edit == "replace" else "tag")
        second = Span(next(tokens), "tag") if edit == "enclose" else first
        for masks, (start, end) in ((source_masks, link[:2]), (target_masks, link[2:])):
            edits = {
                "replace": [(start, end, first)],
                "enclose": [(start, start, first), (end, end, second)],
                "follow": [(end, end, first)],
            }
            masks += edits[edit]
    return apply_masks(source, source_masks), apply_masks(target, target_masks)


def merge_some_links(links: list[Link], generator: random.Random) -> list[Link]:
    """Join some links that are neighbours on both sides, so that edits also cover phrases of several words."""
    target_ranks = {link: rank for rank, link in enumerate(sorted(links, key=lambda link: link.target_start))}
    merged = [links[0]]
    for previous, link in itertools.pairwise(links):
        gap = max(link.source_start - previous.source_end, link.target_start - previous.target_end)
        if target_ranks[link] == target_ranks[previous] + 1 and gap <= MAX_PHRASE_GAP and generator.random() < 0.15:
            merged[-1] = merged[-1]._replace(source_end=link.source_end, target_end=link.target_end)
        else:
            merged.append(link)
    return merged


def apply_masks(text: str, masks: list[Mask]) -> str:
    masked = MaskedText(text).mask(sorted(masks, key=lambda mask: mask[:2]))
    return masked.render([span.text for span in masked.spans])
