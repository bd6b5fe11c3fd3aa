"""The `vocabulary` section: the tokenizer's type and size, and placeholder augmentation."""

from typing import Literal

from pydantic import Field

from dragoman.params.base import Auto, Count, Fraction, Section


class VocabularyParams(Section):
    """The keys of `vocabulary` in params.yaml."""

    section = "vocabulary"

    kind: Literal["subword", "word", "char"] = Field("subword", description="subword, word or char")
    joint: bool | Auto = Field("auto", description="one vocabulary for both languages; auto, if they share a script")
    size: Count | Auto = Field("auto", description="the maximum number of tokens in a vocabulary")
    min_count: Count | Auto = Field("auto", description="word and char: less frequent tokens become <unk>")
    drills: Fraction = Field(0.06, description="augmentation: extra pairs, as a fraction, for placeholders and tags")
