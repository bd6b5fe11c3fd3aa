"""The `clean` section: how text is normalised, and which training pairs are dropped."""

from pathlib import PurePath
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from dragoman.params.base import ACCEPT_SINGLE_PATH, Count, LocalPath, Section

MAX_CUSTOM_FILTERS = 100  # a pair's status is one byte


class CleanParams(Section):
    """The keys of `clean` in params.yaml."""

    section = "clean"

    lowercase: bool = Field(False, description="lower-case both sides")
    remove_punctuation: bool = Field(False, description="remove punctuation from both sides")
    remove_digits: bool = Field(False, description="remove digits from both sides")
    empty: bool = Field(True, description="drop pairs with a side that has no letter or digit")
    mojibake: bool = Field(True, description="drop text that was decoded with the wrong encoding")
    emails: bool = Field(True, description="mask e-mail addresses, and drop lines that contain little else")
    copyright: bool = Field(True, description="drop copyright notices")
    min_words: Count | None = Field(None, description="drop pairs with a side that has fewer words")
    max_words: Count | None = Field(None, description="drop pairs with a side that has more words")
    max_characters: Count | None = Field(3000, description="drop pairs with a side that has more characters")
    max_word_length: Count | None = Field(80, description="drop pairs with a word that has more letters")
    copies: bool = Field(True, description="drop pairs whose target is an untranslated copy of the source")
    script: bool = Field(True, description="drop text that is not in its language's script")
    language: bool = Field(True, description="drop sentences that are clearly in another language")
    length_outliers: bool = Field(True, description="drop pairs whose length is an outlier in this corpus")
    max_length_ratio: Annotated[float, Field(gt=1)] | None = Field(
        2.5, description="drop pairs whose length ratio is this many times off the corpus's typical one"
    )
    overlap: bool = Field(True, description="drop pairs that share a sentence with a supplied valid or test set")
    duplicates: bool = Field(True, description="keep only the first of identical pairs")
    misaligned: bool = Field(True, description="drop pairs whose sides do not translate each other, if there are many")
    filters: Annotated[list[LocalPath], ACCEPT_SINGLE_PATH, Field(max_length=MAX_CUSTOM_FILTERS)] = Field(
        [], description="custom filters, as [shouting.py]: see docs/extending.md"
    )

    @field_validator("filters")
    @classmethod
    def validate_filters(cls, paths: list[str]) -> list[str]:
        """Require .py files with unique stems, since a file's stem names its filter in the reports."""
        used_names = {"bad_row", *cls.model_fields}
        for path in map(PurePath, paths):
            if path.suffix != ".py":
                raise ValueError(f"{str(path)!r} is not allowed. Use the path of a .py file")
            if path.stem in used_names:
                raise ValueError(f"another filter or param is already named {path.stem}. Rename {path}")
            used_names.add(path.stem)
        return paths

    @model_validator(mode="after")
    def validate_word_limits(self) -> Self:
        if self.min_words and self.max_words and self.min_words > self.max_words:
            raise ValueError(f"min_words, {self.min_words}, exceeds max_words, {self.max_words}. Swap them")
        return self
