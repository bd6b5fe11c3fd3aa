"""Benchmarks of quality, speed and memory use on real corpora. docs/benchmarks.md has the results."""
