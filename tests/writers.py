"""Serialises a corpus to the bytes of each file format."""

import csv
import io
import json
import tarfile
import zipfile

import openpyxl
import polib


def build_tsv(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows).encode()


def build_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue().encode()


def build_xlsx(rows, **other_sheets):
    """Return a workbook with `rows` in its first sheet, and a further sheet for each keyword."""
    workbook = openpyxl.Workbook()
    fill_sheet(workbook.active, rows)
    for title, sheet_rows in other_sheets.items():
        fill_sheet(workbook.create_sheet(title), sheet_rows)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def fill_sheet(sheet, rows):
    for row in rows:
        sheet.append(row)
    for row in sheet:
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # so that text that starts with = is not a formula


def build_tmx(pairs, prolog="", codes=("DE-de", "EN")):
    format_variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    units = ("<tu>" + "".join(map(format_variant, codes, pair, strict=False)) + "</tu>\n" for pair in pairs)
    return f"{prolog}<tmx><header/><body>\n{''.join(units)}</body></tmx>".encode()


def build_catalogue(pairs, language="en"):
    catalogue = polib.POFile()
    catalogue.metadata = {"Content-Type": "text/plain; charset=UTF-8", "Language": language}
    for index, (source, target) in enumerate(pairs):
        catalogue.append(polib.POEntry(msgctxt=f"{index:05}", msgid=source, msgstr=target))
    return catalogue


def build_po(pairs, language="en"):
    return str(build_catalogue(pairs, language)).encode()


def build_mo(pairs, language="en"):
    return build_catalogue(pairs, language).to_binary()


def build_xliff(body, version="1.2", languages=("de", "en")):
    """Return an XLIFF file. `body` is the XML of its units, or a list of pairs of XML."""
    if version == "1.2":
        unit = '<trans-unit id="{}"><source>{}</source><target>{}</target></trans-unit>\n'
        file = '><file original="a" datatype="html" source-language="{}" target-language="{}"><body>\n{}</body></file>'
    else:
        unit = '<unit id="u{}"><segment><source>{}</source><target>{}</target></segment></unit>\n'
        file = ' srcLang="{}" trgLang="{}"><file id="f">\n{}</file>'
    if not isinstance(body, str):
        body = "".join(unit.format(index, *pair) for index, pair in enumerate(body))
    root = f'<xliff xmlns="urn:oasis:names:tc:xliff:document:{version}" version="{version}"'
    return f"{root}{file.format(*languages, body)}</xliff>\n".encode()


def build_jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def build_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def build_tgz(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def build_moses_files(pairs, stem="Corpus.de-en"):
    """Return the content of two line-aligned files, by file name."""
    return {f"{stem}.{code}": build_tsv([[pair[side]] for pair in pairs]) for side, code in enumerate(["de", "en"])}
