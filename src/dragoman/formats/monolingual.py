"""Reads a source of data.monolingual: text in the target language, with one sentence on each line."""

from collections.abc import Iterator

from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile
from dragoman.formats.lines import Row, read_lines
from dragoman.formats.sources import IGNORED_MEMBER, Part, SourceReader, get_format_by_suffix


class MonolingualReader(SourceReader):
    """Yields each line as both sides of a row, so that it is cleaned like a pair."""

    row_noun = "lines"

    def select_parts(self, locations: list[str], files_by_location: list[list[InputFile]]) -> list[Part]:
        (files,) = files_by_location
        text_files = [file for file in files if not IGNORED_MEMBER.search(file.path.name)] or files
        parts = [[self.find_side(file, self.data.target)] for file in text_files]
        for (file,) in parts:
            if get_format_by_suffix(file) and not self.is_prose(file):
                raise DragomanError(
                    f"{file} in data.monolingual is a table or a catalogue. Name a text file with one "
                    f"{self.data.target} sentence on each line and no tabs, or move this file to data.train."
                )
        return parts

    def get_format(self, part: Part) -> str:
        return "text"

    def read_part(self, part_index: int) -> Iterator[Row]:
        lines = read_lines(self.track_progress(part_index), self.source.encoding)
        return ((number, line, line) for number, line in enumerate(lines, start=1))
