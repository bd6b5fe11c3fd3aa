"""Dragoman: from a parallel corpus to a trained, scored translator."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dragoman.decoding.translator import Translator
    from dragoman.documents.files import translate_document

__all__ = ["Translator", "translate_document"]

# Set here because OpenMP reads it when torch loads. With the default spin count, 300 times higher, threads that
# compete with another busy process spend nearly all their time busy-waiting for a thread that has no core.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def __getattr__(name: str) -> object:
    # Imported on first use, because torch takes a second to load and most stages do not need it.
    # Not a `lazy import`, since the GPU benchmark loads this file on Python 3.12.
    if name == "Translator":
        from dragoman.decoding.translator import Translator

        return Translator
    if name == "translate_document":
        from dragoman.documents.files import translate_document

        return translate_document
    raise AttributeError(f"module 'dragoman' has no attribute {name!r}")
