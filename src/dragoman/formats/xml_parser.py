"""Parses XML without external entities. libxml2 limits the nesting depth and the expansion of internal entities."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lxml import etree

from dragoman.errors import DragomanError
lazy from dragoman.formats.archives import InputFile
lazy from dragoman.params.data import Source

PARSER_OPTIONS = {"resolve_entities": "internal", "load_dtd": False, "no_network": True}
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def get_local_name(element: Any) -> str:
    """Return the tag without its namespace, or "" for a comment or a processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


@contextmanager
def explain_xml_error(name: object, encoding_advice: str) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_RESOURCE_LIMIT:
            raise DragomanError(
                f"{name}, line {error.lineno:,}, exceeds a limit of the XML parser: {error.msg.partition(',')[0]}. "
                "Export the file again, without nested entities or deeply nested elements."
            ) from None
        raise DragomanError(
            f"{name}, line {error.lineno:,}, is not valid XML: {error.msg}. Fix that line or, if the file "
            f"is not in the encoding that it declares, {encoding_advice}. External entities are never read."
        ) from None


def iterate_elements(file: InputFile, source: Source, tags: list[str]) -> Iterator[Any]:
    """Yield each element with one of the tags, and free it afterwards so that memory use stays constant."""
    with file.open() as stream, explain_xml_error(file, "set `encoding`"):
        for _, element in etree.iterparse(
            stream,
            tag=tags,
            encoding=source.get_explicit_encoding(),
            remove_comments=True,
            remove_pis=True,
            **PARSER_OPTIONS,
        ):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
