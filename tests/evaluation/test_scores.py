import json
import random
import subprocess
import sys

import lxml.html
import pytest

from dragoman.cli.compare import compare_systems
from dragoman.errors import DragomanError
from dragoman.evaluation.comparison import Comparison, System
from dragoman.evaluation.metrics import choose_bleu_tokenizer, compute_bleu
from dragoman.evaluation.scorer import Scorer, compute_bleu_by_length, count_faults, evaluate_set
from dragoman.evaluation.texts import SetTexts
from dragoman.files import write_lines
from dragoman.reports.comparison import describe_comparison
from dragoman.text.normalisation import Normaliser

SENTENCES = [f"This is sentence number {number} of very many." for number in range(80)]


def corrupt_sentences(seed, rate=0.2):
    """Return SENTENCES with a fraction `rate` of the words replaced or deleted."""
    generator = random.Random(seed)
    return [
        " ".join(word if generator.random() > rate else generator.choice(["x", ""]) for word in sentence.split())
        for sentence in SENTENCES
    ]


def build_system(name, hypotheses, references=SENTENCES, tokenizer="13a", **params):
    params = {key.replace("_", ".", 1): str(value) for key, value in params.items()}
    return System(name, SetTexts(SENTENCES, [references], hypotheses, {}), tokenizer, params, name)


def test_bleu_is_cased_and_each_order_adds_its_precision():
    scorer = Scorer([["a b c d e"]], "13a")
    scores = scorer.compute_scores(["A b c d e"])
    expected = [4 / 5, (3 / 5) ** (1 / 2), (2 / 5) ** (1 / 3), (1 / 5) ** (1 / 4)]
    assert [scores[f"bleu_{order}"] / 100 for order in (1, 2, 3, 4)] == pytest.approx(expected, abs=1e-4)
    assert scores["bleu"] == scores["bleu_4"] == round(compute_bleu(["A b c d e"], ["a b c d e"], tokenizer="13a"), 2)
    assert "case:mixed|eff:no|tok:13a" in scorer.signatures["bleu"]


def test_scores_intervals_and_p_values_match_the_sacrebleu_command(tmp_path):
    files = {
        "ref": SENTENCES,
        "ref2": corrupt_sentences(0),
        "base": corrupt_sentences(1),
        "system": corrupt_sentences(2),
    }
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)

    def run_sacrebleu(*options):
        arguments = [sys.executable, "-m", "sacrebleu", "ref", "ref2", "-w", "2", "-q", *options]
        return subprocess.check_output(arguments, cwd=tmp_path, text=True)

    scorer = Scorer([files["ref"], files["ref2"]], "13a")
    scores = scorer.compute_scores(files["system"])
    expected_bleu, expected_chrf = json.loads(run_sacrebleu("-i", "system", "-m", "bleu", "chrf", "--confidence"))
    assert (scores["bleu"], scores["chrf"]) == (expected_bleu["score"], expected_chrf["score"])
    assert expected_bleu["confidence"].endswith(f"± {scores['bleu_ci']:.2f}")
    assert f"ratio = {scores['length_ratio']:.3f}" in expected_bleu["verbose_score"]
    p_value = scorer.compute_p_value(files["base"], files["system"])
    assert 0.01 < p_value < 0.9
    assert f"p = {p_value:.4f}" in run_sacrebleu("-i", "base", "system", "--paired-bs", "-f", "text")


@pytest.mark.parametrize(
    "compute_score",
    [
        lambda hypotheses, references: Scorer([references], "13a").compute_scores(hypotheses),
        lambda hypotheses, references: compute_bleu(hypotheses, references, tokenizer="13a"),
    ],
)
def test_unequal_lengths_and_nested_references_are_rejected(compute_score):
    with pytest.raises(DragomanError, match="5 translations for 80 references"):
        compute_score(SENTENCES[:5], SENTENCES)
    with pytest.raises(TypeError, match="flat list"):
        compute_score(SENTENCES, [[sentence] for sentence in SENTENCES])


def test_bleu_tokenizer_depends_on_the_language():
    assert list(map(choose_bleu_tokenizer, ["de", "zh-CN", "cmn", "HI", "ja"])) == ["13a", "zh", "zh", "intl", "char"]


def test_only_a_normalising_model_gets_a_normalised_score():
    normaliser = Normaliser(lowercase=True, remove_punctuation=True)
    texts = SetTexts(SENTENCES, [SENTENCES], list(map(normaliser, SENTENCES)), {})
    scores = evaluate_set(texts, "13a", normaliser, 100)["scores"]
    assert scores["bleu"] < 80 < 100 == scores["bleu_normalised"]
    assert "bleu_normalised" not in evaluate_set(texts, "13a", Normaliser(), 100)["scores"]


def test_sources_longer_than_any_in_training_get_a_separate_bucket():
    sources = ["a " * 5, "a " * 6, "a " * 10, "a " * 40]
    references = SENTENCES[:4]
    hypotheses = [*references[:3], "no"]
    buckets = compute_bleu_by_length(Scorer([references], "13a"), sources, hypotheses, longest_in_training=19)
    assert [tuple(bucket.values())[1:] for bucket in buckets] == [(True, 1, 100), (True, 2, 100), (False, 1, 0)]


def test_empty_and_looping_outputs_are_counted():
    hypotheses = ["", "a red car in a red car in a red car", "ha ha ha ha", "a man and a man", ""]
    assert count_faults(hypotheses, ["x", "x", "ha ha ha ha", "x", ""]) == {"empty": 1, "repeated": 1}


def test_comparison_reports_significance_and_the_standard_deviation_over_seeds():
    systems = [
        build_system("first", corrupt_sentences(1), train_seed=1, decode_beam_size=4),
        build_system("itself", corrupt_sentences(1), train_seed=1, decode_beam_size=5),
        build_system("reseeded", corrupt_sentences(2), train_seed=2, decode_beam_size=4),
        build_system("better", corrupt_sentences(3, 0.02), train_seed=1, decode_beam_size=8),
    ]
    comparison = Comparison(systems)
    lines = describe_comparison(comparison, "valid").splitlines()
    expected_verdicts = {"itself": "No difference", "reseeded": "not significant", "better": "significantly better"}
    for name, verdict in expected_verdicts.items():
        assert next(line for line in lines if name in line).endswith(verdict)
    assert comparison.differing_params == ["decode.beam_size", "train.seed"]
    first_bleu = comparison.scores[0]["bleu"]
    reseeded_bleu = comparison.scores[2]["bleu"]
    (group,) = comparison.group_by_seed()
    assert group.names == ["first", "reseeded"]
    assert group.mean == pytest.approx((first_bleu + reseeded_bleu) / 2)
    assert group.standard_deviation == pytest.approx(abs(first_bleu - reseeded_bleu) / 2**0.5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"references": corrupt_sentences(0)}, "different sentences"), ({"tokenizer": "intl"}, "different signatures")],
)
def test_scores_from_different_sets_or_signatures_are_not_ranked(overrides, message):
    with pytest.raises(DragomanError, match=message):
        Comparison([build_system("a", SENTENCES), build_system("b", SENTENCES, **overrides)])


def test_files_are_compared_and_a_wrong_line_count_is_rejected(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    markup = "<script>alert(1)</script>"
    files = {"ref": SENTENCES, "old": SENTENCES, "new": [markup, "=1+1", *SENTENCES[2:]], "short": SENTENCES[1:]}
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)
    compare_systems(["old", "new"], "valid", ["ref"], None, tmp_path / "page.html")
    assert "100.00" in capsys.readouterr().out
    page = lxml.html.parse(tmp_path / "page.html")
    assert {cell.text_content().strip() for cell in page.xpath("//tr[@class='ours']/td")} == {markup, "=1+1"}
    assert not page.xpath("//script")
    with pytest.raises(DragomanError, match="short has 79 lines, but ref has 80"):
        compare_systems(["old", "short"], "valid", ["ref"], None, None)
