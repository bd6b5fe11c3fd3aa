"""Muon for the layers' matrices and AdamW for the rest, as one optimiser.

Two optimisers would make Lightning count each step twice. `torch.optim.Muon` always iterates in bf16, which
is 80 times slower on a CPU without it.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from dragoman.models.network import ParameterGroups

MOMENTUM = 0.9
ADAM_BETAS = (0.9, 0.98)
ADAM_EPSILON = 1e-8
# Each Newton-Schulz iteration maps a singular value s to as + bs³ + cs⁵, which drives all of them towards 1.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 4
UPDATE_RMS = 0.2  # about that of AdamW's updates, so that one learning rate suits both
EMBEDDING_RATE_FACTOR = 0.5


def orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Return an approximation of the nearest orthogonal matrix to each of `matrices`, [count, rows, columns]."""
    is_tall = matrices.size(1) > matrices.size(2)
    x = matrices.mT if is_tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x.mT if is_tall else x


class MuonWithAdamW(torch.optim.Optimizer):
    """Updates the matrices with Muon, which orthogonalises in `dtype`, or with AdamW too if use_muon is false."""

    def __init__(
        self,
        parameters: ParameterGroups,
        learning_rate: float,
        weight_decay: float,
        dtype: torch.dtype,
        use_muon: bool = True,
    ) -> None:
        matrices_by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in parameters.matrices:
            matrices_by_shape[matrix.shape].append(matrix)
        embedding_factor = EMBEDDING_RATE_FACTOR if use_muon else 1.0
        groups: list[dict[str, Any]] = [
            {"params": parameters.embeddings, "rate_factor": embedding_factor, "decays_by_row": True},
            {"params": parameters.others, "decay": 0.0},
            *({"params": matrices, "is_muon": use_muon} for matrices in matrices_by_shape.values()),
        ]
        defaults = {"rate_factor": 1.0, "decay": weight_decay, "decays_by_row": False, "is_muon": False}
        super().__init__([group for group in groups if group["params"]], defaults)
        self.dtype = dtype
        device = self.param_groups[0]["params"][0].device
        self.learning_rate = torch.tensor(learning_rate, device=device)  # a float is constant in a CUDA graph
        # GraphedTranslationModule replaces run_update with a CUDA graph.
        self.run_update: Callable[[], None] = self.update_weights

    def set_learning_rate(self, learning_rate: float) -> None:
        self.learning_rate.fill_(learning_rate)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self.run_update()
        return loss

    @torch.no_grad()
    def update_weights(self) -> None:
        for group in self.param_groups:
            parameters = group["params"]
            learning_rate = self.learning_rate * group["rate_factor"]
            if group["decay"]:
                apply_weight_decay(parameters, learning_rate * group["decay"], by_row=group["decays_by_row"])
            if group["is_muon"]:
                self.apply_muon_update(parameters, learning_rate)
            else:
                self.apply_adam_update(parameters, learning_rate)

    def apply_muon_update(self, matrices: list[Tensor], learning_rate: Tensor) -> None:
        """Update matrices of one shape as a single batch, whose momentum is stored under the first matrix."""
        gradients = torch.stack(get_gradients(matrices))
        state = self.state[matrices[0]]
        if not state:
            state["momentum"] = torch.zeros_like(gradients)
        state["momentum"].lerp_(gradients, 1 - MOMENTUM)
        nesterov_gradients = gradients.lerp_(state["momentum"], MOMENTUM)
        updates = orthogonalise_matrices(nesterov_gradients.to(self.dtype))
        step_size = learning_rate * (UPDATE_RMS * max(updates.shape[1:]) ** 0.5)
        updates = updates.to(gradients.dtype, memory_format=torch.contiguous_format).mul_(step_size)
        torch._foreach_sub_(matrices, updates.unbind())

    def apply_adam_update(self, parameters: list[Tensor], learning_rate: Tensor) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter] = {
                    "exp_avg": torch.zeros_like(parameter),
                    "exp_avg_sq": torch.zeros_like(parameter),
                    # Not "step", which `load_state_dict` would leave on the CPU, where the fused kernel cannot read it.
                    "step_count": parameter.new_zeros(()),
                }
        states = [self.state[parameter] for parameter in parameters]
        adamw(
            parameters,
            get_gradients(parameters),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step_count"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            lr=learning_rate,
            weight_decay=0.0,
            eps=ADAM_EPSILON,
            maximize=False,
        )


def apply_weight_decay(parameters: list[Tensor], fraction: Tensor, by_row: bool) -> None:
    """Multiply by 1 - fraction. With by_row, skip rows with a zero gradient, so that frozen vectors do not decay."""
    if by_row:
        for weight, gradient in zip(parameters, get_gradients(parameters), strict=True):
            weight.mul_(1 - fraction * gradient.norm(dim=1, keepdim=True).sign())
    else:
        torch._foreach_mul_(parameters, 1 - fraction)


def get_gradients(parameters: list[Tensor]) -> list[Tensor]:
    """Return each parameter's gradient, or zeros if it has none."""
    return [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters]
