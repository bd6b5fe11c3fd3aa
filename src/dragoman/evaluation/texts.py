"""A scored set on disk: a text file for its sources, for each list of references and for each system."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dragoman.files import hash_value, read_lines


def get_text_path(directory: Path, set_name: str, role: str) -> Path:
    """Return the path of a set's text file. `role` is, for example, source, hypothesis or reference-2."""
    return directory / f"{set_name}.{role}.txt"


@dataclass(frozen=True)
class SetTexts:
    """The parallel texts of one set. Each list of strings has one line for each source."""

    sources: list[str]
    references: list[list[str]]  # one or more reference lists
    hypotheses: list[str]
    baselines: dict[str, list[str]]  # other systems' hypotheses, by system name

    @classmethod
    def read(cls, set_name: str, translations_directory: Path, external_directory: Path) -> Self:
        """Read a set. external_directory holds the additional references and the baselines."""
        sources = read_lines(get_text_path(translations_directory, set_name, "source"))
        references = [read_lines(get_text_path(translations_directory, set_name, "reference"))]
        hypotheses = read_lines(get_text_path(translations_directory, set_name, "hypothesis"))
        for path in sorted(external_directory.glob(f"{set_name}.reference-*.txt")):
            references.append(read_lines(path))
        baselines = {
            path.stem.partition(".baseline-")[2]: read_lines(path)
            for path in sorted(external_directory.glob(f"{set_name}.baseline-*.txt"))
        }
        return cls(sources, references, hypotheses, baselines)

    @property
    def fingerprint(self) -> str:
        """A hash that identifies the set, independent of the system that translated it."""
        return hash_value([self.sources, self.references])
