"""Text processing that must be identical in training and translating: normalisation, placeholders and tokenizers."""
