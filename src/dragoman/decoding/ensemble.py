"""A `Decoder` that averages the next-token probabilities of several decoders with one vocabulary."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dragoman.models.network import Decoder


class Ensemble:
    """Its state is the list of its members' states. The members may have different architectures."""

    def __init__(self, members: Sequence[Decoder[Any]]) -> None:
        self.members = members
        self.device = members[0].device
        self.vocabulary_size = members[0].vocabulary_size
        self.special_tokens = members[0].special_tokens

    def start(self, source: Tensor) -> list[Any]:
        return [member.start(source) for member in self.members]

    def step(self, state: list[Any], tokens: Tensor) -> tuple[Tensor, list[Any]]:
        outputs = [member.step(member_state, tokens) for member, member_state in zip(self.members, state, strict=True)]
        logits, states = zip(*outputs, strict=True)
        probabilities = torch.stack(logits).softmax(-1, dtype=torch.float32).mean(0)
        # The floor keeps a forced token's score finite if its probability underflows.
        return probabilities.clamp_min_(torch.finfo(torch.float32).tiny).log_(), list(states)

    def reorder(self, state: list[Any], sentences: Tensor, parents: Tensor) -> list[Any]:
        return [
            member.reorder(member_state, sentences, parents)
            for member, member_state in zip(self.members, state, strict=True)
        ]
