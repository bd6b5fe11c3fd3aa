"""Initialises the embeddings from co-occurrence counts, so that each word starts close to its translation.

Two tokens are similar if they occur in sentence pairs with the same other tokens, of either language. The counts take
a second to compute, whereas gradient descent needs much of an epoch to learn the same.
"""

from contextlib import suppress

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from dragoman.models.layers import Embedding
from dragoman.models.network import Network
from dragoman.text.cooccurrence import build_incidence_matrix
from dragoman.text.token_arrays import TokenPairs

MAX_PAIRS = 100_000
MAX_COOCCURRENCES = 30_000_000  # a sentence pair contributes the square of its token count
VECTOR_NORM = 0.5  # of the co-occurrence vector that is added to a token's random embedding
CONTEXT_SMOOTHING = 0.75  # the exponent of Levy, Goldberg and Dagan 2015
POWER_ITERATIONS = 2


def initialise_from_cooccurrence(network: Network[object], pairs: TokenPairs, seed: int) -> None:
    """Add each token's row of the factorised PPMI matrix to its embedding."""
    if not isinstance(network.embeddings[0], Embedding):  # one-hot input has no weights
        return
    weights = [embedding.get_parameter("weight") for embedding in network.embeddings]
    vocabulary_sizes = list(map(len, weights))
    incidence = sample_incidence_matrix(pairs, vocabulary_sizes, seed)
    vectors = compute_truncated_svd(compute_ppmi(incidence), width=weights[0].size(1))
    with torch.no_grad():
        for weight, side_vectors in zip(weights, vectors.split(vocabulary_sizes), strict=True):
            weight.add_(side_vectors, alpha=VECTOR_NORM)


def sample_incidence_matrix(pairs: TokenPairs, vocabulary_sizes: list[int], seed: int) -> csr_array:
    """Return a binary matrix, [sampled pairs, tokens of all vocabularies], of the tokens that each pair contains."""
    pair_count = len(pairs.source)
    indices = np.random.default_rng(seed).choice(pair_count, min(pair_count, MAX_PAIRS), replace=False)
    lengths = pairs.source.get_lengths(indices) + pairs.target.get_lengths(indices)
    indices = indices[: 1 + (lengths**2).cumsum().searchsorted(MAX_COOCCURRENCES)]

    column_count = sum(vocabulary_sizes)
    target_offset = sum(vocabulary_sizes[:-1])  # a separate target vocabulary follows the source's
    source_ids = pairs.source.concatenate_sentences(indices)
    target_ids = pairs.target.concatenate_sentences(indices) + target_offset
    source = build_incidence_matrix(pairs.source.get_lengths(indices), source_ids, column_count)
    target = build_incidence_matrix(pairs.target.get_lengths(indices), target_ids, column_count)
    return source.maximum(target).astype(np.float32)


def compute_ppmi(incidence: csr_array) -> csr_array:
    """Return the smoothed positive pointwise mutual information, [tokens, tokens], with rows of unit norm."""
    counts = (incidence.T @ incidence).tocoo()
    totals = counts.sum(1)
    context_probabilities = totals**CONTEXT_SMOOTHING / (totals**CONTEXT_SMOOTHING).sum()
    pmi = np.log(counts.data / (totals[counts.row] * context_probabilities[counts.col]))
    is_positive = pmi > 0
    rows, columns = counts.row[is_positive], counts.col[is_positive]
    ppmi = pmi[is_positive]
    row_norms = np.sqrt(np.bincount(rows, ppmi**2)).astype(np.float32)
    return csr_array((ppmi / row_norms[rows], (rows, columns)), counts.shape)


def compute_truncated_svd(matrix: csr_array, width: int) -> Tensor:
    """Return [rows, width] from a randomised SVD: a unit vector for each row, or zeros for an empty row."""
    sketch = torch.randn(matrix.shape[1], width)
    for _ in range(POWER_ITERATIONS):
        basis = torch.linalg.qr(torch.from_numpy(matrix @ sketch.numpy())).Q
        sketch = torch.from_numpy(matrix.T @ basis.numpy())
    squared_singular_values, eigenvectors = decompose_symmetric(sketch.T @ sketch)
    vectors = basis @ eigenvectors * squared_singular_values.clamp(min=0) ** 0.25  # U √Σ
    is_nonempty = torch.from_numpy(np.diff(matrix.indptr) > 0)
    vectors = F.normalize(vectors - vectors[is_nonempty].mean(0)).where(is_nonempty[:, None], 0)
    # A random rotation spreads the principal components over all features.
    rotation: Tensor = torch.linalg.qr(torch.randn(width, width)).Q
    return F.linear(vectors, rotation[: vectors.size(1)].T)


def decompose_symmetric(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues and eigenvectors. For a matrix of very low rank, fp32 may raise or return NaN."""
    with suppress(RuntimeError):
        values, vectors = torch.linalg.eigh(matrix)
        if values.isfinite().all() and vectors.isfinite().all():
            return values, vectors
    values, vectors = torch.linalg.eigh(matrix.double())
    return values.float(), vectors.float()
