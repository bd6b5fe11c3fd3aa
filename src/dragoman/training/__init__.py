"""Batches, the optimiser and the Lightning training loop."""
