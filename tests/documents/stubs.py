"""A translator whose output the test chooses, so that formats are tested without a model."""

import re
from pathlib import Path
from types import SimpleNamespace

from dragoman.decoding.lines import Translation
from dragoman.decoding.translator import Translator
from dragoman.documents.files import DOCUMENT_CLASSES
from dragoman.documents.translation import translate_documents

ROOT = Path(__file__).parents[2]
# Text that is markup in at least one format.
MARKUP_FRAGMENTS = [
    *"*_`[]()<>&|\\\"'#~!$=+-:%{}",
    *["**", "<b>", "</p>", "<!--", "&amp;", "]]>", "](x)", "1. ", "> ", "# ", "---", "-->", "{\\an8}", "[^1]", "```"],
    *["\n", "\n\n", "\r", "\t", "\0", "\x0b", " ", "    ", "word", "ü", "北京", "1 --> 2"],
]


class StubTranslator(Translator):
    """Applies `change_text` to the text between a segment's inline codes, or `change_segment` to all of it."""

    def __init__(self, change_text=str.upper, change_segment=None, languages=("en", "de"), flags=()):
        self.codec = SimpleNamespace(text=SimpleNamespace(languages=languages))
        self.change_text, self.change_segment, self.flags = change_text, change_segment, flags
        self.received_texts = []

    def n_best(self, lines, count=None, *, memory=None, **options):
        return [[self.translate_segment(segment, memory)] for segment in lines]

    def translate_segment(self, segment, memory):
        self.received_texts.append(segment.text)
        if match := memory and memory.find(segment.text):
            return Translation(match, 0.0, 0.0, reused=True)
        if self.change_segment:
            return Translation(self.change_segment(segment.text), 0.0, 0.0, flags=self.flags)
        pieces, position = [], 0
        for start, end in [*segment.inline_codes, (len(segment.text), None)]:
            text = segment.text[position:start]
            pieces += [
                re.sub(r"(?s)\S(.*\S)?", lambda match: self.change_text(match[0]), text),
                segment.text[start:end],
            ]
            position = end
        return Translation("".join(pieces), 0.0, 0.0, flags=self.flags)


def translate_bytes(content, format_name, translator=None, **options):
    """Return the translated file and the report."""
    translator = translator or StubTranslator()
    document = DOCUMENT_CLASSES[format_name]()(content, f"in.{format_name}", translator.codec.text.languages)
    report = translate_documents(translator, {"in": document}, options)
    return document.serialise(), report


def translate_text(text, format_name, translator=None, **options):
    return translate_bytes(text.encode(), format_name, translator, **options)[0].decode()
