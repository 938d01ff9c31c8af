"""The Q-networks of DDPG, TD3 and SAC."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from sim2wire.controller.networks.base import Network
from sim2wire.train.core.networks import NetworkSettings, make_network


class Critics:
    """`count` networks that each estimate an action's value. Their weights are in one vector."""

    def __init__(self, settings: NetworkSettings, inputs: int, count: int) -> None:
        self._net = make_network(settings, inputs, 1, "relu")
        self._count = count

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        return torch.cat([self._net.initial_weights(generator) for _ in range(self._count)])

    def first(self, weights: Tensor, features: Tensor, action: Tensor) -> Tensor:
        """Return the first critic's estimate."""
        return self._values(weights, features, action, 1)[0]

    def lowest(self, weights: Tensor, features: Tensor, action: Tensor) -> Tensor:
        """Return the lowest estimate, so that the actor can't exploit one critic's errors."""
        return functools.reduce(torch.minimum, self._values(weights, features, action, self._count))

    def loss(self, weights: Tensor, features: Tensor, action: Tensor, target: Tensor) -> Tensor:
        """Return the sum of the critics' mean squared errors."""
        errors = [value - target for value in self._values(weights, features, action, self._count)]
        return functools.reduce(torch.add, [(error * error).mean() for error in errors])

    def _values(
        self, weights: Tensor, features: Tensor, action: Tensor, count: int
    ) -> list[Tensor]:
        inputs = torch.cat([features, action], dim=1)
        return [each.squeeze(1) for each in self._net.ensemble_outputs(weights, inputs, count)]


class Networks(NamedTuple):
    """The networks of an off-policy actor-critic algorithm."""

    actor: Network
    critics: Critics
