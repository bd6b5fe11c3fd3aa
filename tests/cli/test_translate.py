"""`dragoman translate` on documents and with --output, using the toy model."""

import io
import json
import sys

import polib
import pytest

from dragoman.cli.app import main
from dragoman.cli.translate import format_translations
from dragoman.decoding.lines import Translation
from tests.writers import build_po


@pytest.fixture
def translate(toy_model_directory, tmp_path, monkeypatch, capfd):
    """Return a function that runs the command in this process, and returns its output and its messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "in.md").write_text("# eins zwei\ndrei acht.\n")
    (tmp_path / "in.txt").write_text("eins zwei drei.\n")

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["dragoman", "translate", "--model", str(toy_model_directory), *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output, messages = capfd.readouterr()
        return output, exit_info.value.code or messages

    return run_command


def test_catalogue_is_filled_from_the_memory_and_the_model(translate, tmp_path):
    (tmp_path / "app.pot").write_bytes(build_po([("eins _zwei drei.", ""), ("Tür", "")], ""))
    (tmp_path / "old.po").write_bytes(build_po([("Tür", "door")]))
    output, messages = translate("app.pot", "--memory", "old.po", "--output", "en.po")
    assert (output, messages) == ("", "1 reused, 1 translated, 0 flagged\n")
    assert [entry.msgstr for entry in polib.pofile(tmp_path / "en.po")] == ["_one two three.", "door"]


def test_document_goes_to_standard_output(translate, tmp_path, monkeypatch):
    page = "<p>eins\n zwei drei.</p>"
    (tmp_path / "in.html").write_text(page)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(page.encode())))
    assert translate("in.html")[0] == translate("--format", "html")[0] == "<p>one two three.</p>"


def test_line_options_keep_a_document_as_lines(translate):
    assert translate("in.md")[1].endswith("flagged\n")
    assert translate("in.md", "--format", "text")[1] == translate("in.md", "--n-best", "1")[1] == ""
    records = map(json.loads, translate("in.md", "--json")[0].splitlines())
    assert [record["source"] for record in records] == ["# eins zwei", "drei acht."]


@pytest.mark.parametrize("name", ["in.md", "in.txt"])
def test_trailing_slash_names_a_directory(translate, tmp_path, name):
    translate(name, "-o", "out/")
    assert (tmp_path / "out" / name).is_file()


def test_lines_use_the_output_file_and_the_glossary(translate, tmp_path):
    (tmp_path / "terms.csv").write_text("zwei,TWAIN\n")
    assert translate("in.txt", "-o", "out.txt", "--glossary", "terms.csv")[0] == ""
    assert "TWAIN" in (tmp_path / "out.txt").read_text()
    translate("in.txt", "-o", "out.txt", "--overwrite")
    assert (tmp_path / "out.txt").read_text() == "one two three.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.docx"], "in.docx is in the format DOCX"),
        (["in.md", "in.txt"], "need --output DIRECTORY"),
        (["."], "need --output DIRECTORY"),
        (["in.md", "--format", "po", "--json"], "--json applies to lines"),
        (["missing.po", "--format", "po"], "There is no file missing.po"),
        (["in.txt", "-o", "in.txt", "--overwrite"], "is also an input"),
        (["in.txt", "-o", "in.md", "--overwrite", "--memory", "in.md"], "is also an input"),
        (["in.md", "-o", "in.txt", "--overwrite", "--glossary", "in.txt"], "is also an input"),
        (["--format", "html", "-o", "in.txt", "--overwrite", "--memory", "*.txt"], "is also an input"),
        (["in.txt", "-o", "in.md/out.txt"], "needs the directory in.md, which is a file"),
        (["eins zwei", "-o", "out/"], "is a directory, but this input needs one file"),
        (["in.txt", "-o", "in.md"], "add --overwrite"),
        (["in.txt", "latin.txt", "-o", "out.txt"], "latin.txt, line 1, is not utf-8"),
    ],
)
def test_error_leaves_no_output(translate, tmp_path, arguments, message):
    (tmp_path / "in.docx").write_bytes(b"PK\3\4")
    (tmp_path / "latin.txt").write_bytes(b"f\xfcnf\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in translate(*arguments)[1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_line_break_or_tab_shifts_no_line_or_column():
    translations = [Translation("a\tb\r\nc", 0, 0), Translation("d", 0, 0)]
    assert format_translations("", translations[:1], as_json=False, has_columns=False) == "a\tb c"
    assert format_translations("", translations, as_json=False, has_columns=True) == "a b c\td"
