"""Readers that turn each file format into numbered sentence pairs."""
