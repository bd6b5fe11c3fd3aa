"""The normaliser that cleaning applies to the corpus and translating to its input, and the settings that store it."""

import functools
import html
import html.entities
import re
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any, Self

import regex

from dragoman.params.languages import get_base_language
from dragoman.text.addresses import ADDRESS_PREFILTER, mask_addresses

# Only entities with their semicolon: `html.unescape` alone would turn "?a=1&copy=2" into "?a=1©=2".
ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)")
MAX_ENTITY_NESTING = 20
# ANSI colour codes, control codes, the soft hyphen, the zero-width space, direction marks and the byte order mark.
# The zero-width joiner and non-joiner are kept: they are part of spelling in Hindi and Persian.
INVISIBLE = re.compile(
    r"\x1b\[[0-9;]{0,30}m|"
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ud800-\udfff]"
)
ZERO_WIDTH_SPACE = "\u200b"  # separates words in some corpora of Lao, Khmer and Burmese
NO_BREAK_SPACES = "\xa0\u202f"  # French writes them before some punctuation
# Noncharacters, which normalise_text keeps.
SPACE_SUBSTITUTES = dict(zip(ZERO_WIDTH_SPACE + NO_BREAK_SPACES, "\ufdef\ufdee\ufded", strict=True))
SUBSTITUTED_SPACES = str.maketrans({substitute: space for space, substitute in SPACE_SUBSTITUTES.items()})
INNER_NO_BREAK_SPACE = re.compile(rf"(?<=\S)[{NO_BREAK_SPACES}](?=\S)")
DOTLESS_I_LANGUAGES = ("tr", "az", "crh", "gag")
TURKIC_LOWER_CASE = str.maketrans("Iİ", "ıi")
APOSTROPHE_IN_WORD = regex.compile(r"(?<=\p{L})['’](?=\p{L})")
PUNCTUATION = regex.compile(r"\p{P}")
DIGIT = regex.compile(r"\p{Nd}")


def decode_entity(match: re.Match[str]) -> str:
    """Return the text of an ENTITY match. An unknown name stays an entity."""
    name = match[1]
    return html.unescape(f"&{name}") if name[0] == "#" else html.entities.html5.get(name, f"&{name}")


def normalise_text(text: str, depth: int = 0) -> str:
    """Apply the unconditional steps: decode entities, remove invisible characters, collapse spaces, and apply NFC."""
    # Of all whitespace only the space is printable, so most sentences skip the regular expression.
    if not text.isprintable():
        text = " ".join(INVISIBLE.sub("", text).split())
    elif "  " in text:
        text = " ".join(text.split())
    text = unicodedata.normalize("NFC", text.strip())
    if "&" in text and depth < MAX_ENTITY_NESTING:
        decoded = ENTITY.sub(decode_entity, text)
        if decoded != text:
            return normalise_text(decoded, depth + 1)
    return text


@dataclass(frozen=True)
class Normaliser:
    """Applies `normalise_text`, and then the optional steps that the `clean` params enable."""

    lowercase: bool = False
    remove_punctuation: bool = False
    remove_digits: bool = False
    mask_emails: bool = True
    # These depend on the side, and `TextSettings.normalisers` sets them.
    dotless_i: bool = False
    keeps_zero_width_spaces: bool = False
    keeps_no_break_spaces: bool = False

    @property
    def changes_plain_text(self) -> bool:
        """Whether `apply_options` can change a sentence that has no e-mail address."""
        return self.lowercase or self.remove_punctuation or self.remove_digits

    def to_params(self) -> dict[str, bool]:
        """Return the `clean` params that give this normaliser."""
        flags = {name: vars(self)[name] for name in ("lowercase", "remove_punctuation", "remove_digits")}
        return flags | {"emails": self.mask_emails}

    def __call__(self, text: str) -> str:
        substituted = text
        if self.keeps_zero_width_spaces:
            substituted = substituted.replace(ZERO_WIDTH_SPACE, SPACE_SUBSTITUTES[ZERO_WIDTH_SPACE])
        if self.keeps_no_break_spaces and not self.remove_punctuation:
            substituted = INNER_NO_BREAK_SPACE.sub(lambda match: SPACE_SUBSTITUTES[match[0]], substituted)
        normalised = self.apply_options(normalise_text(substituted))
        return normalised if substituted == text else normalised.translate(SUBSTITUTED_SPACES)

    def apply_options(self, text: str) -> str:
        """Apply the optional steps to an output of `normalise_text`, until they change nothing more."""
        while True:
            previous_text = text
            if self.mask_emails:
                text = mask_addresses(text)
            if self.lowercase:
                text = (text.translate(TURKIC_LOWER_CASE) if self.dotless_i else text).lower()
            if self.remove_punctuation:
                text = PUNCTUATION.sub(" ", APOSTROPHE_IN_WORD.sub("", text))
            if self.remove_digits:
                text = DIGIT.sub("", text)
            if text == previous_text:
                return text
            # A step can leave double spaces, or create a match for an earlier step.
            text = normalise_text(text)


@dataclass(frozen=True)
class TextSettings:
    """The languages and the normalisation of a corpus, which a model stores in its config.json."""

    source_language: str
    target_language: str
    normaliser: Normaliser
    # The defaults are what a model without these fields was trained with.
    lowercases_by_language: bool = False
    keeps_zero_width_spaces: bool = False  # in the target
    keeps_no_break_spaces: bool = False  # in the target
    target_escapes: dict[str, str] = field(default_factory=dict)  # the entity that the corpus writes for a character

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        fields: dict[str, Any] = values | {"normaliser": Normaliser(**values["normaliser"])}
        return cls(**fields)

    @functools.cached_property
    def normalisers(self) -> tuple[Normaliser, Normaliser]:
        """The source's normaliser and the target's."""
        source, target = (
            replace(
                self.normaliser,
                dotless_i=self.lowercases_by_language and get_base_language(language) in DOTLESS_I_LANGUAGES,
            )
            for language in self.languages
        )
        return source, replace(
            target,
            keeps_zero_width_spaces=self.keeps_zero_width_spaces,
            keeps_no_break_spaces=self.keeps_no_break_spaces,
        )

    def escape_target(self, text: str) -> str:
        return text.translate(str.maketrans(self.target_escapes))

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_language, self.target_language


@functools.cache
def build_prefilter_pattern() -> str:
    """Return a pattern that matches every sentence that normalising or masking might change, other than by stripping.

    Arrow matches it many times faster than Python can normalise, and few sentences match.
    """
    basic_plane = "".join(map(chr, range(0x10000)))
    combining = "".join(regex.findall(r"\P{ccc=0}", basic_plane))
    # The nukta, U+093C, is frequent in Hindi, and composes with only three letters.
    composing = "".join(regex.findall(r"\P{NFC_QC=Yes}", basic_plane)).replace("\u093c", "")
    invisible = "".join(regex.findall(r"[^\P{Z} ]|\p{Cc}|\p{Cf}", basic_plane))
    return f"[&{invisible}{composing}\U00010000-\U0010ffff]|  |[{combining}]{{2}}|[नरळ]\u093c|{ADDRESS_PREFILTER}"
