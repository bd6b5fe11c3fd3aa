"""Label-smoothed cross-entropy, with the output projection and both gradients in the same pass.

The logits are the largest tensor of a step. Autograd would store several copies and traverse them several times.
Here only one chunk of logits exists at a time, and its gradients are computed immediately.
"""

from typing import Any

import torch
from torch import Tensor

LOGITS_PER_CHUNK = {"cpu": 1 << 21, "cuda": 1 << 29, "mps": 1 << 26}
MIN_TOKEN_PAIRS_PER_CHUNK = 128


def compute_summed_loss(
    hidden: Tensor, projection: Tensor, targets: Tensor, pad_id: int, smoothing: float, consistency: float = 0.0
) -> Tensor:
    """Return the loss of `hidden @ projection.T` against the targets, summed over all but padding.

    With `consistency` (R-Drop), hidden is [..., 2, width]: two views of each token, under different dropout masks.
    The gradient then includes that of `consistency` times the KL divergence between the views. The returned loss
    excludes that term.
    """
    device_type = hidden.device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else hidden.dtype
    with torch.autocast(device_type, enabled=False):
        hidden = hidden.flatten(0, -2).to(dtype)  # [tokens, width]
        targets = targets.flatten()
        loss: Tensor = ProjectedCrossEntropy.apply(hidden, projection, targets, pad_id, smoothing, consistency)
    return loss


class ProjectedCrossEntropy(torch.autograd.Function):
    """Computes the gradients in `forward`, from d(loss)/d(logits) = probabilities - labels. `backward` scales them."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        projection: Tensor,
        targets: Tensor,
        pad_id: int,
        smoothing: float,
        consistency: float,
    ) -> Tensor:
        weights = projection.to(hidden.dtype)  # [vocabulary, width]
        is_token = (targets != pad_id)[:, None]
        hidden = hidden * is_token  # [tokens, width]

        # The labels' terms are linear in the weights, so they need no pass over the logits.
        label_vectors = (1 - smoothing) * projection[targets] + smoothing * projection.mean(0)  # labels @ projection
        projection_gradient = None  # stays None for a frozen output layer
        if context.needs_input_grad[1]:
            projection_gradient = torch.zeros_like(projection) - smoothing / len(projection) * hidden.float().sum(0)
            projection_gradient.index_add_(0, targets, hidden.float(), alpha=smoothing - 1)

        predicted_vectors, log_normalisers = [], []
        # A chunk has an even length, so that it never separates the two views of a token.
        pairs_per_chunk = max(MIN_TOKEN_PAIRS_PER_CHUNK, LOGITS_PER_CHUNK[hidden.device.type] // len(weights) // 2)
        for chunk in hidden.split(2 * pairs_per_chunk):
            logits = chunk @ weights.T  # [chunk length, vocabulary]
            probabilities = logits.softmax(-1)
            # logsumexp(logits) = logit - log(probability) for any token. The most probable one cannot underflow.
            log_normalisers.append(logits.amax(-1).float() - probabilities.amax(-1).float().log())
            if consistency:  # adds consistency * (this view - the other view) to `probabilities`, in place
                views = probabilities.unflatten(0, (-1, 2))
                views.lerp_(views.flip(1), -consistency)
            predicted_vectors.append(probabilities @ weights)
            if projection_gradient is not None:
                projection_gradient += probabilities.T @ chunk

        hidden_gradient = (torch.cat(predicted_vectors) - label_vectors) * is_token
        context.save_for_backward(hidden_gradient, projection_gradient)
        return (torch.cat(log_normalisers) * is_token[:, 0]).sum() - (hidden * label_vectors).sum()

    @staticmethod
    def backward(context: Any, loss_gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None, None, None]:
        hidden_gradient, projection_gradient = context.saved_tensors
        if projection_gradient is not None:
            projection_gradient = projection_gradient * loss_gradient
        return hidden_gradient * loss_gradient, projection_gradient, None, None, None, None
