"""Reads recipes, which state only what differs from the defaults, renders them as params.yaml, and names runs."""

import difflib
import io
import itertools
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from ruamel.yaml import YAML

from dragoman.errors import DragomanError
from dragoman.files import back_up_file, hash_value
from dragoman.locations import remove_secrets
from dragoman.params.base import Section, parse_yaml, read_mapping
from dragoman.params.data import DataParams
from dragoman.params.schema import Params

COMMENT_COLUMN = 30
HEADING = "# Edit a value and run `dvc repro`. `auto` is chosen from the corpus. See docs/params.md."

CORPUS_KEYS = {"source", "target", "train"}
AMBIGUOUS_KEYS = ("size", "kind", "seed", "valid", "test")  # a run name prefixes these with their section
MAX_RUN_NAME_LENGTH = 220  # MLflow's limit is 250


def list_recipes(directory: Path) -> dict[str, str]:
    """Map each recipe's name to the comment on its first line."""
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        for path in sorted(directory.glob("*.yaml"))
    }


def read_recipe(directory: Path, name: str, derived_names: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return a recipe's values, merged over those of its `based_on` recipe. derived_names detects a cycle."""
    names = list(list_recipes(directory))
    if name not in names:
        similar_names = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {similar_names[0]}?" if similar_names else f"The recipes are: {', '.join(names)}."
        raise DragomanError(f"There is no recipe {name!r}. {hint}")
    if name in derived_names:
        raise DragomanError(
            f"The recipe {name} is based on itself. Remove a `based_on` from {' or '.join(derived_names)}."
        )
    values = read_mapping(directory / f"{name}.yaml")
    if "based_on" not in values:
        return values
    base_values = read_recipe(directory, str(values.pop("based_on")), (*derived_names, name))
    merged = base_values | values
    for section, base_section in base_values.items():
        if isinstance(base_section, dict) and isinstance(values.get(section), dict):
            merged[section] = base_section | values[section]
    return merged


def render_recipe(directory: Path, name: str, overrides: Iterable[str] = ()) -> str:
    """Return the text of params.yaml for a recipe and overrides such as `train.epochs=5`."""
    values = read_recipe(directory, name)
    for override in overrides:
        apply_override(values, override)
    params = Params.parse(values)
    sections = (render_section(section, values.get(key) or {}) for key, section in params)
    return "\n\n".join([HEADING, *sections]) + "\n"


def apply_override(values: dict[str, Any], override: str) -> None:
    """Apply `section.key=value` to `values` in place. The value is parsed as YAML."""
    key, equals, value = override.partition("=")
    if not equals or key.count(".") != 1:
        raise DragomanError(f"Write {override!r} as section.key=value, such as train.epochs=5.")
    section, name = key.split(".")
    values[section] = (values.get(section) or {}) | {name: parse_yaml(value, f"The value of {key}")}


def render_section(section: Section, values: dict[str, Any]) -> str:
    """Return a section's YAML, with each key's value from `values` or its default, and its description as a comment."""
    lines = [f"{section.section}:"]
    for key, field in type(section).model_fields.items():
        value = values.get(key, field.default)
        is_block_list = isinstance(value, list) and bool(value)
        setting = f"  {key}:" if is_block_list else f"  {key}: {format_inline_yaml(value)}"
        lines.append(f"{setting:<{COMMENT_COLUMN}} # {field.description}")
        if is_block_list:
            lines += [f"    - {format_inline_yaml(item)}" for item in value]
    return "\n".join(lines)


def format_inline_yaml(value: object) -> str:
    """Return the value as YAML in flow style, on one line."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = True
    yaml.width = 10**6
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    stream = io.StringIO()
    yaml.dump([value], stream)  # inside a list, a scalar gets no end-of-document marker
    text = stream.getvalue().strip()[1:-1]
    if isinstance(value, dict) and not text.startswith("{"):  # inside a list, a mapping of one key gets no braces
        return f"{{{text}}}"
    return text


def use_recipe(directory: Path, name: str, overrides: Iterable[str], params_file: Path) -> Path | None:
    """Replace the params file. Unless it was an unedited recipe, back it up and return the backup's path."""
    text = render_recipe(directory, name, overrides)
    backup = None
    if params_file.exists():
        current_content = params_file.read_bytes()
        recipe_texts = (render_recipe(directory, recipe_name) for recipe_name in list_recipes(directory))
        if not any(current_content == recipe_text.encode() for recipe_text in itertools.chain([text], recipe_texts)):
            backup = back_up_file(params_file)
    params_file.write_text(text, encoding="utf-8", newline="\n")
    return backup


def build_run_name(params: Params, recipe_directory: Path) -> str:
    """Return the params that differ from the closest recipe for the same corpus, followed by that recipe's name."""
    corpus = params.data.model_dump(include=CORPUS_KEYS)
    bases = {}
    for recipe_name in list_recipes(recipe_directory):
        recipe = Params.parse(read_recipe(recipe_directory, recipe_name))
        if recipe.data.model_dump(include=CORPUS_KEYS) == corpus:
            bases[recipe_name] = recipe
    if not bases:
        bases[build_corpus_name(params.data)] = Params.parse({"data": corpus})
    candidates = [[base_name, *list_differences(params, base)] for base_name, base in bases.items()]
    # MLflow's table shows only a name's start, so the later stages' params, the most often swept, come first.
    name = " ".join(reversed(min(candidates, key=len)))
    if len(name) <= MAX_RUN_NAME_LENGTH:
        return name
    prefix = name[:MAX_RUN_NAME_LENGTH].rpartition(" ")[0]
    return f"{prefix} … #{hash_value(name)[:6]}"


def build_corpus_name(data: DataParams) -> str:
    """Return a name such as `Europarl de-en`, with a + after the first source's name if there are more."""
    source = data.train[0]
    parts = () if source.opus else PurePath(remove_secrets(data.list_locations(source)[0])).parts
    literal_parts = (part for part in reversed(parts) if not re.search(r"[*?]", part))  # of a glob pattern
    stem = source.opus or next(literal_parts, "corpus").partition(".")[0]
    suffix = "+" if len(data.train) > 1 else ""
    return f"{stem}{suffix} {data.source}-{data.target}"


def list_differences(params: Params, base: Params) -> list[str]:
    """Return `key=value` for each param that differs from `base`."""
    base_values = base.model_dump()
    differences = []
    for section, values in params.model_dump().items():
        for key, value in values.items():
            if value != base_values[section][key]:
                label = f"{section}.{key}" if key in AMBIGUOUS_KEYS else key
                differences.append(f"{label}={abbreviate_value(value)}")
    return differences


def abbreviate_value(value: Any) -> str:
    """Return a value's short form for a run name: a path's file name, or a collection's items joined by +."""
    if isinstance(value, dict):
        return "+".join(
            f"{key}:{format_inline_yaml(item)}" if isinstance(item, int | float) else key for key, item in value.items()
        )
    if isinstance(value, list):
        return "+".join(map(abbreviate_value, value)) if all(isinstance(item, str) for item in value) else "files"
    return PurePath(value).name if isinstance(value, str) else format_inline_yaml(value)
