"""What a translation keeps of real text. All sample text is model-written."""

import re
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dragoman import Translator
from dragoman.decoding.lines import join_sentences, search_lines
from dragoman.decoding.options import Hypothesis, SearchOptions
from dragoman.errors import DragomanError
from dragoman.text.checks import find_failed_checks
from dragoman.text.codec import Codec
from dragoman.text.codes import PLACEHOLDER_TOKENS
from dragoman.text.glossary import Glossary
from dragoman.text.lexicon import LEXICON_FILE, Lexicon
from dragoman.text.lexicon_training import train_lexicon
from dragoman.text.normalisation import Normaliser, TextSettings
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_subword_tokenizer

A, B, C, D = PLACEHOLDER_TOKENS
PAIRS = [
    ("Ein Hund rennt über die Straße.", "A dog runs across the street."),
    ("Eine Frau steht neben der Wiese.", "A woman stands by the meadow."),
    ("Ein Mann liest in der Zeitung „Heute“ und lacht.", 'A man reads the paper "Today" and laughs.'),
    ("Ein Kind sieht 3 Hunde (rot) für 7 €.", "A child sees three dogs (red) for € 7."),
    *((f"Das ist die Nummer {letter}.", f"That is a number {letter}.") for letter in "bcdfgjkpqvwxyz"),
] * 10
OPTIONS = SearchOptions(beam_size=4, length_penalty=1.0, max_length_ratio=30.0)


@pytest.fixture(scope="module")
def codec():
    sources, targets = map(list, zip(*PAIRS, strict=True))
    tokenizer = train_subword_tokenizer(sources + targets, len(PAIRS), 500)
    settings = TextSettings("de", "en", Normaliser())
    return Codec(TokenizerPair(tokenizer, tokenizer), settings, 200, 1.0, train_lexicon(sources, targets, True))


class ScriptedEngine:
    """Answers each input with the beam that a function gives, so that a test controls the model's mistakes."""

    def __init__(self, tokenizer, respond):
        self.tokenizer, self.respond, self.inputs = tokenizer, respond, []

    def search(self, queries, options, on_progress):
        texts = [self.tokenizer.decode(query.ids) for query in queries]
        self.inputs += texts if options.beam_size == OPTIONS.beam_size else []
        return [
            [Hypothesis(ids[:-1], -1.0, -1.0) for ids in self.tokenizer.encode(self.respond(text)[: options.beam_size])]
            for text in texts
        ]


def translate(codec, source, respond=lambda text: [text], glossary=None):
    """Return the translation and the inputs that the model read. By default the model copies its input."""
    engine = ScriptedEngine(codec.tokenizers.source, respond)
    (parts,) = search_lines(codec, engine, [source], OPTIONS, glossary=glossary and Glossary(glossary.items()))
    return join_sentences(codec, parts, OPTIONS)[0], engine.inputs


@pytest.mark.parametrize(
    ("source", "inputs"),
    [
        ("  Name:\t", ["Name:"]),
        ("Ein Hund\r\nEin Mann\tEin Kind\n", ["Ein Hund", "Ein Mann", "Ein Kind"]),
        ("(Ein Mann liest)", ["Ein Mann liest"]),
        ("- <i>Ein Mann liest.</i> 😀", ["Ein Mann liest."]),
        ("<b>Ein Hund rennt.</b> Ein Mann liest.", ["Ein Hund rennt.", "Ein Mann liest."]),
        ("Ein <b>roter</b> Hund<br/>Ein Mann", [f"Ein {A} roter {B} Hund", "Ein Mann"]),
        ("Ein Kind lacht 👨‍👩‍👧 🇩🇪.", ["Ein Kind lacht."]),
        ("Ein Kind steht in 北京 und lacht ∞.", [f"Ein Kind steht in {A} und lacht {B}."]),
        ("Eine Frau steht in Ljubljana neben Tomasz Okonkwo.", [f"Eine Frau steht in {A} neben {B}."]),
        ("Ein Straßenhund liest Zeitungen.", ["Ein Straßenhund liest Zeitungen."]),
        ("Ein Mann liest &lt;script&gt; &amp; lacht.", [f"Ein Mann liest {A} {B} lacht."]),
        ("Ein Mann liest &quot;Heute&quot; vor.", ['Ein Mann liest "Heute" vor.']),
        ("Ein Hund " + "." * 600 + " Ein Mann", ["Ein Hund", "Ein Mann"]),
        ("\u200fEin Hund mit 10² und −3 da.\u200e", [f"Ein Hund mit {A} und {B} da."]),
        ("1  +2 = (3) ... 4,5;  -6 % ±7", []),
        (
            "Eine Frau steht neben der Wiese und ein Hund rennt\nüber die Straße.",
            ["Eine Frau steht neben der Wiese und ein Hund rennt über die Straße."],
        ),
    ],
)
def test_model_reads_plain_sentences_and_the_rest_is_restored(codec, source, inputs):
    codec = replace(codec, lexicon=replace(codec.lexicon, words=[*codec.lexicon.words, "Name"]))
    translation, actual_inputs = translate(codec, source)
    assert (translation.text, actual_inputs, translation.flags) == (source, inputs, ())


@pytest.mark.parametrize("recase", [str.upper, str.title, str.lower])
def test_model_reads_the_usual_casing_and_capitals_are_restored(codec, recase):
    source, target = PAIRS[0]
    translation, inputs = translate(codec, recase(source), lambda _: [target])
    assert (inputs, translation.text) == ([source], target.upper() if recase is str.upper else target)


def test_ambiguous_word_gets_its_most_frequent_casing_unless_the_corpus_has_labels(codec):
    lexicon = replace(codec.lexicon, words=[*codec.lexicon.words, "Rennt"])
    for capitalises_sentences, expected in ((True, "Ein Hund rennt über."), (False, "Ein Hund Rennt über.")):
        recasing_codec = replace(codec, lexicon=replace(lexicon, capitalises_sentences=capitalises_sentences))
        assert translate(recasing_codec, "Ein Hund Rennt Über.")[1] == [expected]


def test_model_without_a_lexicon_takes_the_casing_from_its_vocabulary(codec, tmp_path):
    codec = replace(codec, lexicon=Lexicon.load(tmp_path, codec.tokenizers.source))
    _, (text,) = translate(codec, "EIN HUND RENNT ÜBER DIE STRASSE.")
    assert text == PAIRS[0][0]


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("„Ein Mann liest.“", "A man reads.", '"A man reads."'),
        ("Ein Mann liest", "A man reads.", "A man reads"),
        ("Ein Mann liest?", "A man reads.", "A man reads?"),
        ("Hund:", "Dog", "Dog:"),
        ("Ein Mann liest.", "A \ufffdman reads.", "A man reads."),
        ("Ein Mann liest.", "A <script> man %s reads {x}.", "A man reads ."),
        ("Ein Mann liest.", "A man in a hat, in a hat, in a hat reads.", "A man in a hat reads."),
        ("Ein Hund, Hund, Hund.", "A dog, dog, dog.", "A dog, dog, dog."),
        ("Ein Kind sieht 3 Hunde.", "A child sees three dogs.", "A child sees three dogs."),
        ("Das ist 1.249,95.", "That is 1,249.95.", "That is 1,249.95."),
    ],
)
def test_output_is_corrected_without_a_second_search(codec, source, output, expected):
    translation, inputs = translate(codec, source, lambda _: [output])
    assert (translation.text, len(inputs)) == (expected, 1)


@pytest.mark.parametrize(
    ("source", "second_input", "expected"),
    [
        ("Das ist 17.03.2031 in 14:52.", f"Das ist {A} in {B}.", "Das ist 17.03.2031 in 14:52."),
        ("Das ist ४३.", f"Das ist {A}.", "Das ist 43."),
        ("Das ist für €.", f"Das ist für {A}.", "Das ist für €."),
        ("Das ist „die“ (Nummer).", f"Das ist {A} die {B} {C} Nummer {D}.", 'Das ist "die" (Nummer).'),
    ],
)
def test_lost_literal_is_masked_for_a_second_search(codec, source, second_input, expected):
    translation, inputs = translate(codec, source, lambda text: [text if A in text else "That is 12."])
    assert (inputs[1:], translation.text, translation.flags) == ([second_input], expected, ())


def test_angle_brackets_stay_around_their_text(codec):
    translation, _ = translate(codec, "Das ist <%s> da.", lambda _: [f"{C} That is {B} there {A}."])
    assert re.search("<.*%s.*>", translation.text)


def test_beam_is_searched_for_a_hypothesis_that_needs_no_repair(codec):
    translation, inputs = translate(codec, "Das ist 4711 %s.", lambda _: [f"It is 471 {A}.", "4711.", f"Is 4711 {A}."])
    assert (translation.text, len(inputs)) == ("Is 4711 %s.", 1)


def test_hypothesis_with_an_unpaired_bracket_is_skipped(codec):
    translation, _ = translate(codec, "Ein Hund (rot) rennt.", lambda _: ["A dog (red) runs).", "A dog (red) runs."])
    assert translation.text == "A dog (red) runs."


def test_beam_is_widened_before_code_inserts_a_span(codec):
    translation, _ = translate(codec, "Das ist %s.", lambda _: [*["That is."] * 10, f"That {A} is."])
    assert (translation.text, translation.flags) == ("That %s is.", ())


def test_flags_name_what_code_had_to_insert(codec):
    source = "Ein <b>Hund</b> rennt über %s für 4711 in der Wiese."
    translation, _ = translate(codec, source, lambda _: ["A dog runs across the street."], {"Wiese": "lawn"})
    assert translation.flags == ("numbers", "placeholders", "tags", "terms")
    assert all(text in translation.text for text in ["<b>", "</b>", "%s", "4711", "lawn"])
    assert translate(codec, PAIRS[2][0].replace("„Heute“", "neben der Wiese"), lambda _: ["A"])[0].flags == ("length",)


def test_glossary_takes_the_longest_match_on_word_boundaries(codec):
    glossary = {"Hund": "hound", "roter Hund": "dingo", "der": "THE", "Wiese": "Wiese"}
    source = "Roter Hund: ein roter Hund oder Hunde der Wiese."
    translation, _ = translate(codec, source, glossary=glossary)
    assert translation.text == "Roter hound: ein dingo oder Hunde THE Wiese."


def test_glossary_term_may_be_or_contain_a_code(codec):
    translation, _ = translate(codec, "Das ist A4 für X11 Hund in X11.", glossary={"A4": "DIN", "X11 Hund": "xeyes"})
    assert translation.text == "Das ist DIN für xeyes in X11."


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("Open<br>it", "Öffne es", ("tags",)),
        ("Open <b>it</b>", "Öffne </b>es<b>", ("tags",)),
        ("%d of %s", "%s von %d", ("placeholders",)),
        ("{a} <i>of</i> 2.5 {b}", "{b} 2,5 <i>von</i> {a}", ()),
    ],
)
def test_translation_from_elsewhere_is_checked(source, translation, expected):
    assert find_failed_checks(source, translation) == expected


def test_term_that_the_model_translates_as_required_is_not_masked(codec):
    translation, inputs = translate(codec, PAIRS[0][0], lambda _: [PAIRS[0][1]], {"Hund": "dog"})
    assert (translation.text, inputs) == (PAIRS[0][1], [PAIRS[0][0]])
    translation, _ = translate(codec, "Hund rennt.", lambda text: [text.replace("Hund", "Dogs")], {"Hund": "dog"})
    assert translation.text == "Dog rennt."


def test_clean_options_take_precedence(codec):
    codec = replace(codec, text=TextSettings("de", "en", Normaliser(True, True, True)))
    translation, _ = translate(codec, "„EIN HUND FÜR 4711 IN LJUBLJANA?“")
    assert translation.text == "ein hund für in ljubljana"


FRAGMENTS = ["Hund", "DER", "Tomasz", "%s", "%d", "<b>", "</b>", "<br>", "😀", "北京", "12,5", "€", "&lt;", "&#60;"]
FRAGMENTS += [*'„“"().?:-', " ", " ", " ", "\n", "\t", "\xa0", "\u200b", "\ufffd", "\u0301", A, "a@example.org"]
OUTPUT_FRAGMENTS = ["dog", "x x x", " ", " ", ".", "7", "<i>", "%", "s", "\ufffd", *PLACEHOLDER_TOKENS]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14), st.lists(st.sampled_from(OUTPUT_FRAGMENTS), max_size=8))
def test_guarantees_hold_for_any_source_and_any_model_output(codec, fragments, output):
    source = " ".join(fragments)
    assume(source.strip())
    text = translate(codec, source, lambda _: ["dog " + "".join(output)])[0].text
    for pattern in [r"%[sd]", r"^\s*", r"\s*\Z", r"[\n\t]"]:
        if source.strip(" \ufffd\u200b") == source.strip(" ") or "%" in pattern:
            assert re.findall(pattern, text) == re.findall(pattern, source)
    for span in ["<b>", "</b>", "<br>", "😀", "北京", "12,5", "€", "&lt;", "&#60;", "a@example.org", "<i>"]:
        assert text.count(span) == source.count(span)
    assert "\ufffd" not in text


@pytest.fixture(scope="module")
def translator(toy_model_directory):
    assert (toy_model_directory / LEXICON_FILE).exists()
    return Translator.load(toy_model_directory)


@pytest.mark.parametrize("options", [{"engine": "ctranslate2"}, {"engine": "pytorch"}, {"temperature": 1.5}])
def test_every_hypothesis_of_a_trained_model_keeps_the_literals(translator, options):
    source = " EINS <b>FÜNF</b> 1.249,95 %d SECHS %s NEUN 😀.\t"
    (translations,) = translator.n_best([source], 4, glossary={"sechs": "hexa"}, **options)
    for translation in translations:
        assert re.fullmatch(r" \S.*%d.*%s.*\S\t", translation.text)
        assert [translation.text.count(text) for text in ("<b>", "</b>", "1.249,95", "😀", "HEXA")] == [1] * 5


def test_trained_model_puts_tags_around_the_translation_of_their_word(toy, translator):
    def tag_second_word(sentences):
        return [re.sub(r" (\w+) ", r" <b>\1</b> ", sentence, count=1) for sentence in sentences]

    translations = translator.translate(tag_second_word(toy.unseen.sources))
    matches = map(str.__eq__, translations, tag_second_word(toy.unseen.references), strict=True)
    assert sum(matches) >= 0.8 * len(translations)


def test_glossary_file_is_read_and_conflicts_are_rejected(translator, tmp_path):
    (tmp_path / "terms.csv").write_text("English;German\nhexa;sechs\n")
    assert "hexa" in translator.translate(["eins sechs drei."], glossary=tmp_path / "terms.csv")[0]
    (tmp_path / "terms.csv").write_text("de,en\nsechs,hexa\nsechs,half a dozen\n")
    with pytest.raises(DragomanError, match="translates 'sechs' as both 'hexa' and 'half a dozen'"):
        translator.translate(["eins"], glossary=tmp_path / "terms.csv")


def test_memory_match_is_reused_and_checked(translator, tmp_path):
    (tmp_path / "memory.tsv").write_text("de\ten\neins 12.\tuno 13.\n")
    [[reused], [translated]] = translator.n_best(["eins 12.", "eins zwei."], 1, memory=tmp_path / "memory.tsv")
    assert (reused.text, reused.reused, reused.flags) == ("uno 13.", True, ("numbers",))
    assert (translated.text, translated.reused) == ("one two.", False)
