"""Describes the corpus, and what cleaning did to it, in one page."""

from dragoman.console import log_message
from dragoman.corpus.tables import read_dropped_examples, read_pairs, read_side, sample_side
from dragoman.files import read_json, write_lines
from dragoman.params.base import ParamsFile
from dragoman.project.paths import HELD_OUT_SPLITS, ProjectPaths
from dragoman.reports.corpus import SideStatistics, render_corpus_report
from dragoman.text.normalisation import TextSettings
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import SIDES

WORD_COUNT_SAMPLE_PAIRS = 500_000
EXAMPLES_PER_FILTER = 5


def write_corpus_report(params: ParamsFile, paths: ProjectPaths) -> None:
    table = paths.get_table("train")
    tokenizers = TokenizerPair.load(paths.vocabulary)
    text = TextSettings.from_dict(read_json(paths.text_settings))
    held_out_pairs = {split: read_pairs(paths.get_table(split)) for split in HELD_OUT_SPLITS}
    statistics = []
    for index, (side, language) in enumerate(zip(SIDES, text.languages, strict=True)):
        held_out = {split: list(map(text.normalisers[index], pairs[index])) for split, pairs in held_out_pairs.items()}
        sample = sample_side(table, side, WORD_COUNT_SAMPLE_PAIRS)
        chunks = read_side(table, side, label=f"profile {language}")
        statistics.append(SideStatistics.from_sentences(language, chunks, sample, held_out, tokenizers[index]))
    page = render_corpus_report(
        read_json(paths.corpus_summary),
        read_dropped_examples(paths.get_table("dropped"), EXAMPLES_PER_FILTER),
        statistics,
        sampled_pairs=len(sample),
        synthetic=read_json(paths.corpus_origin)["synthetic"],
    )
    write_lines(paths.corpus_report, [page])
    log_message(f"The corpus report is {paths.corpus_report}")
