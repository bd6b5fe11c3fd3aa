"""SubRip and WebVTT. A cue is one text, or one for each speaker, and its translation has as many lines."""

import functools
import html
import itertools
import re

from dragoman.documents.spliced import Replacement, SplicedDocument
from dragoman.formats.inline_codes import Content, InlineCode

MAX_CUE_LINES = 100
TIME = r"(?:\d+:)?\d{1,2}:\d{1,2}[.,:]\d{1,3}"
TIMING = re.compile(rf"[ \t]*{TIME}[ \t]*-->[ \t]*{TIME}")
FULL_TIME = r"(?:\d+:){1,2}\d+[.,]\d+"
MISTYPED_TIMING = re.compile(rf"\s*+(?:\d.*-->|{FULL_TIME}\W*(?:>|{FULL_TIME})|\S{{1,20}} *-{{1,3}}> *{FULL_TIME})")
LINE = re.compile(r"([^\r\n]*)(?:\r?\r?\n|\r|\Z)")
# No-break spaces and direction marks, which stay at the edge of their line or element.
MARKS = r"(?:&(?:nbsp|lrm|rlm);|[\xa0\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]){0,20}"
LINE_PARTS = re.compile(rf"({MARKS})(.*?)({MARKS}) ?$")
TAG_END = r"(?:[A-Za-z]+|\d[\d:.]+)(?:[. \t][^<>]*)?>"
MARKUP = re.compile(rf"({MARKS}</{TAG_END}|(?:<{TAG_END}|\{{\\[^{{}}]*\}}){MARKS})")
SPEAKER_START = re.compile(rf"\s*{MARKS}(?:<[^<>]*>{MARKS})*(?:[-–—]|<v[ .])")
DIALOGUE_DASH = re.compile(rf"\s*{MARKS}[-–—]\s*")
# SubRip has no escapes, so text that a player would take for a tag or a timing line gets similar characters.
SUBRIP_SUBSTITUTES = {"<": "‹", "{": "｛", "-->": "→"}
SUBRIP_SYNTAX = re.compile(r"<(?=[/\w])|\{(?=\\)|-->")


class SubRipDocument(SplicedDocument):
    continues_after_blank_line = True  # as players read it
    splits_siblings = False  # each line of a sentence may have its own <i>
    timing_example = "00:01:02,500 --> 00:01:04,000"

    def find_slots(self) -> None:
        lines = list(LINE.finditer(self.text))
        cue_lines: list[re.Match[str]] = []
        is_in_cue = has_cue = False
        for line, next_line in itertools.pairwise([*lines, lines[-1]]):
            text = line[1]
            is_timing = bool(TIMING.match(text))
            if not is_timing and MISTYPED_TIMING.match(text):
                raise self.build_error(line.start(), f"is not a timing line such as {self.timing_example}.")
            is_cue_number = text.strip().isdigit() and "-->" in next_line[1]
            if is_timing or is_cue_number or not text.strip() or SPEAKER_START.match(text):
                self.add_cue_slot(cue_lines)
                cue_lines = []
            if is_timing or not text:
                is_in_cue = is_timing or (is_in_cue and self.continues_after_blank_line)
                has_cue = has_cue or is_timing
            elif is_in_cue and text.strip() and not is_cue_number:
                cue_lines.append(line)
        self.add_cue_slot(cue_lines)
        self.validate_structure(has_cue)

    def validate_structure(self, has_cue: bool) -> None:
        if self.text.strip() and not has_cue:
            raise self.build_error(0, "starts no SubRip subtitles: no line has a timing. For lines, add --format text.")

    def add_cue_slot(self, lines: list[re.Match[str]]) -> None:
        if not lines:
            return
        if len(lines) > MAX_CUE_LINES:
            raise self.build_error(lines[0].start(), f"starts a cue of over {MAX_CUE_LINES} lines. Split it.")
        dash = DIALOGUE_DASH.match(self.text, *lines[0].span(1))
        start, end = dash.end() if dash else lines[0].start(), lines[-1].end(1)
        line_parts = [LINE_PARTS.findall(self.text, max(start, line.start()), line.end(1))[0] for line in lines]
        parts = enumerate(MARKUP.split(" ".join(text for _, text, _ in line_parts)))
        content: Content = [parse_markup(part) if index % 2 else self.unescape_text(part) for index, part in parts]
        self.add_slot(start, end, content, functools.partial(self.render_cue, line_parts=line_parts))

    def unescape_text(self, text: str) -> str:
        return text

    def escape_text(self, text: str) -> str:
        return SUBRIP_SYNTAX.sub(lambda match: SUBRIP_SUBSTITUTES[match[0]], text)

    def render_cue(self, content: Content, line_parts: list[tuple[str, str, str]]) -> Replacement:
        """Return the cue's text in lines of similar length, each between the marks of its item in line_parts."""
        words = [""]  # a line may end after any of them
        for piece in content:
            if isinstance(piece, InlineCode):
                words[-1] += piece.markup
                continue
            for word in re.split(r"(?<= )(?=\S)|(?<=[，、。！？])(?=\w)", piece):
                words[-1] += self.escape_text(word)
                if word.endswith(tuple(" ，、。！？")) and MARKUP.sub("", words[-1]).strip():
                    words.append("")
        offsets = list(itertools.accumulate((len(MARKUP.sub("", word)) for word in words), initial=0))
        candidates = [index for index, offset in enumerate(offsets) if 0 < offset < offsets[-1]]
        breaks = {0, len(words)}
        for line_index in range(1, len(line_parts) if candidates else 0):
            ideal_offset = offsets[-1] * line_index / len(line_parts)
            breaks.add(min(candidates, key=lambda index: abs(offsets[index] - ideal_offset)))
        lines = ["".join(words[start:end]).rstrip(" ") for start, end in itertools.pairwise(sorted(breaks))]
        edges = [*line_parts[: len(lines) - 1], (line_parts[len(lines) - 1][0], "", line_parts[-1][2])]
        return [self.newline.join(left + line + right for line, (left, _, right) in zip(lines, edges, strict=True))]


def parse_markup(markup: str) -> InlineCode:
    name = match[0].lower() if (match := re.search(r"(?<=[</\\])\w+", markup)) else ""
    return InlineCode(markup, "end" if "</" in markup else "start", name)


class WebVttDocument(SubRipDocument):
    continues_after_blank_line = False
    timing_example = "00:01:02.500 --> 00:01:04.000"

    def validate_structure(self, has_cue: bool) -> None:
        if not self.text.lstrip().startswith("WEBVTT"):
            raise self.build_error(0, "is not the header WEBVTT. Add it or, for SubRip, add --format srt.")

    def unescape_text(self, text: str) -> str:
        return html.unescape(text)

    def escape_text(self, text: str) -> str:
        return html.escape(text, quote=False)
