"""Trains a tokenizer on text: subwords with SentencePiece, or words or characters by counting."""

import io
import itertools
from collections import Counter
from collections.abc import Iterable

import sentencepiece

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.text.codes import PLACEHOLDER_TOKENS
from dragoman.text.tokenizers import (
    DEFAULT_SPECIAL_TOKENS,
    SPECIAL_TOKEN_NAMES,
    CharacterTokenizer,
    SubwordTokenizer,
    Tokenizer,
    WordTokenizer,
)

RESERVED_PIECE_COUNT = len(SPECIAL_TOKEN_NAMES) + len(PLACEHOLDER_TOKENS) + 256  # a piece for each byte
CHARACTER_COVERAGE = 0.9999  # rarer characters are encoded as bytes
TRAINING_THREAD_COUNT = 4  # fixed, because SentencePiece's result depends on it

COUNTED_TOKENIZERS = {"word": WordTokenizer, "char": CharacterTokenizer}
DEFAULT_COUNTED_SIZE = 32_000  # the output layer's time and memory grow with it
DEFAULT_MIN_COUNT = {"word": 2, "char": 1}  # words that occur once give the model examples of unknown_id


def count_alphabet(sentences: list[str]) -> int:
    """Count the characters that get a separate piece. SentencePiece rejects a size that is too small for them."""
    counts = Counter(" " + " ".join(sentences))
    uncovered_budget = counts.total() * (1 - CHARACTER_COVERAGE)
    alphabet_size = len(counts)
    for count in sorted(counts.values()):
        uncovered_budget -= count
        if uncovered_budget > 1:
            alphabet_size -= 1
    return alphabet_size


def choose_vocabulary_size(pair_count: int, alphabet_size: int) -> int:
    """Return a size that grows with pair_count, so that each piece occurs often enough to be learned."""
    piece_count = min(32_000, max(1000, 4000 * (pair_count / 30_000) ** 0.3))
    # The alphabet is added separately, since a large one, as in Chinese, would displace the longer pieces.
    return 500 * round((piece_count + alphabet_size) / 500)


def train_subword_tokenizer(sentences: list[str], pair_count: int, requested_size: int | None) -> Tokenizer:
    """Train BPE on a sample of a corpus of pair_count pairs. The size is clamped to the range that the text allows."""
    alphabet_size = count_alphabet(sentences)
    size = requested_size or choose_vocabulary_size(pair_count, alphabet_size)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=min(max(size, RESERVED_PIECE_COUNT + alphabet_size), 1_000_000),
        hard_vocab_limit=False,
        character_coverage=CHARACTER_COVERAGE,
        # The default rule rewrites "…", "½" and Chinese punctuation, so output could never match references.
        normalization_rule_name="identity",
        byte_fallback=True,
        user_defined_symbols=list(PLACEHOLDER_TOKENS),
        max_sentence_length=1 << 24,  # longer sentences would be skipped
        pad_id=DEFAULT_SPECIAL_TOKENS.pad_id,
        unk_id=DEFAULT_SPECIAL_TOKENS.unknown_id,
        bos_id=DEFAULT_SPECIAL_TOKENS.start_id,
        eos_id=DEFAULT_SPECIAL_TOKENS.end_id,
        num_threads=TRAINING_THREAD_COUNT,
        minloglevel=2,
    )
    tokenizer = SubwordTokenizer(model.getvalue())
    if len(tokenizer) > size:
        reason = f"{size:,} is too small for the corpus's {alphabet_size:,} distinct characters"
    elif len(tokenizer) < size:
        reason = f"the corpus is too small for {size:,}"
    else:
        reason = "as set" if requested_size else f"auto, for {pair_count:,} pairs"
    log_message(f"vocabulary.size: {len(tokenizer):,} ({reason})")
    return tokenizer


def train_counted_tokenizer(
    kind: str, chunks: Iterable[list[str]], size: int | None, min_count: int | None
) -> Tokenizer:
    """Return a tokenizer of the most frequent words or characters. `size` includes special and placeholder tokens."""
    size = size or DEFAULT_COUNTED_SIZE
    min_count = min_count or DEFAULT_MIN_COUNT[kind]
    tokenizer_class = COUNTED_TOKENIZERS[kind]
    counts: Counter[str] = Counter()
    for sentences in chunks:
        counts.update(itertools.chain.from_iterable(map(tokenizer_class.split_units, sentences)))
    capacity = max(0, size - len(SPECIAL_TOKEN_NAMES) - len(PLACEHOLDER_TOKENS))
    frequent_tokens = [token for token, count in counts.most_common() if count >= min_count]
    kept_tokens = [token for token in frequent_tokens if token not in PLACEHOLDER_TOKENS][:capacity]
    if not kept_tokens:
        raise DragomanError(
            f"The vocabulary is empty with vocabulary.size {size:,} and vocabulary.min_count {min_count:,}. "
            "Raise the size, or lower min_count."
        )
    tokenizer = tokenizer_class.from_tokens([*PLACEHOLDER_TOKENS, *kept_tokens])
    coverage = sum(counts[token] for token in kept_tokens) / counts.total()
    log_message(
        f"vocabulary.size: {len(tokenizer):,} ({len(kept_tokens):,} of {len(counts):,} distinct tokens, at min_count "
        f"{min_count} and at most {size:,}; they cover {coverage:.2%})"
    )
    return tokenizer
