"""Masking spans, restoring them into any model output, and the augmented pairs that teach their positions."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.text.augmentation import augment_pairs
from dragoman.text.codes import PLACEHOLDER, PLACEHOLDER_TOKENS, UNNUMBERED_PLACEHOLDER
from dragoman.text.placeholders import Segment, insert_placeholders, normalise_masked
from dragoman.text.restoration import restore_spans
from tests.helpers import NUMBERS, generate_number_pairs

A, B, C, D = PLACEHOLDER_TOKENS
SPANS = ["Info@Example.org", "https://example.org/a?b=1&amp;c=%20", "www.example.org/Wiki_(x)", "%s", "%(name)s"]
SPANS += ["%1$d", "%.2f", "{name}", "{0:>3}", "{}", "{{ user.name }}", "${HOME}", "✉", C, "first_last@example.org"]
SPANS += ["%.2e", "%hd", "%(name)r", "{count, number}", "{name: >10}", "https://example.org/wiki/東京"]
SPANS += ["%1", "%PRODUCTNAME", "%count%", "$(ARG1)", "$name$", "%.*s", "%<PRIuMAX>", "--dry-run", "/etc/app.conf"]
SPANS += ["%%", "%lu", "$1", "file_name", "notes.txt", r"C:\Users\me", "`git log`", "&lt;script&gt;", "&amp;lt;"]
SPANS += ["/home/jürgen/Bücher", "src/main/app.rs", "file:///home/user/notes", "ssh://git@host/x", "mailto:a@b.org"]
SPANS += ["example.com", r"C:\Program Files\new\app.exe", "`echo 'a b'`", "__init__", "max__size", "std::vector::size"]
SPANS += ["{{ fmt(x, {short: true}) }}", "{% if a %}", "<%= user.name %>", "<a download>", "\x1b[1m", "1" * 30]
SPANS += ["RT-82519", "A380", "12-AB-345"]
SPANS += ["<b>", '<a href="x?a=1>2" hidden>', "<x2/>", "😀", "👨‍👩‍👧", "🇩🇪", "👍🏽", "1️⃣", "®"]
MODEL_OUTPUTS = st.lists(st.sampled_from(["x", "yz", " ", " ", ".", "汉", "✉", *PLACEHOLDER_TOKENS]), max_size=14)


def mask(text):
    return normalise_masked(Segment(text).mask_codes())


@pytest.mark.parametrize("span", SPANS)
def test_span_is_masked_whole_without_surrounding_punctuation(span):
    for template in ["Sieh #.", "(#)", "#, dann", "„#“", "请看#。"]:
        masked = mask(template.replace("#", span))
        assert masked.text == template.replace("#", UNNUMBERED_PLACEHOLDER)
        assert [item.text for item in masked.spans] == [span]


@pytest.mark.parametrize(
    "text",
    [
        *["50% sure", "eine 5%ige Lösung", "5 %ige", "100 % da", "%50 indirim", "a { b } c", "Awww.Nice"],
        *[
            "und/oder",
            "km/h",
            "a < b > c",
            "Ein- und Ausgang",
            "T-Shirt",
            "ja -- nein",
            "30 °C",
            "`so' und `so'",
            "<no description>",
            "ein 3D-Film",
            "EIN 10-JÄHRIGER",
            "$12.50",
        ],
    ],
)
def test_plain_text_has_no_spans(text):
    assert mask(text) == (text, ())


def test_adjacent_fields_are_separate_spans():
    assert [span.text for span in mask("%Y%m%d %s_%s %d%% %1%2").spans] == [
        *["%Y", "%m", "%d", "%s", "%s", "%d", "%%", "%1", "%2"]
    ]


def test_placeholder_has_no_spaces_in_a_script_without_them():
    assert mask("打开 %s 时 😀 OK").get_model_input() == f"打开{A}时{B} OK"


def test_entity_for_a_placeholder_token_is_removed():
    assert mask("a &#xFDD0; %s").text == f"a {UNNUMBERED_PLACEHOLDER}"


@given(st.lists(st.sampled_from(SPANS), max_size=9))
def test_a_model_that_copies_its_input_restores_the_text(spans):
    masked = mask(" und ".join(spans))
    assert restore_spans(masked.get_model_input(), masked) == (" und ".join(spans), [])


@given(st.integers(0, 9), MODEL_OUTPUTS)
def test_each_span_is_restored_once_for_any_model_output(count, output):
    spans = [f"{{field{index}}}" for index in range(count)]
    restored, _ = restore_spans("".join(output), mask(" und ".join(spans)))
    assert [restored.count(span) for span in spans] == [1] * count
    assert not PLACEHOLDER.search(restored)


@given(MODEL_OUTPUTS)
def test_positional_fields_keep_their_order_for_any_model_output(output):
    restored, _ = restore_spans("".join(output), mask("Fehler %d {name} beim %s von %lu und %f in %c"))
    assert re.findall("%l?[a-z]", restored) == ["%d", "%s", "%lu", "%f", "%c"]


@given(MODEL_OUTPUTS)
def test_tags_keep_their_tree_for_any_model_output(output):
    source = "Ein <b>sehr <i>großer</i></b> Hund <x/> und <u>Kater</u> da"
    restored, _ = restore_spans("".join(output), mask(source))
    root = ElementTree.fromstring(f"<p>{restored}</p>")
    parents = {child.tag: parent.tag for parent in root.iter() for child in parent}
    assert parents == {"b": "p", "i": "b", "x": "p", "u": "p"}


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Ein <b>großer</b> Hund.", f"A {A} big {B} dog.", "A <b>big</b> dog."),
        ("Ein <b>großer</b> Hund.", f"A {A} {B} big dog.", "A <b>big</b> dog."),
        ("Ein <b>großer</b> Hund.", f"A {B} big {A} dog.", "A <b>big</b> dog."),
        ("Ein <b>großer</b> Hund.", "A large dog.", "A <b>large</b> dog."),
        ("Er <b>sah</b> <i>es</i> nie", f"He {C} it {D} {A} saw {B}", "He <i>it</i> <b>saw</b>"),
        ("一只<b>大</b>狗", f"A {A} big {B} dog", "A <b>big</b> dog"),
        ("A <b>big</b> dog", f"一只{A}大{B}狗", "一只<b>大</b>狗"),
        ("Ein Acme® Rad.", f"An Acme {A} wheel.", "An Acme® wheel."),
        ("Es hat %d%% Rest", f"It has {A} {B} left", "It has %d%% left"),
        ("Öffne %PRODUCTNAME jetzt", f"Open{A}now", "Open %PRODUCTNAME now"),
        ("Das ist H<sub>2</sub>O da", f"That is H {A} 2 {B} O there", "That is H<sub>2</sub>O there"),
        ("有<b>3</b>只狗", f"Has {A} 3 {B} dogs", "Has <b>3</b> dogs"),
        ("Nimm {b} vor {a}", f"Take {B} after {A}", "Take {a} after {b}"),
    ],
)
def test_spans_get_the_expected_positions_and_spaces(source, output, expected):
    assert restore_spans(output, mask(source))[0] == expected


def test_corpus_pair_gets_matching_placeholders_for_spans_on_both_sides():
    sources, targets = ["{a} vor {b}: %s", "Ein <b>Hund</b>."], ["{b} after {a}: %d", "A <b>dog</b>."]
    assert insert_placeholders(sources, targets) == (
        [f"{A} vor {B}: %s", f"Ein {A} Hund {B}."],
        [f"{B} after {A}: %d", f"A {A} dog {B}."],
    )


def test_augmentation_follows_the_alignment_despite_reordering():
    pairs = generate_number_pairs(400)
    sources = [source.removesuffix(".") for source, _ in pairs]
    reversed_targets = [" ".join(reversed(target.removesuffix(".").split())) for _, target in pairs]
    augmented = list(zip(*augment_pairs(sources, reversed_targets, 200), strict=True))
    assert len(augmented[200:]) > 5
    assert set(augmented[200:]) <= NUMBERS.items()
    replaced_count = 0
    for source, target in augmented[:200]:
        source_words, target_words = [NUMBERS.get(word, word) for word in source.split()], target.split()
        assert sorted(source_words) == sorted(target_words)
        assert "".join(PLACEHOLDER.findall(source)) in PLACEHOLDER_TOKENS * 2
        replaced_count += source_words == target_words[::-1]
    assert replaced_count > 50


def test_declared_spans_are_masked_and_must_not_overlap():
    text = "eins [x] fünf https://example.org/a Acme drei."
    masked = Segment(text, inline_codes=[(5, 8)], terms=[(36, 40, "ACME Ltd")]).mask_codes()
    assert [span.text for span in masked.spans] == ["[x]", "https://example.org/a", "ACME Ltd"]
    with pytest.raises(ValueError, match="overlaps another span"):
        Segment(text, inline_codes=[(5, 8), (7, 9)]).mask_codes()
