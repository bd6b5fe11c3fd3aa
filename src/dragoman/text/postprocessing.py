"""Corrects a model's text, before its spans are restored: invented codes, final punctuation and capitals."""

import re

from dragoman.params.languages import get_base_language
from dragoman.text.codes import FIELD, MARKUP_ENTITY, WHOLE_TAG
from dragoman.text.normalisation import DOTLESS_I_LANGUAGES
from dragoman.text.segmentation import FINAL_PUNCTUATION

CODE_START = re.compile("[%{$<&]")
FULL_STOPS = (".", "。", "।", "۔", "։", "።")
MIRRORED_ENDINGS = {"?": "?", "？": "?", ":": ":", "：": ":", "…": "…", "...": "..."}
ABBREVIATION = re.compile(r"\w\.\w\.$|\b(?:etc|Inc|Ltd|Jr|usw)\.$")
LANGUAGES_WITHOUT_FULL_STOPS = ("th", "lo")


def remove_invented_codes(source: str, translation: str) -> str:
    """Remove the format fields and the tags that the model wrote itself. The source's own are placeholders."""
    while CODE_START.search(translation):
        corrected = FIELD.sub(lambda match: match[0] if match[0] in source else "", translation)
        corrected = re.sub(MARKUP_ENTITY, "&", corrected)
        if "<" not in source:
            corrected = WHOLE_TAG.sub("", corrected).replace("<", "")
        if corrected == translation:
            break
        translation = " ".join(filter(None, corrected.split(" ")))
    return translation


def match_final_punctuation(source: str, translation: str, source_language: str) -> str:
    """Remove a full stop that the source lacks, or replace it with the source's question mark, colon or ellipsis."""
    if source[-1] in FULL_STOPS and not source.endswith(".."):
        return translation
    source_ending = FINAL_PUNCTUATION.search(source)[0].strip()
    ending = FINAL_PUNCTUATION.search(translation)
    if ending[0].strip() not in ("", *FULL_STOPS) or ABBREVIATION.search(translation):
        return translation
    if source_ending in MIRRORED_ENDINGS and (ending[0] or translation[-1:] < "\u0370" or translation[-1] > "\ufdcf"):
        return translation[: ending.start()] + MIRRORED_ENDINGS[source_ending]
    # Punctuation may also precede a closing mark, as in: He said "no."
    is_unterminated = not FINAL_PUNCTUATION.search(source.rstrip("\"“”«»')] "))[0]
    if is_unterminated and get_base_language(source_language) not in LANGUAGES_WITHOUT_FULL_STOPS:
        return translation[: ending.start()] or translation
    return translation


def convert_to_upper(text: str, language: str) -> str:
    return (text.replace("i", "İ") if get_base_language(language) in DOTLESS_I_LANGUAGES else text).upper()
