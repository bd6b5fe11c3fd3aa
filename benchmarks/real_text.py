"""Measures what a trained model keeps of real text. The probes are edits of a project's held-out sentences.

python -m benchmarks.real_text PROJECT [--split test]
"""

import argparse
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from sacrebleu.metrics import BLEU

from dragoman import Translator
from dragoman.console import format_table
from dragoman.corpus.tables import read_pairs
from dragoman.decoding.lines import Translation
from dragoman.evaluation.metrics import choose_bleu_tokenizer
from dragoman.evaluation.robustness import build_variants, contains_text, generate_number, score_variants, swap_words
from dragoman.project.paths import ProjectPaths
from dragoman.text.alignment import WordAligner
from dragoman.text.glossary import Glossary
from dragoman.text.placeholders import MaskedText
from dragoman.text.segmentation import WORD

CODES = ["%s", "%d", "%1", "%PRODUCTNAME", "%count%", "$(ARG1)", "{name}", "--dry-run", "/etc/app.conf", "%.*s"]
CODES += ["https://example.org/a?b=1", "info@example.org", "&lt;script&gt;"]
SYMBOLS = ["😀", "👨‍👩‍👧", "🇩🇪", "®", "❤️", "→", "∞", "Москва", "서울"]
# Model-written, and different from the names in the evaluation report.
NAMES = """Aberystwyth Bratislava Chukwuemeka Dnipro Eindhoven Fujiwara Guadalajara Hrvoje Iphigenia Jyväskylä Kowalczyk
Lindqvist Mbappé Nakamura Oyelaran Przemysław Quetzaltenango Rajendra Siobhan Thessaloniki Ulaanbaatar Vasquez Windhoek
Xiaoming Yevgeny Zanzibar Marisol Bartholomew Ingeborg Valentina Casablanca Santorini""".split()  # noqa: SIM905
EDGES = [("  ", "\t"), ("\n", ""), ("", " "), ("\t", "\r\n")]
SINGLE_WORD_COUNT = 300

Row = list[str]


def generate_number_or_code(generator: random.Random) -> str:
    code = f"{generator.choice(['A', 'XK', 'RT-'])}{generator.randint(100, 99_999)}"
    return code if generator.random() < 0.15 else generate_number(generator)


def format_fraction(results: list[bool]) -> str:
    return f"{sum(results) / len(results):.1%} of {len(results):,}"


class Prober:
    """Builds each kind of probe from a held-out set, and translates it with the model's defaults."""

    def __init__(self, paths: ProjectPaths, split: str) -> None:
        self.translator = Translator.load(paths.converted_model)
        self.sources, self.references = read_pairs(paths.get_table(split))
        self.pairs = list(zip(self.sources, self.references, strict=True))
        self.aligner = WordAligner([*self.pairs, *zip(*read_pairs(paths.get_table("train")), strict=True)])
        self.tokenizer = choose_bleu_tokenizer(self.translator.codec.text.target_language)
        self.links = [(*pair, links) for pair in self.pairs if (links := self.aligner.align(*pair))]

    def translate(self, sources: list[str], glossary: Glossary | None = None) -> list[Translation]:
        return [best for (best,) in self.translator.n_best(sources, 1, glossary=glossary)]

    def build_row(self, name: str, kept: list[bool], translations: list[Translation], check: str) -> Row:
        fallbacks = [check in translation.flags for translation in translations]
        return [name, format_fraction(kept), f"{sum(fallbacks) / len(fallbacks):.1%} flagged as {check}"]

    def probe_swaps(self, name: str, generate: Callable[[random.Random], str], check: str) -> Row:
        sources, _, inserted = swap_words(self.sources, self.references, self.aligner, generate)
        translations = self.translate(sources)
        kept = [contains_text(output.text, text) for output, text in zip(translations, inserted, strict=True)]
        return self.build_row(name, kept, translations, check)

    def probe_symbols(self) -> Row:
        generator = random.Random(0)
        symbols, sources = [], []
        for source, _, links in self.links:
            offset = generator.choice([generator.choice(links).source_end, len(source) - 1])
            symbols.append(generator.choice(SYMBOLS))
            sources.append(f"{source[:offset]} {symbols[-1]}{source[offset:]}")
        translations = self.translate(sources)
        kept = [output.text.count(symbol) == 1 for output, symbol in zip(translations, symbols, strict=True)]
        return self.build_row("Symbols", kept, translations, "placeholders")

    def probe_tags(self) -> Iterator[Row]:
        generator = random.Random(0)
        sources, phrases = [], []
        for source, reference, links in self.links:
            start, end, target_start, target_end = generator.choice(links)
            sources.append(f"{source[:start]}<b>{source[start:end]}</b>{source[end:]}")
            phrases.append(reference[target_start:target_end])
        translations = self.translate(sources)
        texts = [translation.text for translation in translations]
        kept = [text.count("<b>") == text.count("</b>") == 1 for text in texts]
        yield self.build_row("Tags", kept, translations, "tags")
        contents = [match[1] if (match := re.search("<b>(.*)</b>", text)) else "" for text in texts]
        yield ["Tags nested around text", format_fraction([bool(WORD.search(content)) for content in contents]), ""]
        is_enclosed = [
            phrase in content for phrase, content, text in zip(phrases, contents, texts, strict=True) if phrase in text
        ]
        yield ["Tags around the reference's word, if the output has it", format_fraction(is_enclosed), ""]

    def probe_edges(self) -> Row:
        edges = [EDGES[index % len(EDGES)] for index in range(len(self.sources))]
        sources = [start + source.strip() + end for source, (start, end) in zip(self.sources, edges, strict=True)]
        texts = self.translator.translate(sources)
        kept = [text == start + text.strip() + end for text, (start, end) in zip(texts, edges, strict=True)]
        return ["Edge whitespace", format_fraction(kept), ""]

    def probe_single_words(self) -> Row:
        """Use the set's words, aligned or not. In a script without spaces, only aligned phrases are known as words."""
        words = {word for source in self.sources for word in WORD.findall(source) if len(word) > 2}
        words |= {source[link.source_start : link.source_end] for source, _, links in self.links for link in links}
        texts = self.translator.translate(random.Random(0).sample(sorted(words), min(len(words), SINGLE_WORD_COUNT)))
        outputs = [text.lower().split() for text in texts]
        is_short = [0 < len(output) == len(set(output)) <= 3 for output in outputs]
        return ["Single words in at most three words", format_fraction(is_short), ""]

    def probe_casing(self) -> Iterator[Row]:
        variants = build_variants(self.sources, self.references, self.aligner)
        del variants["numbers"], variants["names"]
        scores = score_variants(variants, self.translator.translate, self.tokenizer)
        for name, result in scores["variants"].items():
            yield [f"Caseless BLEU, {name}", f"{result['bleu']:.2f}", scores["signature"]]

    def probe_glossary(self) -> Iterator[Row]:
        """Use the aligned phrases that every reference translates the same way."""
        terms = {}
        for source, reference, links in self.links:
            terms |= {source[start:end]: reference[left:right] for start, end, left, right in links}

        def list_terms(glossary: Glossary) -> list[list[str]]:
            return [[span.text for span in glossary.mask_terms(MaskedText(text)).spans] for text in self.sources]

        while contradicted := {
            term
            for line_terms, reference in zip(list_terms(Glossary(terms.items())), self.references, strict=True)
            for term in line_terms
            if term not in reference
        } & set(terms.values()):
            terms = {source: target for source, target in terms.items() if target not in contradicted}
        glossary = Glossary(terms.items())
        translations = self.translate(self.sources, glossary)
        occurrences = [
            (term, output)
            for line_terms, output in zip(list_terms(glossary), translations, strict=True)
            for term in line_terms
        ]
        kept = [term.lower() in output.text.lower() for term, output in occurrences]
        yield self.build_row("Glossary terms", kept, [output for _, output in occurrences], "terms")
        metric = BLEU(tokenize=self.tokenizer)
        for name, outputs in {"with": translations, "without": self.translate(self.sources)}.items():
            score = metric.corpus_score([output.text for output in outputs], [self.references]).score
            yield [f"BLEU {name} the glossary", f"{score:.2f}", str(metric.get_signature())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a project in which `dvc repro` has run")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    arguments = parser.parse_args()
    prober = Prober(ProjectPaths(arguments.project), arguments.split)
    rows = [
        prober.probe_swaps("Prices, times and codes", generate_number_or_code, "numbers"),
        prober.probe_swaps("Placeholders", lambda generator: generator.choice(CODES), "placeholders"),
        prober.probe_swaps("Names", lambda generator: generator.choice(NAMES), "placeholders"),
        prober.probe_symbols(),
        *prober.probe_tags(),
        prober.probe_edges(),
        prober.probe_single_words(),
        *prober.probe_casing(),
        *prober.probe_glossary(),
    ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
