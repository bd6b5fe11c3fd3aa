"""Scores translated gettext catalogues against their translators', and times documents against the same lines."""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import polib
from sacrebleu import corpus_chrf

from benchmarks.measure import DRAGOMAN_EXECUTABLE, LOG_FILE, install_peer, measure_command
from dragoman.evaluation.metrics import compute_bleu
from dragoman.formats.accelerators import remove_accelerators
from dragoman.formats.pairs import read_text_pairs

C_DIRECTIVE = re.compile(r"%[-+#0]*(?:\*|\d*)(?:\.(?:\*|\d+))?[hlz]*[cdfgipsuxX]")
POFILTER_TESTS = ("printf", "variables", "xmltags", "accelerators", "numbers", "startwhitespace", "endwhitespace")
MARKUP_INTERVAL = 5  # every fifth sentence starts with a bold word
MAX_REPEATED_SIZE = 1000  # a smaller document is timed several times, since start-up dominates
REPEAT_COUNT = 7


def write_catalogues(mo_directory: Path, human_directory: Path, empty_directory: Path) -> None:
    """Convert each MO file to a PO file with c-format flags, once with its translations and once without."""
    human_directory.mkdir()
    empty_directory.mkdir()
    for mo_path in sorted(mo_directory.glob("*.mo")):
        compiled = polib.mofile(mo_path)
        catalogue = polib.POFile()
        catalogue.metadata = compiled.metadata
        for entry in compiled:
            fields = {name: getattr(entry, name) for name in ("msgctxt", "msgid", "msgid_plural", "msgstr")}
            flags = ["c-format"] if is_c_format(entry.msgid_plural or entry.msgid) else []
            catalogue.append(polib.POEntry(**fields, msgstr_plural=entry.msgstr_plural, flags=flags))
        catalogue.save(human_directory / f"{mo_path.stem}.po")
        for entry in catalogue:
            entry.msgstr = ""
            entry.msgstr_plural = dict.fromkeys(entry.msgstr_plural, "")
        catalogue.save(empty_directory / f"{mo_path.stem}.po")


def is_c_format(text: str) -> bool:
    """Return whether the text has a printf directive, and no other percent sign."""
    remainder, directive_count = C_DIRECTIVE.subn("", text.replace("%%", ""))
    return directive_count > 0 and "%" not in remainder


def read_strings(directory: Path) -> list[tuple[str, str]]:
    """Return each source and its translation, including the plural forms of a language that has two."""
    strings = []
    for path in sorted(directory.glob("*.po")):
        for entry in polib.pofile(path):
            translations = entry.msgstr_plural.values() or [entry.msgstr]
            strings += zip([entry.msgid, entry.msgid_plural], translations, strict=False)
    return strings


def count_pofilter_failures(directory: Path, pofilter: Path) -> str:
    """Return how many entries fail any of POFILTER_TESTS, and how many fail each."""
    failure_directory = directory.with_name(f"{directory.name}-failures")
    failure_directory.mkdir()
    tests = [f"--test={name}" for name in POFILTER_TESTS]
    subprocess.run(
        [pofilter, "--progress=none", "--gnome", "--language=de", *tests, directory, failure_directory], check=True
    )
    comments = [entry.tcomment for path in failure_directory.glob("*.po") for entry in polib.pofile(path)]
    counts = {name: sum(f"(pofilter) {name}:" in comment for comment in comments) for name in POFILTER_TESTS}
    return f"{len(comments):,} entries fail pofilter ({', '.join(f'{name} {count}' for name, count in counts.items())})"


def count_compiled_files(directory: Path) -> str:
    paths = sorted(directory.glob("*.po"))
    commands = (["msgfmt", "-c", "--use-fuzzy", "--output-file=/dev/null", path] for path in paths)
    passed_count = sum(subprocess.run(command, check=False).returncode == 0 for command in commands)
    return f"{passed_count} of {len(paths)} files pass msgfmt"


def measure_quality(software_directory: Path, model: Path, work_directory: Path) -> None:
    pofilter = install_peer("translate-toolkit", "3.15", "translate-toolkit==3.22.0").with_name("pofilter")
    human_directory = work_directory / "human"
    write_catalogues(software_directory / "gimp", human_directory, work_directory / "empty")
    human_strings = read_strings(human_directory)
    references = [remove_accelerators(*pair)[1] for pair in human_strings]
    print(f"human: {len(human_strings):,} strings; {count_compiled_files(human_directory)}")
    print(f"  {count_pofilter_failures(human_directory, pofilter)}")
    for name, options in (("model", []), ("memory", ["--memory", software_directory / "train"])):
        command = [DRAGOMAN_EXECUTABLE, "translate", "empty", "--output", name, "--model", model, *options]
        measure_command(command, work_directory)
        print(f"{name}: {(work_directory / LOG_FILE).read_text().splitlines()[-1]}")
        strings = read_strings(work_directory / name)
        hypotheses = [remove_accelerators(*pair)[1] for pair in strings]
        empty_count = sum(not translation for _, translation in strings)
        copy_count = sum(
            translation == source != reference
            for (source, translation), (_, reference) in zip(strings, human_strings, strict=True)
        )
        exact_count = sum(map(str.__eq__, hypotheses, references, strict=True))
        print(f"  {count_compiled_files(work_directory / name)}")
        print(f"  {count_pofilter_failures(work_directory / name, pofilter)}")
        print(f"  {empty_count / len(strings):.2%} are empty")
        print(f"  {copy_count / len(strings):.2%} equal the source where the human translation does not")
        print(
            f"  without accelerators: BLEU {compute_bleu(hypotheses, references, tokenizer='13a'):.1f}, "
            f"chrF {corpus_chrf(hypotheses, [references]).score:.1f}, {exact_count:,} equal the human's",
            flush=True,
        )


def generate_sentences(software_directory: Path, count: int) -> list[str]:
    """Return distinct sentences, because a document translates a repeated one only once."""
    sources = {source for source, _ in read_text_pairs(software_directory / "train", ("en", "de"))}
    phrases = sorted(source for source in sources if re.fullmatch(r"[A-Z][a-z]+( [A-Za-z]+){1,5}", source))
    generator = random.Random(0)
    sentences: dict[str, None] = {}
    while len(sentences) < count:
        sentences[f"{generator.choice(phrases)}, {generator.choice(phrases).lower()}."] = None
    return list(sentences)


def format_cue(index: int, text: str, decimal_mark: str) -> str:
    time = f"{index // 3600:02}:{index // 60 % 60:02}:{index % 60:02}{decimal_mark}"
    return f"{index + 1}\n{time}000 --> {time}900\n{text.replace(', ', ',\n')}\n\n"


XLIFF_START = '<xliff version="1.2"><file original="a" datatype="html" source-language="en"><body>\n'
# For each extension: the file's start and end, the markup of a bold word, and a function that formats one sentence.
LAYOUTS: dict[str, tuple[str, str, str, Callable[[int, str], str]]] = {
    "txt": ("", "", r"<b>\g<0></b>", lambda _, text: f"{text}\n"),
    "pot": ("", "", r"<b>\g<0></b>", lambda index, text: f'#: a.c:{index}\nmsgid "{text}"\nmsgstr ""\n\n'),
    "xlf": (
        XLIFF_START,
        "</body></file></xliff>\n",
        r'<g id="1">\g<0></g>',
        lambda index, text: f'<trans-unit id="{index}"><source>{text}</source></trans-unit>\n',
    ),
    "html": ("<!DOCTYPE html>\n", "", r"<b>\g<0></b>", lambda _, text: f"<p>{text}</p>\n"),
    "md": ("", "", r"**\g<0>**", lambda _, text: f"{text}\n\n"),
    "srt": ("", "", r"<b>\g<0></b>", lambda index, text: format_cue(index, text, ",")),
    "vtt": ("WEBVTT\n\n", "", r"<b>\g<0></b>", lambda index, text: format_cue(index, text, ".")),
}


def write_document(path: Path, sentences: list[str]) -> None:
    start, end, bold, format_sentence = LAYOUTS[path.suffix[1:]]
    texts = (text if index % MARKUP_INTERVAL else re.sub(r"^\w+", bold, text) for index, text in enumerate(sentences))
    path.write_text(start + "".join(format_sentence(index, text) for index, text in enumerate(texts)) + end)


def measure_speed(software_directory: Path, model: Path, work_directory: Path, sizes: list[int]) -> None:
    sentences = generate_sentences(software_directory, max(sizes))
    for size in sizes:
        seconds: dict[str, list[float]] = {extension: [] for extension in LAYOUTS}
        for extension in LAYOUTS:
            write_document(work_directory / f"in.{extension}", sentences[:size])
        for _ in range(REPEAT_COUNT if size <= MAX_REPEATED_SIZE else 1):
            for extension, times in seconds.items():
                command = [DRAGOMAN_EXECUTABLE, "translate", f"in.{extension}", "--model", model]
                times.append(measure_command(command, work_directory, stdout=subprocess.DEVNULL).seconds)
        line_seconds = statistics.median(seconds.pop("txt"))
        ratios = (f"{extension} {statistics.median(times) / line_seconds:.2f}" for extension, times in seconds.items())
        print(
            f"{size:,} sentences take {line_seconds:.2f} s as lines. Relative to that: {', '.join(ratios)}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("software", type=Path, help="a directory with German MO files in train/ and gimp/")
    parser.add_argument("--project", type=Path, required=True, help="a project that has trained en-de on train/")
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 100_000], help="the numbers of sentences to time")
    parser.add_argument("--keep", type=Path, help="a new directory for the translated catalogues")
    arguments = parser.parse_args()
    software_directory, model = arguments.software.resolve(), (arguments.project / "models/translator").resolve()
    with tempfile.TemporaryDirectory() as work_directory:
        if arguments.only != "speed":
            measure_quality(software_directory, model, Path(work_directory))
            if arguments.keep:
                shutil.copytree(work_directory, arguments.keep)
        if arguments.only != "quality":
            measure_speed(software_directory, model, Path(work_directory), arguments.sizes)


if __name__ == "__main__":
    main()
