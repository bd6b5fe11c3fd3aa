"""Multi30k de-en for the peer toolkits, already split into subwords so that their times exclude tokenisation."""

from pathlib import Path

from benchmarks.corpora import MULTI30K, MULTI30K_VALID, unzip_pairs
from dragoman.files import write_lines
from dragoman.text.tokenizer_training import train_subword_tokenizer
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS

VOCABULARY_SIZE = 4000


def write_tokenized_corpus(output_directory: Path) -> list[str]:
    """Write {train,val}.{de,en} as subwords, and return their joint vocabulary without the special tokens."""
    splits = {"train": MULTI30K.read_pairs(), "val": MULTI30K_VALID.read_pairs()}
    train_sentences = [sentence for pair in splits["train"] for sentence in pair]
    tokenizer = train_subword_tokenizer(train_sentences, len(splits["train"]), VOCABULARY_SIZE)
    for split, pairs in splits.items():
        for language, sentences in zip(MULTI30K.languages, unzip_pairs(pairs), strict=True):
            lines = []
            for token_ids in tokenizer.encode([" ".join(sentence.split()) for sentence in sentences]):
                lines.append(" ".join(tokenizer.tokens[token_id] for token_id in token_ids[:-1]))  # no end token
            write_lines(output_directory / f"{split}.{language}", lines)
    return tokenizer.tokens[DEFAULT_SPECIAL_TOKENS.end_id + 1 :]


def join_subwords(line: str) -> str:
    """Return the text of a line of space-separated SentencePiece tokens."""
    return line.replace(" ", "").replace("▁", " ").strip()
