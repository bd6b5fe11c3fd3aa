"""The commands. Their imports are lazy, so that each loads only what it needs."""

import inspect
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
lazy from importlib import metadata

import typer

from dragoman.console import log_message
from dragoman.errors import DragomanError, exit_on_error
from dragoman.params.decode import DecodeParams
from dragoman.project.paths import ProjectPaths, find_project, require_project
lazy from dragoman import Translator
lazy from dragoman.cli.compare import compare_systems
lazy from dragoman.cli.documents import is_document_input, translate_document_input
lazy from dragoman.cli.scaffold import init_project
lazy from dragoman.cli.translate import LineInput, open_output, score_files, translate_input
lazy from dragoman.models.hub import is_public_model, resolve_translator
lazy from dragoman.params.base import ParamsFile
lazy from dragoman.params.data import DataParams
lazy from dragoman.params.recipes import list_recipes, use_recipe
lazy from dragoman.project.sweep import adopt_experiment, run_sweep
lazy from dragoman.tracking.serving import load_translator_from_uri
lazy from dragoman.tracking.ui import serve_ui

MODEL_URI_PATTERN = re.compile(r"[\w+-]{2,}:/")  # a scheme, and not a drive letter

ModelOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="DIR|URI",
        help="A directory, an MLflow model or hf://NAME. Repeat it for an ensemble. Default: the project's model.",
    ),
]
LanguageOption = Annotated[str | None, typer.Option(metavar="CODE", help="A public model's language, such as de.")]
TrustCodeOption = Annotated[bool, typer.Option("--trust-code", help="Run the code of a custom architecture.")]
DeviceOption = Annotated[str | None, typer.Option(help="cpu, cuda or mps. Default: an NVIDIA GPU if there is one.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def validate_page_path(path: Path | None) -> Path | None:
    """Reject a path that is not HTML. It may be an input file that was taken for the option's value."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise DragomanError(f"{path} would be overwritten with an HTML page. Specify a path that ends in .html.")
    return path


def build_page_option(help_text: str) -> Any:
    return typer.Option(metavar="PAGE.html", callback=validate_page_path, help=help_text)


def add_decode_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's **kwargs with an option for each `decode` param. None means the model's value."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, value_type in DecodeParams.get_value_types().items():
        option = typer.Option(help=DecodeParams.model_fields[name].description)
        annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def load_translator(
    models: list[str] | None, device: str | None, trust_code: bool, source: str | None, target: str | None
) -> Translator:
    """Load one model, an ensemble of several, or the project's translator."""
    locations: list[str | None] = [*models] if models else [None]
    return Translator.combine([load_model(model, device, trust_code, source, target) for model in locations])


def load_model(
    model: str | None, device: str | None, trust_code: bool, source: str | None, target: str | None
) -> Translator:
    """Load `model`, which is a public model, an MLflow model or a model directory, or else the project's translator."""
    project = find_project()
    if model and is_public_model(model):
        if project and not (source and target):
            data = ParamsFile(project.params).parse_section(DataParams)
            source, target = source or data.source, target or data.target
        if project and source and target:  # with the revision that the project's stages use
            model = str(resolve_translator(model, (source, target), project.home))
    elif model and (MODEL_URI_PATTERN.match(model) or Path(model, "MLmodel").is_file()):
        translator = load_translator_from_uri(model, project.root if project else None, device, trust_code)
        translator.validate_direction(source, target)
        return translator
    paths = project or ProjectPaths(Path())
    return Translator.load(model or paths.translator, device, trust_code=trust_code, source=source, target=target)


def show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"dragoman {metadata.version('dragoman')}")
        raise typer.Exit


@app.callback()
def dragoman(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a parallel corpus to a translator. Train with `dvc repro`."""


@app.command()
def init(directory: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Create a git and DVC project. In an existing one, update the pipeline after an upgrade.

    Example: dragoman init my-translator && cd my-translator && dvc repro
    """
    init_project(directory)


@app.command()
def use(
    recipe: Annotated[str | None, typer.Argument(help="Omit to list the recipes.")] = None,
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Values are YAML.")] = None,
) -> None:
    """Replace params.yaml with a recipe. An edited one is backed up.

    Example: dragoman use multi30k-de-en train.epochs=5
    """
    project = require_project()
    if recipe is None:
        for name, description in list_recipes(project.recipes).items():
            print(f"{name:<21} {description}")
        return
    if backup := use_recipe(project.recipes, recipe, overrides or [], project.params):
        log_message(f"Your edited params.yaml is kept as {backup.name}.")
    log_message(f"params.yaml now holds the recipe {recipe}. Run it with `dvc repro`.")


@app.command()
@add_decode_options
def translate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE|TEXT]...", help="Files, directories or sentences. Default: standard input."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PATH", help="A file or a directory. Default: standard output."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an output file that exists.")] = False,
    format_name: Annotated[
        str | None,
        typer.Option("--format", help="po, xliff, html, markdown, srt, vtt, or text for lines. Default: by extension."),
    ] = None,
    glossary: Annotated[str | None, typer.Option(metavar="FILE", help="Terms and the translations to use.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="FILE", help="Earlier translations, to reuse.")] = None,
    text: Annotated[bool, typer.Option("--text", help="The arguments are sentences, whatever they look like.")] = False,
    model: ModelOption = None,
    source: LanguageOption = None,
    target: LanguageOption = None,
    device: DeviceOption = None,
    trust_code: TrustCodeOption = False,
    json: Annotated[bool, typer.Option("--json", help="Print an object for each line, with probabilities.")] = False,
    attention: Annotated[Path | None, build_page_option("Also draw attention heat maps.")] = None,
    **decode_options: Any,
) -> None:
    """Translate a document, or text with one line out for each line in. Search options default to the model's.

    \b
    Examples:
      dragoman translate "Guten Morgen."
      dragoman translate letter.de > letter.en
      dragoman translate app.pot --memory old.po --output new.po
      cat letter.de | dragoman translate --n-best 3 --json
    """
    options = {name: value for name, value in decode_options.items() if value is not None}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # exit silently on a closed pipe, like other Unix filters
    arguments = inputs or []
    output = None if output == "-" else output
    line_options = {"--text": text, "--json": json, "--n-best": "n_best" in options, "--attention": attention}
    is_document = is_document_input(arguments, format_name, [name for name, is_set in line_options.items() if is_set])
    lines = None if is_document else LineInput(arguments, are_text=text)
    translator = load_translator(model, device, trust_code, source, target)
    options |= {name: location for name, location in (("glossary", glossary), ("memory", memory)) if location}
    if lines is None:
        translate_document_input(translator, arguments, output, format_name, overwrite, options)
        return
    with open_output(output, lines.inputs, options, overwrite, translator.codec.text.languages) as stream:
        translate_input(translator, lines, options, json, attention, stream)


@app.command()
def score(
    sources: Path,
    translations: Path,
    model: ModelOption = None,
    source: LanguageOption = None,
    target: LanguageOption = None,
    device: DeviceOption = None,
    trust_code: TrustCodeOption = False,
) -> None:
    """Print the log-probability of each given translation, and its score normalised for length.

    Example: dragoman score letter.de letter.en
    """
    score_files(load_translator(model, device, trust_code, source, target), sources, translations)


@app.command()
def compare(
    systems: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN|FILE]...", help="Names, ids or files. Default: the latest two runs."),
    ] = None,
    split: Annotated[str, typer.Option(help="valid, test or a name in evaluate.test_sets.")] = "valid",
    page: Annotated[Path | None, build_page_option("Also show the sentences that changed most.")] = None,
    reference: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="For files: these references, not the project's.")
    ] = None,
    tokenizer: Annotated[str | None, typer.Option(help="For files: any value of evaluate.tokenizer.")] = None,
) -> None:
    """Compare runs or files of translations, and test each against the first.

    \b
    Examples:
      dragoman compare
      dragoman compare beam_size=1 beam_size=8 --page changes.html
      dragoman compare old.en new.en --reference right.en
    """
    compare_systems(systems or [], split, reference or [], tokenizer, page)


@app.command()
def sweep(axes: Annotated[list[str], typer.Argument(metavar="KEY=VALUE,VALUE...", help="Values are YAML.")]) -> None:
    """Run every combination of the values as a DVC experiment, and rank them on valid.

    Example: dragoman sweep decode.beam_size=1,4,8 decode.length_penalty=0.6,1
    """
    run_sweep(require_project(), axes)


@app.command()
def adopt(experiment: Annotated[str, typer.Argument(help="A name that `dragoman sweep` printed.")]) -> None:
    """Copy an experiment's params, and change no other file. `dvc repro` then restores its outputs.

    Example: dragoman adopt sweep-3fa85f && dvc repro
    """
    adopt_experiment(require_project(), experiment)


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="On this machine's loopback address.")] = 5000) -> None:
    """Open MLflow on this project's runs."""
    serve_ui(require_project().root, port)


def main() -> None:
    with exit_on_error():
        try:
            sys.exit(app(standalone_mode=False))
        except typer.Abort:
            sys.exit(130)
        except typer.TyperException as error:  # one line instead of Typer's usage text
            has_arguments = len(sys.argv) > 1  # without any, the message is the help text
            log_message(f"Error: {error.format_message()} See --help." if has_arguments else error.format_message())
            sys.exit(error.exit_code)
