"""Tiny random models of each public family, written by transformers' own classes."""

import io
import json

import sentencepiece
import torch
import transformers

from tests.helpers import generate_number_pairs

FAMILIES = ["t5", "t5-untied", "marian", "marian-multilingual", "m2m100", "nllb"]
BART_SHAPE = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
    "max_position_embeddings": 64,
    "scale_embedding": True,
    "init_std": 0.15,
}


def train_pieces(path):
    """Write a SentencePiece model of the number words, and return its pieces and their scores."""
    sentences = [side for pair in generate_number_pairs(200) for side in pair]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*sentences, "translate German to English: X1X X2X X3X X4X"]),
        model_writer=model,
        vocab_size=80,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return {processor.id_to_piece(index): processor.get_score(index) for index in range(3, len(processor))}


def write_vocabulary(path, tokens):
    path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return str(path)


def write_public_model(family, directory):
    """Save a model for German to English, and return it with its tokenizer, source prefix and forced first token."""
    directory.mkdir()
    pieces_file = directory.parent / f"{family}.spm"
    vocabulary_file = directory.parent / f"{family}.json"
    pieces = train_pieces(pieces_file)
    prefix, forced_id = "", None
    if family.startswith("t5"):
        prefix = "translate German to English: "
        vocabulary = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *pieces.items()]
        tokenizer = transformers.T5Tokenizer(vocab=vocabulary, extra_ids=4)
        variant = {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"} if "untied" in family else {}
        config = transformers.T5Config(
            vocab_size=len(tokenizer) + 3,
            d_model=32,
            d_kv=16,
            d_ff=64,
            num_layers=2,
            num_heads=2,
            decoder_start_token_id=0,
            task_specific_params={"translation_de_to_en": {"prefix": prefix}},
            **variant,
        )
    elif family.startswith("marian"):
        codes = [">>eng<<", ">>nld<<"] if "multilingual" in family else []
        prefix = codes[0] if codes else ""
        tokens = ["</s>", "<unk>", *pieces, *codes, "<pad>"]
        vocabulary = write_vocabulary(vocabulary_file, tokens)
        languages = {"source_lang": "de", "target_lang": "gem" if codes else "en"}
        tokenizer = transformers.MarianTokenizer(str(pieces_file), str(pieces_file), vocabulary, **languages)
        ids = {"pad_token_id": len(tokens) - 1, "decoder_start_token_id": len(tokens) - 1, "forced_eos_token_id": None}
        config = transformers.MarianConfig(vocab_size=len(tokens), activation_function="swish", **ids, **BART_SHAPE)
    else:
        special = ["<s>", "<pad>", "</s>", "<unk>"]
        if family == "m2m100":
            vocabulary = write_vocabulary(vocabulary_file, [*special, *pieces])
            tokenizer = transformers.M2M100Tokenizer(vocabulary, str(pieces_file), src_lang="de", tgt_lang="en")
            forced_id, size = tokenizer.get_lang_id("en"), len(special) + len(pieces) + 108
        else:
            tokens = [*special, *dict.fromkeys(["▁", *"".join(pieces)]), "ei", "▁z"]
            tokenizer = transformers.NllbTokenizer(
                vocab={token: index for index, token in enumerate(tokens)},
                merges=[("e", "i"), ("▁", "z")],
                src_lang="deu_Latn",
                tgt_lang="eng_Latn",
            )
            forced_id, size = tokenizer.convert_tokens_to_ids("eng_Latn"), len(tokenizer)
        config = transformers.M2M100Config(vocab_size=size, **BART_SHAPE)
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if "untied" in family:
        model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(model.lm_head.weight))
    if family.startswith("marian"):
        model.final_logits_bias.normal_()
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    (directory / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
    return model, tokenizer, prefix, forced_id
