"""CUDA graphs and torch.compile. Without them, kernel launch overhead dominates a small model's step on a GPU."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dragoman.models.network import Network
from dragoman.training.module import TranslationModule
from dragoman.training.optimiser import MuonWithAdamW

RECOMPILE_LIMIT = 64  # variants of one function; torch's default of 8 is below the number of batch shapes


class Capture(NamedTuple):
    """A captured CUDA graph and its static tensors."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]  # the graph reads and writes these fixed addresses
    output: Tensor | None


class GraphedFunction:
    """Runs a function eagerly on the first call with each input shape, and as a CUDA graph from the second.

    The eager call creates all lazy state, such as the optimiser's moments and compiled kernels, outside the graph.
    The function must not read values back to the host, and every value that varies between calls must be a tensor.
    """

    def __init__(self, function: Callable[..., Any], stream: torch.cuda.Stream, memory_pool: Any) -> None:
        self.function = function
        self.stream = stream
        self.memory_pool = memory_pool
        self.seen_shapes: set[tuple[torch.Size, ...]] = set()
        self.captures: dict[tuple[torch.Size, ...], Capture] = {}

    def __call__(self, *inputs: Tensor) -> Any:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self.seen_shapes:
            self.seen_shapes.add(shapes)
            return self.run_warm_up(inputs)
        if shapes not in self.captures:
            self.captures[shapes] = self.capture_graph(inputs)
        capture = self.captures[shapes]
        for static_input, tensor in zip(capture.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        capture.graph.replay()
        # The next replay of any graph in the memory pool may overwrite the output.
        return None if capture.output is None else capture.output.clone()

    def run_warm_up(self, inputs: tuple[Tensor, ...]) -> Any:
        """Call the function on the capture stream, since cuBLAS allocates a workspace for each stream."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            output = self.function(*inputs)
        torch.cuda.synchronize()
        return output

    def capture_graph(self, inputs: tuple[Tensor, ...]) -> Capture:
        graph = torch.cuda.CUDAGraph()
        static_inputs = [tensor.clone() for tensor in inputs]
        gc.collect()  # an earlier run's graph, if collected during the capture, would invalidate it
        with torch.cuda.graph(graph, self.memory_pool, self.stream):
            output = self.function(*static_inputs)
        return Capture(graph, static_inputs, output)


class GraphedTranslationModule(TranslationModule):
    """One graph for each batch shape accumulates the gradients, and one more applies them."""

    def configure_optimizers(self) -> MuonWithAdamW:
        optimiser = super().configure_optimizers()
        self.weights = list(self.network.parameters())
        # Separate from `.grad`, which Lightning frees before each step and each validation.
        self.gradients = [torch.zeros_like(weight) for weight in self.weights]
        stream = torch.cuda.Stream()
        memory_pool = torch.cuda.graph_pool_handle()
        self.run_batch = GraphedFunction(self.accumulate_gradients, stream, memory_pool)
        optimiser.run_update = GraphedFunction(self.apply_gradients, stream, memory_pool)
        return optimiser

    def accumulate_gradients(self, source: Tensor, target: Tensor) -> Tensor:
        """Add one batch's gradients to `self.gradients`, and return its loss."""
        loss = self.compute_loss(source, target)
        with torch.autocast(self.device.type, enabled=False):
            gradients = torch.autograd.grad(loss / self.plan.accumulate, self.weights, materialize_grads=True)
        torch._foreach_add_(self.gradients, [gradient.contiguous() for gradient in gradients])
        return loss.detach()

    def backward(self, *_: Any, **__: Any) -> None:
        """Do nothing: the backward pass is part of `accumulate_gradients`."""

    def apply_gradients(self) -> None:
        """Update the weights from `self.gradients`, and reset those to zero."""
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight.grad = gradient
        self.optimiser.update_weights()
        self.optimiser.zero_grad()
        torch._foreach_zero_(self.gradients)


@contextmanager
def compile_layers(network: Network[Any]) -> Iterator[None]:
    """Apply torch.compile to each encoder and decoder layer for the duration of the context."""
    layers = network.list_layers()
    for layer in layers:
        layer.forward = torch.compile(layer.forward, dynamic=False)
    try:
        with torch._dynamo.config.patch(recompile_limit=RECOMPILE_LIMIT):
            yield
    finally:
        for layer in layers:
            del layer.forward
