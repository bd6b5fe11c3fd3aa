import json
import shutil
import subprocess
import sys

import lxml.html
import pytest

from dragoman import Translator
from dragoman.cli.translate import LineInput, score_files, translate_input
from dragoman.errors import DragomanError
from dragoman.files import read_json, write_json
from dragoman.formats import lines
from dragoman.models.metadata import copy_with_decode_params

COMMAND = [sys.executable, "-c", "from dragoman.cli.app import main; main()"]


@pytest.fixture(scope="module")
def translator(toy_model_directory):
    return Translator.load(str(toy_model_directory))


def test_blank_lines_keep_their_positions(translator):
    translations = translator.translate(["eins zwei drei.", "", "   ", "neun acht vier."])
    assert translations == ["one two three.", "", "", "nine eight four."]
    assert translator.translate([]) == []


def test_text_without_a_letter_is_copied(translator):
    sources = ["***", "42", "🙂", "(%s) - 3.50"]
    assert translator.translate(sources) == sources


def test_long_line_is_translated_by_sentence(translator):
    assert translator.translate([" ".join(["eins zwei drei."] * 1000)]) == [" ".join(["one two three."] * 1000)]


def test_address_is_copied_exactly_once(translator):
    assert translator.translate(["eins zwei Info@example.org drei."])[0].count("Info@example.org") == 1


def test_n_best_list_is_distinct_sorted_and_starts_with_the_translation(translator):
    (translations,) = translator.n_best(["eins zwei drei."], 8)
    assert translations[0].text == "one two three."
    assert len({translation.text for translation in translations}) == len(translations) > 4
    assert [translation.score for translation in translations] == sorted(
        (translation.score for translation in translations), reverse=True
    )


def test_options_override_the_model_defaults(toy_model_directory, tmp_path):
    copy_with_decode_params(toy_model_directory, tmp_path, {"length_penalty": 0.0})
    translator = Translator.load(tmp_path)
    [[default]] = translator.n_best(["eins zwei."], 1)
    [[normalised]] = translator.n_best(["eins zwei."], 1, length_penalty=1)
    assert default.score == default.log_probability < normalised.score


def test_invalid_arguments_are_rejected(translator):
    with pytest.raises(TypeError, match="list of sentences"):
        translator.translate("eins")
    with pytest.raises(TypeError, match="Item 1 is nan"):
        translator.translate(["eins", float("nan")])
    with pytest.raises(DragomanError, match="Did you mean beam_size"):
        translator.translate(["eins"], beam_sise=2)


@pytest.mark.parametrize("name", ["config.json", "weights.safetensors", "vocabulary.model", "ctranslate2/model.bin"])
def test_corrupt_model_directory_is_rejected(toy_model_directory, tmp_path, name):
    directory = shutil.copytree(toy_model_directory, tmp_path / "model")
    (directory / name).write_bytes((directory / name).read_bytes()[:100])
    with pytest.raises(DragomanError, match="is corrupt"):
        Translator.load(directory)


def test_missing_model_or_newer_format_is_rejected(toy_model_directory, tmp_path):
    with pytest.raises(DragomanError, match="holds no model"):
        Translator.load(tmp_path)
    write_json(tmp_path / "config.json", read_json(toy_model_directory / "config.json") | {"format_version": 99})
    with pytest.raises(DragomanError, match="newer Dragoman"):
        Translator.load(tmp_path)


def test_translate_command_streams_one_output_per_input_line(toy, toy_model_directory, translator):
    arguments = [*COMMAND, "translate", "--model", toy_model_directory, "--json", "--n-best", "2"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for source in toy.unseen.sources[:5]:
            process.stdin.write(f"{source}\n".encode())
            record = json.loads(process.stdout.readline())
            assert [record["translation"]] == translator.translate([source])
            assert len(record["n_best"]) == 2
    assert process.returncode == 0


@pytest.mark.parametrize("block_bytes", [3, 1000])
def test_file_input_gives_one_output_line_per_input_line(translator, tmp_path, capfdbinary, monkeypatch, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    (tmp_path / "in.txt").write_bytes("\ufeffeins fünf drei.\r\n\r\n  \nneun\u2028acht\rvier.".encode())
    translate_input(translator, LineInput([str(tmp_path / "in.txt")]), {}, as_json=False)
    assert capfdbinary.readouterr().out == b"one five three.\n\n\nnine eight four.\n"


def test_decoding_error_reports_the_line_number(translator, tmp_path):
    (tmp_path / "in.txt").write_bytes("eins\nfünf\n".encode("cp1252"))
    with pytest.raises(DragomanError, match=r"in\.txt, line 2, is not utf-8"):
        translate_input(translator, LineInput([str(tmp_path / "in.txt")]), {}, as_json=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["use", "sample"], "This is not a Dragoman project"), (["translate", "--bean"], "No such option")],
)
def test_cli_error_prints_one_line_and_exits_nonzero(tmp_path, arguments, message):
    result = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode
    assert result.stderr.startswith(f"Error: {message}")
    assert result.stderr.count("\n") == 1


def test_option_implies_its_method_and_is_never_ignored(translator):
    assert translator.resolve_options({"top_k": 3}).method == "sample"
    with pytest.raises(DragomanError, match="temperature is for the method sample or mbr, not greedy"):
        translator.translate(["eins"], method="greedy", temperature=0.5)


def test_score_matches_the_scores_from_search(translator):
    n_best_lists = translator.n_best(["eins zwei drei.", "acht vier."], 1, engine="pytorch")
    scored = translator.score(["eins zwei drei.", "acht vier.", "acht vier."], ["one two three.", "eight four.", "ten"])
    for (best,), scored_translation in zip(n_best_lists, scored, strict=False):
        assert (scored_translation.text, scored_translation[1:3]) == (best.text, pytest.approx(best[1:3], abs=1e-4))
    assert scored[2].probability < 0.001 < 0.3 < scored[1].probability
    with pytest.raises(DragomanError, match="1 translations of 2 sources"):
        translator.score(["eins", "zwei"], ["one"])
    with pytest.raises(DragomanError, match="at most 2,000 tokens"):
        translator.score(["eins " * 3000], ["one"])


def test_score_command_prints_one_line_per_pair(translator, tmp_path, capfd):
    (tmp_path / "de").write_text("eins zwei.\n\n")
    (tmp_path / "en").write_text("one two.\n\n")
    score_files(translator, tmp_path / "de", tmp_path / "en")
    first_line, _ = capfd.readouterr().out.splitlines()
    (expected,) = translator.score(["eins zwei."], ["one two."])
    printed_scores = list(map(float, first_line.split("\t")))
    assert printed_scores == pytest.approx([expected.log_probability, expected.score], abs=1e-3)


def test_max_length_truncates_and_sets_cut_off(translator):
    [[truncated]] = translator.n_best(["eins zwei drei."], method="greedy", max_length=2)
    [[complete]] = translator.n_best(["eins zwei drei."], method="greedy", max_length=9)
    assert (truncated.text, truncated.cut_off, complete.cut_off) == ("one two", True, False)


def test_samples_depend_on_seed_and_line_index_but_not_on_chunking(translator, monkeypatch):
    sources = ["eins zwei drei."] * 12
    unchunked = translator.translate(sources, temperature=2.0)
    assert len(set(unchunked)) > 6
    monkeypatch.setattr("dragoman.decoding.translator.LINES_PER_CHUNK", 3)
    assert unchunked[5:] == translator.translate(sources[5:], temperature=2.0, first_line=5)
    assert unchunked != translator.translate(sources, temperature=2.0, seed=2)
    assert [translation.text for translation in translator.n_best(sources[:1], 3, top_k=1)[0]] == ["one two three."] * 3


def test_attention_aligns_words_and_renders_as_html(translator, tmp_path, capfd):
    (attention_map,) = translator.attention(["", "neun zwei sieben."])
    assert (attention_map.line, attention_map.target_tokens) == (1, [" nine", " two", " seven", ".", "</s>"])
    assert [attention_map.source_tokens[index] for index in attention_map.weights.argmax(1)[:3]] == [
        " neun",
        " zwei",
        " sieben",
    ]
    translate_input(translator, LineInput(["eins <b> zwei."]), {}, as_json=False, attention_page=tmp_path / "map.html")
    page = lxml.html.parse(tmp_path / "map.html")
    assert page.xpath("//thead//bdi/text()")[0] == " eins"
    assert page.xpath("//tbody//bdi/text()")[-1] == "</s>"


def test_arguments_are_parsed_as_files_or_sentences(tmp_path):
    (tmp_path / "in").write_text("eins\n")
    arguments = ["Guten Morgen.", str(tmp_path / "in"), "a" * 300]
    assert list(LineInput(arguments)) == [["Guten Morgen."], ["eins"], ["a" * 300]]
    assert len(list(LineInput(["Das kostet 3.50", "Sieh www.example.org", "https://example.org/a"]))) == 3
    with pytest.raises(DragomanError, match=r"no file leter\.de"):
        LineInput(["leter.de"])
    assert list(LineInput(["leter.de"], are_text=True)) == [["leter.de"]]


@pytest.mark.parametrize("spans", [("info@example.org", "https://example.org/a?b=1"), ("%s", "{name}")])
def test_spans_are_restored_once_and_mostly_at_the_expected_position(toy, translator, spans):
    def insert_spans(sentences):
        word_lists = [sentence.split() for sentence in sentences if sentence.count(" ") > 2]
        return [" ".join([spans[0], words[1], spans[1], *words[3:]]) for words in word_lists]

    translations = translator.translate(insert_spans(toy.unseen.sources))
    expected = insert_spans(toy.unseen.references)
    assert {translation.count(span) for translation in translations for span in spans} == {1}
    assert sum(map(str.__eq__, translations, expected, strict=True)) >= 0.8 * len(expected) > 20


def test_broken_pipe_exits_silently_and_torch_is_never_imported(toy_model_directory, tmp_path):
    (tmp_path / "in").write_text("eins zwei drei.\n" * 50_000)
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    arguments = [*COMMAND, "translate", "in", "--model", toy_model_directory]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=tmp_path) as process:
        assert process.stdout.readline() == b"one two three.\n"
        process.stdout.close()
        assert process.stderr.read() == b""
