"""The `data` section: the languages, and where the sentence pairs come from."""

import codecs
import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from dragoman.locations import is_url, validate_location
from dragoman.params.base import Count, Section, Seed
from dragoman.params.languages import LANGUAGE_CODE, find_label_indices, parse_language_code

OPUS_URL = "https://object.pouta.csc.fi/OPUS-{name}/{version}/moses/{first}-{second}.txt.zip"
MONOLINGUAL_KEYS = ("file", "sha256", "member", "encoding", "first", "sample", "seed")

Format = Literal["tsv", "csv", "xlsx", "jsonl", "parquet", "tmx", "po", "mo", "xliff", "moses"]


class Source(Section):
    """One part of a corpus. docs/corpora.md describes each key."""

    file: str | None = None
    files: dict[str, str] | None = None
    opus: str | None = None
    version: str | None = None
    sha256: str | dict[str, str] | None = None
    member: str | None = None
    format: Format | None = None
    encoding: str = "utf-8"
    columns: list[str | None] | dict[str, str | Count] | None = None
    header: bool | None = None
    separator: str | None = None
    quoted: bool | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    first: Count | None = None
    sample: Count | None = None
    seed: Seed = 1

    def get_explicit_encoding(self) -> str | None:
        """Return `encoding` if it is set, in which case it overrides the one that a file declares."""
        return self.encoding if "encoding" in self.model_fields_set else None

    @field_validator("encoding")
    @classmethod
    def validate_encoding(cls, encoding: str) -> str:
        try:
            "text".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known encoding. Try utf-8, utf-16 or cp1252") from None
        return codecs.lookup(encoding).name

    @field_validator("separator")
    @classmethod
    def validate_separator(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"{separator!r} is not allowed. Use one character, such as ';', or the word tab")
        return separator

    @model_validator(mode="after")
    def validate_keys(self) -> Self:
        if sum(bool(value) for value in (self.file, self.files, self.opus)) != 1:
            raise ValueError("set exactly one of file, files and opus")
        if bool(self.opus) != bool(self.version):
            raise ValueError("opus and version require each other, as in {opus: Europarl, version: v8}")
        for location in [self.file or "", *(self.files or {}).values()]:
            validate_location(location)
        if self.first and self.sample:
            raise ValueError("set first or sample, not both")
        if self.files and (self.columns or self.format):
            raise ValueError("`files` names files with one sentence per line, so remove columns and format")
        return self

    @model_validator(mode="after")
    def validate_checksums(self) -> Self:
        if self.sha256 is None:
            return self
        # A single file and its checksum have the empty string as their language.
        checksums = self.sha256 if isinstance(self.sha256, dict) else {"": self.sha256}
        if set(checksums) != set(self.files or [""]):
            raise ValueError("set one sha256 for a file, or one for each language of files")
        if not all(re.fullmatch("[0-9a-fA-F]{64}", checksum) for checksum in checksums.values()):
            raise ValueError("sha256 must have 64 hexadecimal digits, as `sha256sum FILE` prints them")
        return self


def coerce_sources(value: object) -> object:
    """Expand the shorthands: a single source for a list of one, and a path for `{file: path}`."""
    if isinstance(value, str | dict):
        value = [value]
    if value == []:
        raise ValueError("list at least one source, such as {file: corpus.tsv, columns: [de, en]}")
    if isinstance(value, list):
        return [{"file": item} if isinstance(item, str) else item for item in value]
    return value


Sources = Annotated[list[Source], BeforeValidator(coerce_sources)]


class DataParams(Section):
    """The keys of `data` in params.yaml."""

    section = "data"

    source: str = Field(description="the language to translate from, as a code such as de")
    target: str = Field(description="the language to translate into")
    train: Sources = Field(description="one or more sources, each a path or a URL: see docs/corpora.md")
    valid: Count | Sources = Field(1000, description="the number of pairs to hold out of train, or sources")
    test: Count | Sources = Field(1000, description="the same; only scored, never used for model selection")
    monolingual: Annotated[list[Source], BeforeValidator(lambda value: coerce_sources(value) if value else [])] = Field(
        [], description="text in the target language, to back-translate into more training pairs"
    )

    @field_validator("source", "target")
    @classmethod
    def validate_language_code(cls, code: str) -> str:
        if not LANGUAGE_CODE.fullmatch(code):
            raise ValueError(f"{code!r} is not a language code. Use one such as de, zh-CN or hin")
        return code

    @field_validator("monolingual")
    @classmethod
    def validate_monolingual_keys(cls, sources: list[Source]) -> list[Source]:
        for source in sources:
            for key in sorted(source.model_dump(exclude_defaults=True).keys() - MONOLINGUAL_KEYS):
                raise ValueError(f"`{key}` is for a source of pairs. Use only {', '.join(MONOLINGUAL_KEYS)}")
        return sources

    @model_validator(mode="after")
    def validate_source_languages(self) -> Self:
        if self.source.lower() == self.target.lower():
            raise ValueError(f"source and target are both {self.source}. Use two codes, such as en-GB and en-US")
        for source in self.list_sources():
            for key, labels in (("files", source.files), ("columns", source.columns)):
                if labels is None:
                    continue
                if self.find_language_indices([label or "" for label in labels]) is None:
                    raise ValueError(
                        f"{key} lists {list(labels)}, but must name {self.source} and {self.target} once each. "
                        f"To select columns by header, write {{{self.source}: NAME, {self.target}: NAME}}"
                    )
        return self

    def replace_sources(self, sources: list[Source]) -> Self:
        """Return the params of another corpus in these languages."""
        return self.parse({"source": self.source, "target": self.target, "train": sources})

    def get_url_checksums(self) -> dict[str, str | None]:
        return {location: sha256 for location, sha256 in self.get_checksums().items() if is_url(location)}

    def list_sources(self) -> list[Source]:
        """Return the sources of train, valid, test and the monolingual text."""
        splits = (self.train, self.valid, self.test, self.monolingual)
        return [source for split in splits if isinstance(split, list) for source in split]

    def find_language_indices(self, labels: list[str]) -> tuple[int, int] | None:
        """Return the indices of the source and the target language, or None unless the labels name each once."""
        source_indices = find_label_indices(self.source, labels)
        target_indices = find_label_indices(self.target, labels)
        if len(source_indices) == len(target_indices) == 1 and source_indices != target_indices:
            return source_indices[0], target_indices[0]
        return None

    def order_by_language[Value](self, by_language: dict[str, Value]) -> list[Value]:
        """Return the source language's value and the target language's."""
        values = list(by_language.values())
        return [values[index] for index in self.find_language_indices(list(by_language)) or ()]

    def list_locations(self, source: Source) -> list[str]:
        """Return a source's one path or URL, or its source side's and its target side's."""
        if source.files:
            return self.order_by_language(source.files)
        if source.file:
            return [source.file]
        first, second = sorted(format_opus_code(code) for code in (self.source, self.target))
        return [OPUS_URL.format(name=source.opus, version=source.version, first=first, second=second)]

    def get_checksums(self) -> dict[str, str | None]:
        """Map every path and URL to the SHA-256 that it must have, if one is given."""
        checksums: dict[str, str | None] = {}
        for source in self.list_sources():
            source_checksums: Sequence[str | None]
            if isinstance(source.sha256, dict):
                source_checksums = self.order_by_language(source.sha256)
            else:
                source_checksums = [source.sha256] * 2
            for location, sha256 in zip(self.list_locations(source), source_checksums, strict=False):
                checksums[location] = sha256.lower() if sha256 else checksums.get(location)
        return checksums


def format_opus_code(code: str) -> str:
    """Format a code as OPUS does: `de`, `cmn`, `pt_BR`, `zh_Hant`. Its corpora differ, so `zh_cn` is unchanged."""
    language, _, subtag = code.replace("-", "_").partition("_")
    # `deu` and `ger` are other codes for `de`, but `cmn` is only a part of `zh`.
    parsed = parse_language_code(language)
    if parsed and parsed.is_valid() and language.lower() in (parsed.to_alpha3(), parsed.to_alpha3(variant="B")):
        language = parsed.language or language
    if "_" not in code:
        subtag = subtag.title() if len(subtag) == 4 else subtag.upper()
    return f"{language.lower()}_{subtag}".rstrip("_")
