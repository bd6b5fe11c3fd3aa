"""Translates the texts of parsed documents, and counts the results."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dragoman.decoding.lines import Translation
from dragoman.decoding.memory import TranslationMemory
from dragoman.decoding.options import ProgressCallback, ignore_progress
from dragoman.decoding.translator import Translator
from dragoman.documents.base import Document, SourceText, contains_letters
from dragoman.formats.accelerators import ANY_MARKER, Accelerator, insert_accelerator, split_accelerator
from dragoman.formats.inline_codes import TAG
from dragoman.text.placeholders import Segment

# XML cannot represent these, and no other format needs them from a model.
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
ICU_START = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,\s*(?:offset:\d+\s*)?=?\w+\s*\{")
ICU_SYNTAX = rf"{ICU_START.pattern}|\{{\w+\}}|\}}\s*=?[\w-]+\s*\{{|[}}#]"


class FlaggedText(NamedTuple):
    """A text that needs review."""

    file: str
    source: str
    flags: tuple[str, ...]


@dataclass
class DocumentReport:
    """The numbers of texts. Each text is reused, translated or untranslated, and may also be flagged."""

    reused: int = 0
    translated: int = 0
    untranslated: int = 0  # no translation kept the document valid, so the text is as it was
    flagged: list[FlaggedText] = field(default_factory=list)

    def __str__(self) -> str:
        summary = f"{self.reused:,} reused, {self.translated:,} translated, {len(self.flagged):,} flagged"
        return f"{summary}, {self.untranslated:,} of them left untranslated" if self.untranslated else summary


class Job(NamedTuple):
    """One text of a document, as the translator gets it."""

    name: str
    document: Document
    position: int  # in the document's sources
    source: SourceText
    accelerator: Accelerator | None


def translate_documents(
    translator: Translator,
    documents: dict[str, Document],
    options: dict[str, Any],
    on_progress: ProgressCallback = ignore_progress,
) -> DocumentReport:
    """Store a translation of each text in its document. All documents share the model's batches."""
    report = DocumentReport()
    # Loaded here, because the translator is called twice.
    memory = options.get("memory") and translator.load_memory(options["memory"])
    glossary = options.get("glossary") and translator.load_glossary(options["glossary"])
    options = options | {"memory": memory, "glossary": glossary}

    def store_translation(job: Job, translation: Translation) -> bool:
        original = job.document.sources[job.position].text
        text = CONTROL_CHARACTER.sub(lambda match: match[0] * (match[0] in original), translation.text).strip()
        if text == job.source.text.strip():
            text = original.strip()  # with its accelerator where it was
        elif job.accelerator and text:
            text = insert_accelerator(text, job.accelerator)
        elif job.document.is_catalogue and not ANY_MARKER.search(original):
            text = split_accelerator(text)[0]  # from a memory of another program, or from the model
        if original.strip() and not text:
            return False
        if not job.document.set_translation(job.position, translation._replace(text=copy_edges(original, text))):
            return False
        report.reused += translation.reused
        report.translated += not translation.reused
        if translation.flags:
            report.flagged.append(build_flagged_text(job, translation.flags))
        return True

    def translate_jobs(jobs: list[Job], on_progress: ProgressCallback, is_fallback: bool = False) -> list[Job]:
        """Translate each job's text in pieces, and return the jobs whose translation was rejected."""
        pieces_by_job = [split_source(job.source, is_fallback) for job in jobs]
        sources_by_job = list(map(select_sources, jobs, pieces_by_job, strict=True))
        sources = list(dict.fromkeys(source for selected in sources_by_job for source in selected.values()))
        n_best_lists = translator.n_best(map(build_segment, sources), 1, on_progress=on_progress, **options)
        translations = {source: best for source, (best,) in zip(sources, n_best_lists, strict=True)}
        failed_jobs = []
        for job, pieces, selected in zip(jobs, pieces_by_job, sources_by_job, strict=True):
            results = [translations[source] for source in selected.values()]
            for index, result in zip(selected, results, strict=True):
                pieces[index] = copy_edges(pieces[index], result.text.strip() or pieces[index].strip())
            flags = ("fragments",) * is_fallback + tuple({flag: None for result in results for flag in result.flags})
            is_reused = not is_fallback and all(result.reused for result in results)
            translation = Translation("".join(pieces), 0.0, 0.0, flags=flags, reused=is_reused)
            is_complete = all(result.text.strip() for result in results) or not job.source.text.strip()
            if not ((len(pieces) > 1 if is_fallback else is_complete) and store_translation(job, translation)):
                failed_jobs.append(job)
        return failed_jobs

    jobs = [job for name, document in documents.items() for job in list_jobs(name, document, memory)]
    failed_jobs = translate_jobs([job for job in jobs if not ICU_START.search(job.source.text)], on_progress)
    failed_jobs += [job for job in jobs if ICU_START.search(job.source.text)]
    # Translating the text between the codes piece by piece reads worse, but cannot move a code.
    for job in translate_jobs(failed_jobs, ignore_progress, is_fallback=True):
        report.untranslated += 1
        report.flagged.append(build_flagged_text(job, ("untranslated",)))
    return report


def build_flagged_text(job: Job, flags: tuple[str, ...]) -> FlaggedText:
    text, code_pattern, boundary_tags = job.document.sources[job.position]
    if code_pattern is TAG:
        text = " ".join(TAG.sub(lambda tag: " " * (tag[0] in boundary_tags or "/>" in tag[0]), text).split())
    return FlaggedText(job.name, text, flags)


def list_jobs(name: str, document: Document, memory: TranslationMemory | None) -> list[Job]:
    """Return the document's texts without their accelerators, except those that the memory has as they are."""
    messages = [source.text for source in document.sources if document.is_catalogue]
    known_words = set(re.findall(r"\w+", " ".join(messages).lower()))
    jobs = []
    for index, (text, code_pattern, boundary_tags) in enumerate(document.sources):
        label, accelerator = split_accelerator(text, known_words) if document.is_catalogue else (text, None)
        if accelerator and memory and split_accelerator(memory.find(text) or "", known_words)[1]:
            label, accelerator = text, None
        if document.is_catalogue and "&&" in label:  # an escaped ampersand, of which one half would be an accelerator
            code_pattern = re.compile(f"&&|{code_pattern.pattern}" if code_pattern else "&&")
            boundary_tags |= {"&&"}  # a model would move it as if it were a noun
        if boundary_tags and memory and memory.find(label):
            boundary_tags = frozenset()
        jobs.append(Job(name, document, index, SourceText(label, code_pattern, boundary_tags), accelerator))
    return jobs


def build_segment(source: SourceText) -> Segment:
    matches = source.code_pattern.finditer(source.text) if source.code_pattern else ()
    return Segment(source.text, [match.span() for match in matches])


def split_source(source: SourceText, at_every_code: bool) -> list[str]:
    """Return the texts at even indices, and the boundary tags or all codes at odd ones. ICU syntax counts as codes."""
    patterns = [ICU_SYNTAX] if ICU_START.search(source.text) else []
    patterns += [source.code_pattern.pattern] if source.code_pattern else []
    pieces, position = [], 0
    for match in re.finditer("|".join(patterns), source.text) if patterns else ():
        if at_every_code or match[0] in source.boundary_tags:
            pieces += [source.text[position : match.start()], match[0]]
            position = match.end()
    return [*pieces, source.text[position:]]


def select_sources(job: Job, pieces: list[str]) -> dict[int, SourceText]:
    """Return the pieces that have words to translate, by index."""
    if len(pieces) == 1:
        return {0: job.source}
    indices = (index for index in range(0, len(pieces), 2) if contains_letters([TAG.sub("", pieces[index])]))
    return {index: SourceText(pieces[index].strip(), job.source.code_pattern) for index in indices}


def copy_edges(source: str, text: str) -> str:
    """Return the text between the leading and the trailing whitespace of the source."""
    leading, _, trailing = source.partition(source.strip()) if source.strip() else (source, "", "")
    return leading + text + trailing
