"""Finds the model directory for a location: one of ours, or the cached import of a public model."""

from pathlib import Path

from filelock import FileLock
lazy import huggingface_hub

from dragoman.console import log_message
from dragoman.errors import DragomanError, get_first_line
from dragoman.files import get_file_stamp, hash_text_file, hash_value, read_json, replace_atomically, write_json
from dragoman.locations import HUB_SCHEME, resolve_local_path
from dragoman.models import CONFIG_FILE
from dragoman.models.metadata import explain_corruption, require_transformers
lazy from dragoman.models.importing import import_model

REVISIONS_FILE = "models.lock"
IMPORTER_MODULES = ("export", "families", "importing", "metadata", "pretrained")


def is_public_model(location: str) -> bool:
    """Return whether the location is on the hub, or is a directory that transformers wrote."""
    if location.startswith(HUB_SCHEME):
        return True
    config_file = resolve_local_path(location) / CONFIG_FILE
    if not config_file.is_file():
        return False
    with explain_corruption(config_file.parent):
        config = read_json(config_file)
        return "model_type" in config and "format_version" not in config


def resolve_public_model(location: str, languages: tuple[str, str], project_root: Path | None = None) -> Path:
    """Return the model's directory, after importing it if that has not been done. Only that needs the network."""
    require_transformers(location)
    cache_directory = huggingface_hub.cached_assets_path("dragoman")
    with FileLock(cache_directory / "import.lock"):
        if location.startswith(HUB_SCHEME):
            name = location.removeprefix(HUB_SCHEME).partition("@")[0]
            revision = resolve_revision(location, (project_root or cache_directory) / REVISIONS_FILE)
            version: object = revision
        else:
            source_directory = resolve_local_path(location).resolve()
            name, revision = str(source_directory), None
            version = {path.name: get_file_stamp(path) for path in source_directory.iterdir() if path.is_file()}
        directory = cache_directory / hash_value([name, version, languages, hash_importer()])[:16]
        if not directory.exists():
            log_message(f"Importing {location} for {' to '.join(languages)} into {directory}")
            with replace_atomically(directory) as temporary_directory:
                import_model(name, revision, languages, temporary_directory)
    return directory


def hash_importer() -> list[str]:
    """Return hashes of the code that writes an import, so that an upgrade of it imports the model again."""
    return [hash_text_file(Path(__file__).with_name(f"{module}.py")) for module in IMPORTER_MODULES]


def resolve_revision(location: str, revisions_file: Path) -> str:
    """Return the commit that revisions_file records for the location. Ask the hub only if it records none."""
    revisions: dict[str, str] = read_json(revisions_file) if revisions_file.exists() else {}
    if location not in revisions:
        name, _, revision = location.removeprefix(HUB_SCHEME).partition("@")
        try:
            config_file = huggingface_hub.hf_hub_download(name, CONFIG_FILE, revision=revision or None)
        except Exception as error:  # the hub raises its own types, and those of its HTTP client
            raise DragomanError(
                f"Could not download {location} ({type(error).__name__}: {get_first_line(error)}). Check the name, "
                "which is like hf://google-t5/t5-small, and the network. A private model needs HF_TOKEN."
            ) from error
        revisions[location] = Path(config_file).parent.name  # the hub's cache names a snapshot by its commit
        with replace_atomically(revisions_file) as temporary_file:
            write_json(temporary_file, revisions)
    return revisions[location]


def resolve_translator(location: str, languages: tuple[str, str] | None, project_root: Path | None = None) -> Path:
    """Return the directory of a model that is to translate as it is."""
    if not is_public_model(location):
        return resolve_local_path(location)
    if not languages:
        raise DragomanError(f"{location} needs a direction. Pass source and target, as in --source en --target de.")
    directory = resolve_public_model(location, languages, project_root)
    if not read_json(directory / CONFIG_FILE)["network"]["base_model"]["is_trained_on_direction"]:
        raise DragomanError(
            f"{location} was not trained to translate {' to '.join(languages)}. Fine-tune it with train.init_from, "
            "or use another model."
        )
    return directory
