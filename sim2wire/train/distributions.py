"""Stochastic policies on top of a network, as pure functions of flat weights."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from sim2wire.train.maths import gaussian_log_prob
from sim2wire.train.network import Mlp

_OUTPUT_GAIN = 0.01  # Start with no preference.


@dataclass(frozen=True)
class Categorical:
    net: Mlp

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        return self.net.initial_weights(generator, _OUTPUT_GAIN)

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return -(-torch.rand((*shape, self.net.sizes[-1]), generator=generator).log()).log()

    def sample(self, weights: Tensor, features: Tensor, draw: Tensor) -> Tensor:
        """The Gumbel-max trick."""
        return (self.net(weights, features) + draw).argmax(1)

    def log_prob_and_entropy(
        self, weights: Tensor, features: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        log_probs = self.net(weights, features).log_softmax(1)
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        return log_probs.gather(1, action[:, None]).squeeze(1), entropy


@dataclass(frozen=True)
class Gaussian:
    """The network gives the mean. A log standard deviation for each action follows its weights."""

    net: Mlp
    initial_std: float

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        log_std = torch.full((self.net.sizes[-1],), math.log(self.initial_std))
        return torch.cat([self.net.initial_weights(generator, _OUTPUT_GAIN), log_std])

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return torch.randn((*shape, self.net.sizes[-1]), generator=generator)

    def sample(self, weights: Tensor, features: Tensor, draw: Tensor) -> Tensor:
        net_weights, log_std = weights.split([self.net.weight_count, self.net.sizes[-1]])
        return torch.add(self.net(net_weights, features), log_std.exp() * draw)

    def log_prob_and_entropy(
        self, weights: Tensor, features: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        net_weights, log_std = weights.split([self.net.weight_count, self.net.sizes[-1]])
        entropy = (log_std + 0.5 * math.log(math.tau * math.e)).sum()
        return gaussian_log_prob(action, self.net(net_weights, features), log_std), entropy


Distribution = Categorical | Gaussian
