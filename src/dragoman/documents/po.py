"""gettext catalogues and templates. Empty entries are filled and marked fuzzy, and all other lines stay as they are."""

import re
from collections import Counter
from typing import Any

import polib
lazy from babel import UnknownLocaleError
lazy from babel.messages.plurals import get_plural

from dragoman.decoding.lines import Translation
from dragoman.documents.base import SourceText, build_review_notes
from dragoman.errors import DragomanError
from dragoman.formats.catalogues import parse_locale, validate_direction
from dragoman.formats.encodings import decode_text
from dragoman.formats.gettext_catalogues import build_syntax_error, find_po_encoding, list_counts_by_form, parse_po
from dragoman.params.languages import is_same_language

# The directives that msgfmt compares for each flag. A pattern also matches a stray character, which breaks a format.
PRINTF = (
    r"%(?:\d+\$|\([^()]*\))?[-+ #0'I]*(?:\*(?:\d+\$)?|\d+)?(?:\.(?:\*(?:\d+\$)?|\d*))?(?:<\w+>|[hlLqjzZt]*[a-zA-Z%@])|%"
)
DIRECTIVES = {
    f"{language}-format": pattern
    for languages, pattern in {
        "c objc python php perl awk javascript java-printf lua ruby tcl go gcc-internal elisp librep": PRINTF,
        "python-brace perl-brace csharp java rust c++": r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}|[{}]",
        "qt qt-plural kde kde-kuit ycp smalltalk": r"%L?(?:\d\d?|n)",
        "boost": rf"%\d+%|%\|[^|]*\||{PRINTF}",
        "sh": r"\$\{\w+\}|\$\w*",
        "scheme lisp": r"~[-\d,:@]*.?",
    }.items()
    for language in languages.split()
}
# Directives that take the next argument, whose order must not change.
SEQUENTIAL_DIRECTIVE = re.compile(r"%(?![\d.]+[$%]?$|\d+\$|[(%]|L?n$|L\d)|~|\{(?:[:!].*)?\}$")
EMPTY_MSGID = re.compile(r'^(?P<context>msgctxt.*\n(?:".*\n)*+)?[ \t]*msgid(?:\s+"")++\s*msgstr', re.MULTILINE)
# Entries in which translators name themselves.
CREDITS = ("translator-credits", "translator_credits", "Your names", "Your emails")


class PoDocument:
    is_catalogue = True

    def __init__(self, content: bytes, name: str, languages: tuple[str, str]) -> None:
        self.content, self.name = content, name
        text = decode_text(content, find_po_encoding(content), name)
        self.newline = "\r\n" if "\r\n" in text else "\n"
        text = re.sub(r"\r\n?", "\n", text)
        self.lines = text.split("\n")
        catalogue = parse_po(text, name)
        header_match = next((match for match in EMPTY_MSGID.finditer(text) if not match["context"]), None)
        self.header_line = text.count("\n", 0, header_match.start()) if header_match else None
        entries = [entry for entry in catalogue if not entry.obsolete]
        empty_entries = [entry for entry in entries if not (entry.msgstr or any(entry.msgstr_plural.values()))]
        self.metadata = dict(catalogue.metadata)
        self.header = self.build_header(languages, empty_entries, is_template=len(empty_entries) == len(entries))
        counts_by_form = list_counts_by_form(self.header.get("Plural-Forms", "")) or []

        self.sources: list[SourceText] = []
        self.entries: list[tuple[Any, list[int]]] = []  # with the index in `sources` for each of its forms
        self.translations: dict[int, Translation] = {}
        for entry in empty_entries:
            if entry.msgid and entry.msgid not in CREDITS:
                patterns = [DIRECTIVES[flag] for flag in entry.flags if flag in DIRECTIVES]
                pattern = re.compile("|".join(patterns)) if patterns else None
                texts = list_plural_sources(entry, counts_by_form) if entry.msgid_plural else [entry.msgid]
                distinct_texts = list(dict.fromkeys(texts))
                self.entries.append((entry, [len(self.sources) + distinct_texts.index(text) for text in texts]))
                self.sources += [SourceText(text, pattern) for text in distinct_texts]

    def build_header(self, languages: tuple[str, str], empty_entries: list[Any], is_template: bool) -> dict[str, str]:
        """Return the header's fields with the target's language and plural rule, and the charset UTF-8."""
        header = self.metadata | {"Content-Type": "text/plain; charset=UTF-8"}
        language = parse_locale(header.get("Language"))
        if is_template and language and is_same_language(language, languages[0]) and not is_same_language(*languages):
            language = None  # as in Django, whose template is the English catalogue
        validate_direction(self.name, (None, language), languages)
        if not language:
            header["Language"] = languages[1].replace("-", "_")
        if (is_template and not language) or not list_counts_by_form(header.get("Plural-Forms", "")):
            try:
                header["Plural-Forms"] = get_plural(header["Language"].partition("@")[0]).plural_forms
            except UnknownLocaleError, ValueError:
                if not list_counts_by_form(header.get("Plural-Forms", "")):
                    header.pop("Plural-Forms", None)
        if "Plural-Forms" not in header and any(entry.msgid_plural for entry in empty_entries):
            raise DragomanError(f"{self.name} has plurals, and {languages[1]} has no known rule. Set its Plural-Forms.")
        return header

    def set_translation(self, index: int, translation: Translation) -> bool:
        source, pattern, _ = self.sources[index]
        if "\ufffd" in source:  # an escaped byte that could not be decoded
            return False
        if pattern and list_directives(pattern, source) != list_directives(pattern, translation.text):
            return False
        self.translations[index] = translation
        return True

    def serialise(self) -> bytes:
        lines: list[str | None] = list(self.lines)  # an item may become several lines, or None
        is_changed = False
        for entry, indices in self.entries:
            if all(index in self.translations for index in indices):
                self.fill_entry(lines, entry, [self.translations[index] for index in indices])
                is_changed = True
        if not is_changed:
            return self.content
        if self.header != self.metadata:
            field = format_field("msgstr", "".join(f"{key}: {value}\n" for key, value in self.header.items()))
            if self.header_line is not None:
                self.replace_msgstr(lines, self.header_line, field)
            else:
                lines[0] = f'msgid ""\n{field}\n\n{lines[0]}'
        return "\n".join(line for line in lines if line is not None).replace("\n", self.newline).encode()

    def find_line(self, start: int, prefixes: tuple[str, ...]) -> int:
        for index in range(start, len(self.lines)):
            if self.lines[index].lstrip().startswith(prefixes):
                return index
        raise build_syntax_error(self.name, start + 1)

    def replace_msgstr(self, lines: list[str | None], entry_start: int, fields: str) -> None:
        start = end = self.find_line(entry_start, ("msgstr",))
        while end < len(lines) and self.lines[end].lstrip().startswith(("msgstr", '"')):
            end += 1
        lines[start:end] = [fields, *[None] * (end - start - 1)]

    def fill_entry(self, lines: list[str | None], entry: Any, translations: list[Translation]) -> None:
        start = self.find_line(max(entry.linenum - 1, 0), ("#", "msg"))
        keywords = [f"msgstr[{form}]" for form in range(len(translations))] if entry.msgid_plural else ["msgstr"]
        texts = (translation.text for translation in translations)
        self.replace_msgstr(lines, start, "\n".join(map(format_field, keywords, texts, strict=True)))
        if "fuzzy" not in entry.flags:
            # msgfmt reads only the last line of flags.
            keyword_line = self.find_line(start, ("msg",))
            flag_lines = [index for index in range(start, keyword_line) if self.lines[index].lstrip().startswith("#,")]
            if flag_lines:
                lines[flag_lines[-1]] = self.lines[flag_lines[-1]].replace("#,", "#, fuzzy,", 1)
            else:
                index = self.find_line(start, ("#|", "msg"))
                lines[index] = f"#, fuzzy\n{self.lines[index]}"
        lines[start] = "".join(f"# dragoman: {note}\n" for note in build_review_notes(translations)) + str(lines[start])


def list_plural_sources(entry: Any, counts_by_form: list[list[int]]) -> list[str]:
    """Return the text to translate for each form. One that also serves 21, as in Russian, must show the number."""
    shows_number = re.findall("[%{~$]", entry.msgid) == re.findall("[%{~$]", entry.msgid_plural)
    return [
        entry.msgid if 1 in counts and (len(counts) <= 2 or (shows_number and 2 not in counts)) else entry.msgid_plural
        for counts in counts_by_form
    ]


def list_directives(pattern: re.Pattern[str], text: str) -> tuple[Counter[str], list[str]]:
    """Return the counts of all directives, and the sequential ones in order."""
    directives = pattern.findall(text)
    return Counter(directives), list(filter(SEQUENTIAL_DIRECTIVE.match, directives))


def format_field(keyword: str, text: str) -> str:
    """Return a keyword and its string, which gets a line for each of its own lines."""
    strings = [f'"{polib.escape(line)}"' for line in re.split(r"(?<=\n)(?!\Z)", text)]
    return f"{keyword} " + "\n".join(strings if len(strings) == 1 else ['""', *strings])
