"""Pairs opening tags with closing tags."""

from collections import Counter
from collections.abc import Hashable, Iterable


def match_tags(tags: Iterable[tuple[int, Hashable, bool]]) -> dict[int, int]:
    """Map the index of each opening tag to that of its closing tag, for the pairs that are well nested.

    A tag is its index, its name and whether it opens.
    """
    pairs = {}
    stack: list[tuple[int, Hashable]] = []
    open_counts: Counter[Hashable] = Counter()
    for index, name, is_opening in tags:
        if is_opening:
            stack.append((index, name))
            open_counts[name] += 1
        while not is_opening and open_counts[name]:  # skips the elements that have no closing tag, such as <img>
            opening_index, opening_name = stack.pop()
            open_counts[opening_name] -= 1
            if opening_name == name:
                pairs[opening_index] = index
                break
    return pairs
