"""One or more networks that value an action, with their weights in one vector."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from sim2wire.controller.networks.mlp import Mlp


class Critics:
    def __init__(self, inputs: int, hidden: tuple[int, ...], count: int) -> None:
        self._net, self._count = Mlp((inputs, *hidden, 1), "relu"), count

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        return torch.cat([self._net.initial_weights(generator) for _ in range(self._count)])

    def first(self, weights: Tensor, features: Tensor, action: Tensor) -> Tensor:
        return self._values(weights, features, action, 1)[0]

    def lowest(self, weights: Tensor, features: Tensor, action: Tensor) -> Tensor:
        """The most cautious estimate, which keeps one critic's errors from being chased."""
        return functools.reduce(torch.minimum, self._values(weights, features, action, self._count))

    def loss(self, weights: Tensor, features: Tensor, action: Tensor, target: Tensor) -> Tensor:
        errors = [value - target for value in self._values(weights, features, action, self._count)]
        return functools.reduce(torch.add, [(error * error).mean() for error in errors])

    def _values(
        self, weights: Tensor, features: Tensor, action: Tensor, count: int
    ) -> list[Tensor]:
        inputs, lengths = torch.cat([features, action], dim=1), self._net.lengths()
        pieces = weights.split(lengths * self._count)
        starts = range(0, count * len(lengths), len(lengths))
        return [self._net.apply(pieces[start:], inputs).squeeze(1) for start in starts]


class Networks(NamedTuple):
    actor: Mlp
    critics: Critics
