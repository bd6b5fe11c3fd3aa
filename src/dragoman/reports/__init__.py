"""HTML and plain-text reports on corpora, evaluations and comparisons."""
