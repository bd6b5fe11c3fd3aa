"""The base class of every section of params.yaml, its error messages, and the YAML parser.

Files are parsed as DVC parses them, in YAML 1.2, where `no` is Norwegian and `1e-3` is a number.
"""

import copy
import difflib
import functools
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from dragoman.errors import DragomanError
from dragoman.locations import validate_local_path, validate_location, validate_model_location

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Location = Annotated[str, AfterValidator(validate_location)]  # a path or a URL
ACCEPT_SINGLE_PATH = BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths or [])
Paths = Annotated[list[Location], ACCEPT_SINGLE_PATH]
ModelLocation = Annotated[str, AfterValidator(validate_model_location)]  # a directory, or hf://NAME
LocalPath = Annotated[str, AfterValidator(validate_local_path)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

# Machine-specific settings are environment variables, so that changing them reruns no stage.
ENVIRONMENT_SETTINGS = {
    "accelerator": "DRAGOMAN_DEVICE",
    "device": "DRAGOMAN_DEVICE",
    "gpu": "DRAGOMAN_DEVICE",
    "mirror": "DRAGOMAN_MIRROR",
    "threads": "OMP_NUM_THREADS",
    "tracking_uri": "MLFLOW_TRACKING_URI",
}


class Section(BaseModel):
    """Typed settings that reject unknown keys. A field's description is its comment in params.yaml."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    section: ClassVar[str] = ""  # its top-level key in params.yaml

    @classmethod
    def parse(cls, values: object) -> Self:
        """Return the validated section, or raise a DragomanError with one line for each invalid key."""
        try:
            return cls.model_validate({} if values is None else values)
        except ValidationError as error:
            raise DragomanError("\n".join(describe_errors(cls, error))) from None


def describe_errors(schema: type[Section], error: ValidationError) -> Iterator[str]:
    """Yield a message for each invalid key. Pydantic reports each branch of a union separately, so they are merged."""
    details_by_key: dict[str, list[ErrorDetails]] = {}
    parent_by_key: dict[str, type[Section]] = {}
    for detail in error.errors():
        key, parent = locate_error(schema, detail)
        details_by_key.setdefault(key, []).append(detail)
        parent_by_key[key] = parent
    for key, details in details_by_key.items():
        error_type, location = details[0]["type"], details[0]["loc"]
        has_nested_error = any(other_key.startswith((f"{key}.", f"{key}[")) for other_key in details_by_key)
        if error_type == "extra_forbidden":
            yield f"{key}: no such key. {suggest_key(str(location[-1]), parent_by_key[key], schema)}"
        elif error_type == "missing":
            field = parent_by_key[key].model_fields[str(location[-1])]
            yield f"{key}: this key is required. Add it: {field.description}."
        elif not has_nested_error:
            yield f"{key or 'params.yaml'}: {describe_invalid_value(details)}"


def locate_error(schema: type[Section], detail: ErrorDetails) -> tuple[str, type[Section]]:
    """Return an error's dotted key, without pydantic's names for union branches, and the section that has the key."""
    key = schema.section
    parent = current = schema
    for depth, component in enumerate(detail["loc"], start=1):
        if isinstance(component, int):
            key += f"[{component}]"
        elif component in current.model_fields:
            key += f".{component}"
            parent = current
            current = next(iterate_sections(current.model_fields[component].annotation), Section)
        elif detail["type"] == "extra_forbidden" and depth == len(detail["loc"]):
            key += f".{component}"
            parent = current
    return key.lstrip("."), parent


def iterate_sections(annotation: Any) -> Iterator[type[Section]]:
    """Yield each subclass of Section in a type annotation, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from iterate_sections(argument)


def suggest_key(name: str, parent: type[Section], schema: type[Section]) -> str:
    """Return a hint for an unknown key of `parent`: an environment variable, another section, or a similar key."""
    if name in ENVIRONMENT_SETTINGS:
        return f"Set the environment variable {ENVIRONMENT_SETTINGS[name]} instead."
    for section_name, field in schema.model_fields.items():
        for section in iterate_sections(field.annotation):
            if name in section.model_fields:
                return f"Did you mean {section_name}.{name}?"
    keys = list(parent.model_fields)
    similar_keys = difflib.get_close_matches(name.lower(), keys, n=1) or [key for key in keys if name in key]
    return f"Did you mean {similar_keys[0]}?" if similar_keys else f"The valid keys are: {', '.join(keys)}."


def describe_invalid_value(details: list[ErrorDetails]) -> str:
    """Return a validator's message for one key, or else its value and what each branch of its type expects."""
    for detail in details:
        if detail["type"] == "value_error":
            return f"{detail['ctx']['error']}."
    value = details[0]["input"]
    messages = dict.fromkeys(
        "a mapping of keys to values" if detail["type"] == "model_type" else detail["msg"] for detail in details
    )
    expected = " or ".join(message.removeprefix("Input should be ") for message in messages)
    expected = expected.replace("a valid boolean", "true or false")
    return f"{'null' if value is None else repr(value)} is not allowed. Use {expected}."


def parse_yaml(text: str | bytes, name: str) -> Any:
    """Return the parsed text. `name` identifies it in the message for a syntax error."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        error_position = getattr(error, "problem_mark", None)
        location = f"{name}, line {error_position.line + 1}," if error_position else name
        problem = getattr(error, "problem", None) or error
        raise DragomanError(
            f"{location} is not valid YAML: {problem}. Indent with spaces, and save the file as UTF-8."
        ) from None


parse_yaml_cached = functools.lru_cache(parse_yaml)  # a stage reads the same files many times, and the parser is slow


def read_mapping(path: Path) -> dict[str, Any]:
    """Return a YAML file's top-level mapping, as a copy that the caller may change."""
    values = copy.deepcopy(parse_yaml_cached(path.read_bytes(), str(path)))
    if not isinstance(values, dict):
        raise DragomanError(
            f"{path} must be a mapping of sections, such as `data:`. `dragoman use sample` writes them."
        )
    return values


class ParamsFile:
    """The content of params.yaml. A stage parses only its own sections, so that the others cannot rerun it."""

    def __init__(self, path: Path) -> None:
        self.values = read_mapping(path)

    def parse_section[AnySection: Section](self, schema: type[AnySection]) -> AnySection:
        return schema.parse(self.values.get(schema.section))
