"""Runs the Python files with which a project adds its own filters and architectures."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from dragoman.errors import DragomanError

MODULE_PREFIX = "dragoman_plugin_"


def import_plugin(source_code: bytes, filename: str) -> ModuleType:
    """Run source_code as a module, once for each process. Taking bytes ensures that what was hashed is what runs."""
    name = MODULE_PREFIX + hashlib.sha256(source_code).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)  # `dataclass` looks its module up while the code runs
        module.__file__ = filename
        try:
            with explain_plugin_error():
                exec(compile(source_code, filename, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def explain_plugin_error() -> Iterator[None]:
    """Report an exception that passed through a plugin's code with that file and line."""
    try:
        yield
    except DragomanError:
        raise
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX):
                location = f"{frame.f_code.co_filename}, line {line}"
                raise DragomanError(f"{location}, raised {type(error).__name__}: {error}") from error
        raise
