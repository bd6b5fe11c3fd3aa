from collections import Counter

import lxml.html
import pytest

from dragoman.corpus.tables import read_dropped_examples
from dragoman.reports.corpus import SideStatistics, count_words, render_corpus_report
from tests.helpers import CleanedCorpus, generate_number_pairs


def test_count_words_keeps_combining_characters_and_splits_chinese_by_character():
    assert count_words(["क्या है? The, the", "Tom很好"]) == Counter(["क्या", "है", "the", "the", "tom", "很", "好"])


def test_side_statistics_measure_lengths_and_coverage(toy):
    train = ["eins zwei", "eins", "zwei eins drei"]
    side = SideStatistics.from_sentences(
        "de", [train[:1], train[1:]], train, {"test": ["eins 好", "vier zwei"]}, toy.vocabulary
    )
    assert (side.mean_length, side.mean_words, side.max_words, len(side.word_counts)) == (9, 2, 3, 3)
    assert side.distinct_characters == len(set("".join(train)))
    coverage = side.coverage["test"]
    assert (coverage.word_fraction, coverage.character_fraction) == pytest.approx((2 / 4, 12 / 13))


def test_report_escapes_html_masks_addresses_and_is_deterministic(toy, tmp_path):
    markup = "<script>alert(1)</script> <img src=x> यह 你好"
    invalid_pairs = [(markup, ""), ("=1+1", ""), ("anna@example.org", "anna @ example. org")]
    cleaned = CleanedCorpus(tmp_path, generate_number_pairs(50) + invalid_pairs)
    sources, targets = map(list, zip(*cleaned.train, strict=True))
    sides = [
        SideStatistics.from_sentences(language, [sentences], sentences, {"test": sentences}, toy.vocabulary)
        for language, sentences in {"de": sources, "en": targets}.items()
    ]
    arguments = cleaned.summary, read_dropped_examples(cleaned.output / "dropped.parquet", 5), sides, 50, False
    page = render_corpus_report(*arguments)
    tree = lxml.html.fromstring(page)
    assert {markup, "=1+1"} <= {cell.text_content().strip() for cell in tree.iter("td")}
    assert not tree.xpath("//script | //img | //link")
    assert len(tree.xpath("//svg")) == 4
    assert "anna" not in page
    assert page == render_corpus_report(*arguments)
