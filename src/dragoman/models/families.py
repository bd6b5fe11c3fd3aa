"""How each family of public models is told its languages. Each function raises if the model lacks one."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dragoman.errors import DragomanError
from dragoman.params.languages import get_base_language, get_registry_entry, is_same_language, parse_language_code

Languages = tuple[str, str]
MAX_LISTED_LANGUAGES = 20


class LanguageMarkers(NamedTuple):
    """The tokens that select a direction."""

    source_prefix: list[str]
    target_prefix: list[str]  # forced after the decoder's first input
    all_codes: list[str]  # never generated
    model_files: tuple[str, str] = ("tokenizer.json", "tokenizer.json")  # the source's and the target's
    is_trained: bool = True  # false if the model knows both languages, but needs fine-tuning for this direction


def choose_code(language: str, codes: Iterable[str], role: str) -> str:
    """Return the code that denotes the language, preferably with its script, as zho_Hant does for zh-TW."""
    codes = sorted(codes)
    matches = [code for code in codes if is_same_language(language, code)]
    if not matches:
        listed = ", ".join(codes[:MAX_LISTED_LANGUAGES]) + (", …" if len(codes) > MAX_LISTED_LANGUAGES else "")
        raise DragomanError(
            f"it has no {role} language {language!r}. Its {role} languages are {listed}. "
            "Use one of its codes, or another model."
        )
    expected = parse_language_code(language)

    def rank_code(code: str) -> tuple[bool, bool]:
        parsed = parse_language_code(code)
        has_script = bool(parsed and expected and parsed.maximize().script == expected.maximize().script)
        return code.lower() == language.lower().replace("-", "_"), has_script

    return max(matches, key=rank_code)


def mark_t5(tokenizer: Any, config: Any, languages: Languages) -> LanguageMarkers:
    """T5 reads an instruction. Its config lists those that it was trained on."""
    tasks = getattr(config, "task_specific_params", None) or {}
    prefixes = {
        match.groups(): task["prefix"]
        for name, task in tasks.items()
        if (match := re.fullmatch(r"translation_(\w+)_to_(\w+)", name))
    }
    if known := {code for direction in prefixes for code in direction}:
        choose_code(languages[0], known, "source")
        choose_code(languages[1], known, "target")
    names = [get_registry_entry(language).get("Description", [language])[0] for language in languages]
    direction = tuple(map(get_base_language, languages))
    prefix = prefixes.get(direction, f"translate {names[0]} to {names[1]}: ")
    return LanguageMarkers(tokenizer.tokenize(prefix.strip()), [], [], is_trained=not known or direction in prefixes)


def mark_marian(tokenizer: Any, config: Any, languages: Languages) -> LanguageMarkers:
    """A Marian model has one direction, or takes a token such as >>deu<< if it has several targets."""
    if tokenizer.separate_vocabs or not config.share_encoder_decoder_embeddings:
        raise DragomanError("it has separate vocabularies, which Dragoman cannot use. Choose another model.")
    tokens = {token[2:-2]: token for token in tokenizer.supported_language_codes}
    declared = {"source": tokenizer.source_lang, "target": None if tokens else tokenizer.target_lang}
    for language, (role, name) in zip(languages, declared.items(), strict=True):
        codes = (name or "").split("+")
        if all(map(is_single_language, codes)):  # a group, such as gem or ROMANCE, does not list its members
            choose_code(language, codes, role)
    prefix = [tokens[choose_code(languages[1], tokens, "target")]] if tokens else []
    return LanguageMarkers(prefix, [], list(tokens.values()), ("source.spm", "target.spm"))


def is_single_language(code: str) -> bool:
    entry = get_registry_entry(code)
    return bool(entry) and entry.get("Scope") not in ("collection", "special")


def mark_m2m100(tokenizer: Any, config: Any, languages: Languages) -> LanguageMarkers:
    """M2M100 and NLLB share an architecture. The source and the target each start with their language's code."""
    if hasattr(tokenizer, "lang_code_to_token"):
        tokens, model_file = tokenizer.lang_code_to_token, "sentencepiece.bpe.model"
    else:
        tokens = {token: token for token in tokenizer.get_vocab() if re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", token)}
        model_file = "tokenizer.json"
    source, target = choose_code(languages[0], tokens, "source"), choose_code(languages[1], tokens, "target")
    return LanguageMarkers([tokens[source]], [tokens[target]], list(tokens.values()), (model_file, model_file))


# By the model_type of transformers' config.
FAMILIES: dict[str, Callable[[Any, Any, Languages], LanguageMarkers]] = {
    "marian": mark_marian,
    "m2m_100": mark_m2m100,
    "t5": mark_t5,
}
