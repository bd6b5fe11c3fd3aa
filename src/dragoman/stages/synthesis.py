"""The steps of `train` that add synthetic pairs: back-translation of data.monolingual, and distillation of teachers.

They are no stages of their own, because DVC cannot leave out a stage whose param is absent. Instead, each step has a
cache directory that is named by a hash of its inputs, and continues from what it finds there.
"""

import itertools
import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from dragoman.console import log_message
from dragoman.corpus.tables import PAIR_SCHEMA, TableWriter, count_pairs, read_sides
from dragoman.decoding.translator import Translator
from dragoman.files import hash_file, hash_value, read_json, replace_atomically, write_json
from dragoman.locks import lock_directory, remove_unlocked_directories
from dragoman.models import CONFIG_FILE
from dragoman.params.base import ParamsFile
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.params.vocabulary import VocabularyParams
from dragoman.project.fingerprints import hash_file_cached
from dragoman.project.inputs import resolve_teachers
from dragoman.project.paths import ProjectPaths
from dragoman.stages.convert import convert_trained_model
from dragoman.stages.train_setup import TrainingSetup
from dragoman.stages.vocabulary import index_corpus, list_corpus_sources
from dragoman.text.normalisation import Normaliser, TextSettings
from dragoman.text.placeholders import insert_placeholders
from dragoman.text.token_arrays import TextChunk, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.training.callbacks import TrainingHooks

KEPT_STEPS = 16  # the cache keeps this many directories, by their last use
LINES_PER_FILE = 2000  # an interrupted step loses at most this many translations
MAX_BACK_TRANSLATED_PER_REAL = 2  # the real pairs are repeated to keep this ratio
REJECTED_FLAGS = {"length", "repetition"}
COMPLETE_MARKER = "complete"
KEYS_KEPT_WHEN_FINE_TUNING = {"steps", "minutes", "seed", "precision"}  # the others are meant for the start model


def build_training_pairs(params: ParamsFile, paths: ProjectPaths) -> Path:
    """Return a directory with the token arrays of the real and the synthetic pairs."""
    text = TextSettings.from_dict(read_json(paths.text_settings))
    step_directories = {}
    if teachers := resolve_teachers(params, paths):
        step_directories["distilled"] = distil_teachers(teachers, text, params, paths)
    if count_pairs(paths.get_table("monolingual")):
        step_directories["back_translated"] = back_translate(train_reverse_model(text, params, paths), text, paths)

    def encode_pairs(directory: Path) -> None:
        table = paths.get_table("train")
        back_translated = step_directories.get("back_translated")
        back_translated_count = count_stored_pairs(back_translated) if back_translated else 0
        weight = math.ceil(back_translated_count / count_pairs(table) / MAX_BACK_TRANSLATED_PER_REAL) or 1
        sources = list_corpus_sources(table, params.parse_section(VocabularyParams).drills, weight)
        for origin, step_directory in step_directories.items():
            sources.append(TrainingSource(origin, read_synthetic_pairs(step_directory)))
        write_token_arrays(directory, sources, TokenizerPair.load(paths.vocabulary))

    inputs = [read_json(paths.vocabulary / "sha256.json"), [directory.name for directory in step_directories.values()]]
    return run_cached_step("pairs", inputs, encode_pairs, paths)


def run_cached_step(name: str, inputs: list[Any], step: Callable[[Path], None], paths: ProjectPaths) -> Path:
    """Return the step's directory, after calling step(directory) unless an earlier call completed."""
    code = read_json(paths.get_fingerprint_file("train"))["code"]
    corpus = [hash_file_cached(paths.get_table("train"), paths.hash_cache), read_json(paths.text_settings)]
    with lock_directory(paths.synthetic_cache / f"{name}-{hash_value([code, corpus, inputs])[:16]}") as directory:
        directory.touch()
        if not (directory / COMPLETE_MARKER).exists():
            remove_unlocked_directories(paths.synthetic_cache, kept_count=KEPT_STEPS)
            step(directory)
            (directory / COMPLETE_MARKER).touch()
    return directory


def train_reverse_model(text: TextSettings, params: ParamsFile, paths: ProjectPaths) -> Path:
    """Return a model for the other direction. The stages' own functions build it, in a project inside the cache."""
    sections = build_reverse_sections(params)

    def run_stages(directory: Path) -> None:
        log_message(f"Back-translation: training a model from {text.target_language} to {text.source_language}")
        reverse_paths = ProjectPaths(directory, paths.home)
        write_json(reverse_paths.params, sections)  # JSON is valid YAML
        reverse_text = TextSettings(text.target_language, text.source_language, text.normaliser, True)
        write_json(reverse_paths.text_settings, asdict(reverse_text))
        for split in ("train", "valid"):
            with TableWriter(reverse_paths.get_table(split), PAIR_SCHEMA) as writer:
                for sources, targets in read_sides(paths.get_table(split), label="reverse"):
                    writer.add_rows(pd.DataFrame({"source": targets, "target": sources}))
        reverse_params = ParamsFile(reverse_paths.params)
        index_corpus(reverse_params, reverse_paths)
        checkpoints = directory / "checkpoints"
        setup = TrainingSetup(reverse_params, reverse_paths, reverse_paths.vocabulary, checkpoints)
        setup.fit(TrainingHooks())
        setup.model.save(reverse_paths.trained_model)
        convert_trained_model(reverse_params, reverse_paths)
        shutil.rmtree(checkpoints)

    inputs = [sections, hash_file(paths.get_table("valid"))]
    return ProjectPaths(run_cached_step("reverse", inputs, run_stages, paths)).converted_model


def build_reverse_sections(params: ParamsFile) -> dict[str, Any]:
    """Return the reverse model's params: those of the project, for one process and without word vectors."""
    train = params.parse_section(TrainParams)
    if train.init_from:
        return {"train": train.model_dump(include=KEYS_KEPT_WHEN_FINE_TUNING)}
    vector_keys = {"source_vectors", "target_vectors", "freeze_vectors"}
    return {
        "vocabulary": params.parse_section(VocabularyParams).model_dump(),
        "model": params.parse_section(ModelParams).model_dump(exclude=vector_keys),
        "train": train.model_dump(exclude={"teachers", "devices"}) | {"accumulate": train.accumulate * train.devices},
    }


def back_translate(reverse_model: Path, text: TextSettings, paths: ProjectPaths) -> Path:
    table = paths.get_table("monolingual")

    def translate_targets(directory: Path) -> None:
        log_message(f"Back-translation: translating {count_pairs(table):,} sentences")
        translator = Translator.load(reverse_model, trust_code=True)  # any code in it is what `train` ran
        translator.defaults = translator.defaults.apply_overrides({"method": "greedy"})
        translate_side(translator, table, "target", text.normalisers[0], directory)

    inputs = [hash_file(reverse_model / CONFIG_FILE), hash_file_cached(table, paths.hash_cache)]
    return run_cached_step("back-translated", inputs, translate_targets, paths)


def distil_teachers(teachers: list[Path], text: TextSettings, params: ParamsFile, paths: ProjectPaths) -> Path:
    def translate_sources(directory: Path) -> None:
        translators = list(map(Translator.load, teachers))
        for translator, location in zip(translators, params.parse_section(TrainParams).teachers, strict=True):
            translator.name = location  # and not a public model's cache directory
        for index, members in enumerate(group_by_vocabulary(translators)):
            log_message(f"Distillation: translating train with {' + '.join(member.name for member in members)}")
            ensemble = Translator.combine(members)
            translate_side(ensemble, paths.get_table("train"), "source", text.normalisers[1], directory / str(index))

    inputs = [hash_file(teacher / CONFIG_FILE) for teacher in teachers]
    return run_cached_step("distilled", inputs, translate_sources, paths)


def group_by_vocabulary(translators: list[Translator]) -> list[list[Translator]]:
    """Return the groups that can each form an ensemble."""
    groups: list[list[Translator]] = []
    for translator in translators:
        matching_groups = [group for group in groups if not group[0].codec.find_difference(translator.codec)]
        if matching_groups:
            matching_groups[0].append(translator)
        else:
            groups.append([translator])
    return groups


def translate_side(translator: Translator, table: Path, side: str, normalise: Normaliser, directory: Path) -> None:
    """Write files of pairs, each of a sentence of the table's side and its translation. Keep the files that exist."""
    sentences = itertools.chain.from_iterable(chunk for (chunk,) in read_sides(table, "translate", [side]))
    for index, lines in enumerate(itertools.batched(sentences, LINES_PER_FILE, strict=False)):
        file = directory / f"{index:08}.json"
        if file.exists():
            continue
        originals, translations = [], []
        for line, (best,) in zip(lines, translator.n_best(lines, 1, first_line=index * LINES_PER_FILE), strict=True):
            if REJECTED_FLAGS.isdisjoint(best.flags) and (translation := normalise(best.text)):
                originals.append(line)
                translations.append(translation)
        with replace_atomically(file) as temporary_file:
            write_json(temporary_file, [originals, translations] if side == "source" else [translations, originals])
    log_message(
        f"Kept {count_stored_pairs(directory):,} of {count_pairs(table):,} translations. "
        "Any others were far too short, too long or repetitive, which is a sign of a weak model"
    )


def count_stored_pairs(directory: Path) -> int:
    return sum(len(read_json(file)[0]) for file in directory.rglob("*.json"))


def read_synthetic_pairs(directory: Path) -> Iterator[TextChunk]:
    for file in sorted(directory.rglob("*.json")):
        yield insert_placeholders(*read_json(file))
