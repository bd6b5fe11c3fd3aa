import pytest

from dragoman import translate_document
from dragoman.documents import files
from dragoman.errors import DragomanError
from tests.documents.stubs import StubTranslator
from tests.writers import build_po

TEMPLATE = build_po([("Door", "")], "")


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contents = {
        "a.md": b"a",
        "b/c.HTML": b"<p>c",
        "app.pot": TEMPLATE,
        "notes.txt": b"d\r\n\r\n e",
        "logo.pdf": b"%PDF",
    }
    for name, content in contents.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_bytes(content)
    return tmp_path


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_directory_is_translated_without_its_earlier_output(directory):
    for _ in range(2):
        assert translate_document(StubTranslator(), "site", "site/de", overwrite=True).translated == 3
    outputs = read_tree(directory / "site/de")
    assert b'msgstr "DOOR"' in outputs.pop("app.po")
    assert outputs == {"a.md": b"A", "b/c.HTML": b"<p>C"}


def test_trailing_slash_names_a_directory(directory):
    translate_document(StubTranslator(), "site/a.md", "out/")
    assert read_tree(directory / "out") == {"a.md": b"A"}


def test_format_selects_the_files_of_a_directory_and_overrides_an_extension(directory):
    translate_document(StubTranslator(), "site", "out", format="text")
    translate_document(StubTranslator(), "site/b/c.HTML", "out/c.html", format="text")
    translate_document(StubTranslator(), ["site/a.md"], "out")
    assert read_tree(directory / "out") == {"notes.txt": b"D\r\n\r\n E", "c.html": b"<P>C", "a.md": b"A"}


@pytest.mark.parametrize(
    ("source", "output", "options", "message"),
    [
        ("site/a.md", "site/a.md", {"overwrite": True}, "is also an input"),
        ("site/a.md", "link.md", {"overwrite": True}, "is also an input"),
        ("site/a.md", "site", {"overwrite": True}, "is also an input"),
        ("site", "site", {"overwrite": True}, "is also an input"),
        ("site/a.md", "site/notes.txt", {}, "exists. Name another file, or add --overwrite"),
        ("site/app.pot", "de.po", {"overwrite": True}, "1 finished translations, which are never overwritten"),
        ("site/a.md", "out.html", {}, "another format's extension"),
        ("site", "de.po", {}, "needs the directory de.po, which is a file"),
        ("site/a.md", "de.po/b/a.md", {}, "needs the directory de.po, which is a file"),
        ("site/a.md", "site/notes.txt", {"overwrite": True, "glossary": "site/notes.txt"}, "is also an input"),
        ("site/a.md", "site/notes.txt", {"overwrite": True, "memory": "site"}, "is also an input"),
        ("site/a.md", "site/notes.txt", {"overwrite": True, "memory": "s*/*.txt"}, "is also an input"),
        (["site/a.md", "site/b/a.md"], "out", {}, "would both be written to out/a.md"),
        ("site/logo.pdf", "out.pdf", {}, "in the format PDF"),
        ("site/a.md", "out.md", {"format": "docx"}, "'docx' is not supported"),
        ("site", "out", {"format": "srt"}, "has no file in the format srt"),
        ("missing.md", "out.md", {}, "There is no file missing.md"),
        (["site/a.md", "broken.po"], "out", {}, "broken.po, line 1"),
    ],
)
def test_refusal_changes_no_file(directory, source, output, options, message):
    (directory / "link.md").symlink_to("site/a.md")
    (directory / "site/b/a.md").touch()
    (directory / "de.po").write_bytes(build_po([("Door", "Tür")], "de"))
    (directory / "broken.po").write_text("text")
    before = read_tree(directory)
    with pytest.raises(DragomanError, match=message):
        translate_document(StubTranslator(), source, output, **options)
    assert read_tree(directory) == before


def test_failed_translation_leaves_the_existing_output(directory):
    before = read_tree(directory)
    with pytest.raises(ZeroDivisionError):
        translate_document(StubTranslator(lambda _: 1 / 0), "site/a.md", "site/notes.txt", overwrite=True)
    assert read_tree(directory) == before


def test_oversized_file_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 3)
    with pytest.raises(DragomanError, match="larger than the limit of 3 bytes"):
        translate_document(StubTranslator(), "site/b/c.HTML", "out.html")
