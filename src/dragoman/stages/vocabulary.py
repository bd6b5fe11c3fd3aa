"""Learns the vocabulary and the lexicon from the training pairs alone, and stores them as token ids."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from dragoman.console import log_message
from dragoman.corpus.tables import count_pairs, read_side, read_sides, sample_side
from dragoman.files import hash_file, write_json
from dragoman.params.base import ParamsFile
from dragoman.params.vocabulary import VocabularyParams
from dragoman.project.inputs import resolve_start_model
from dragoman.project.paths import ProjectPaths
from dragoman.text.augmentation import augment_pairs
from dragoman.text.lexicon import Lexicon
from dragoman.text.lexicon_training import merge_lexicons, train_lexicon
from dragoman.text.placeholders import insert_placeholders
from dragoman.text.scripts import has_same_script
from dragoman.text.token_arrays import TextChunk, TokenPairs, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_counted_tokenizer, train_subword_tokenizer
from dragoman.text.tokenizers import SIDES, Tokenizer

SUBWORD_SAMPLE_PAIRS = 300_000  # more hardly changes the pieces, and costs memory
LEXICON_SAMPLE_PAIRS = 300_000
AUGMENTATION_SAMPLE_PAIRS = 50_000
SCRIPT_SAMPLE_PAIRS = 1000


def index_corpus(params: ParamsFile, paths: ProjectPaths) -> None:
    vocabulary_params = params.parse_section(VocabularyParams)
    table = paths.get_table("train")
    if start_directory := resolve_start_model(params, paths):
        log_message("The vocabulary is that of train.init_from")
        tokenizers = TokenizerPair.load(start_directory)
    elif is_joint(vocabulary_params, table):
        joint = train_tokenizer(vocabulary_params, table, SIDES)
        tokenizers = TokenizerPair(joint, joint)
    else:
        tokenizers = TokenizerPair(*(train_tokenizer(vocabulary_params, table, [side]) for side in SIDES))
    tokenizers.save(paths.vocabulary)
    source_sample, target_sample = (sample_side(table, side, LEXICON_SAMPLE_PAIRS) for side in SIDES)
    lexicon = train_lexicon(source_sample, target_sample, copies_names=vocabulary_params.drills > 0)
    if start_directory:
        lexicon = merge_lexicons(Lexicon.load(start_directory, tokenizers.source), lexicon)
    lexicon.save(paths.vocabulary)

    write_token_arrays(paths.vocabulary, list_corpus_sources(table, vocabulary_params.drills), tokenizers)
    hashes = {file.name: hash_file(file) for file in sorted(paths.vocabulary.rglob("*.*"))}
    write_json(paths.vocabulary / "sha256.json", hashes)  # names the checkpoint directory without rereading the arrays
    pairs = TokenPairs.load(paths.vocabulary, tokenizers)
    log_message(f"Stored {len(pairs.source.ids):,} source and {len(pairs.target.ids):,} target tokens")


def list_corpus_sources(table: Path, augmentation_fraction: float, weight: float = 1.0) -> list[TrainingSource]:
    pairs = itertools.starmap(insert_placeholders, read_sides(table, label="encode"))
    return [
        TrainingSource("corpus", pairs, weight=weight),
        TrainingSource("augmentation", generate_augmented_pairs(table, augmentation_fraction), weight=weight),
    ]


def is_joint(params: VocabularyParams, table: Path) -> bool:
    """Resolve vocabulary.joint. Languages in different scripts would share few pieces, and each get only half."""
    if params.joint != "auto":
        return params.joint
    joint = has_same_script(*(sample_side(table, side, SCRIPT_SAMPLE_PAIRS) for side in SIDES))
    log_message(f"vocabulary.joint: {'true (auto, for one script)' if joint else 'false (auto, for two scripts)'}")
    return joint


def train_tokenizer(params: VocabularyParams, table: Path, sides: Sequence[str]) -> Tokenizer:
    log_message(f"Learning the {params.kind} vocabulary of the {' and the '.join(sides)}")
    size = None if params.size == "auto" else params.size
    if params.kind == "subword":
        sample = [sentence for side in sides for sentence in sample_side(table, side, SUBWORD_SAMPLE_PAIRS)]
        return train_subword_tokenizer(sample, count_pairs(table), size)
    chunks = itertools.chain.from_iterable(read_side(table, side, label=f"count {side}") for side in sides)
    return train_counted_tokenizer(params.kind, chunks, size, None if params.min_count == "auto" else params.min_count)


def generate_augmented_pairs(table: Path, fraction: float) -> Iterator[TextChunk]:
    if pair_count := round(fraction * count_pairs(table)):
        sources, targets = (sample_side(table, side, AUGMENTATION_SAMPLE_PAIRS) for side in SIDES)
        sources, targets = augment_pairs(*insert_placeholders(sources, targets), pair_count)
        log_message(f"Added {len(sources):,} augmented pairs (vocabulary.drills)")
        yield sources, targets
