"""Stochastic policies: a network and a distribution over actions.

A captured function can't draw random numbers. So `draw` makes them beforehand, and `sample` turns
them into actions.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.networks.base import Network
from sim2wire.train.core.maths import gaussian_log_prob, value_of_action
from sim2wire.train.core.networks import NetworkSettings, make_network

_OUTPUT_GAIN = 0.01  # Small initial outputs make the first policy prefer no action.


def _log_prob_and_entropy(logits: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    log_probs = logits.log_softmax(1)
    return value_of_action(log_probs, action), -(log_probs.exp() * log_probs).sum(1).mean()


@dataclass(frozen=True)
class Categorical:
    """A policy for discrete actions. The network gives one logit per action."""

    net: Network

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        return self.net.initial_weights(generator, _OUTPUT_GAIN)

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        """Draw Gumbel noise for `sample`."""
        return -(-torch.rand((*shape, self.net.outputs), generator=generator).log()).log()

    def sample(self, weights: Tensor, features: Tensor, draw: Tensor) -> Tensor:
        """Sample an action by the Gumbel-max trick."""
        return (self.net(weights, features) + draw).argmax(1)

    def log_prob_and_entropy(
        self, weights: Tensor, features: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        return _log_prob_and_entropy(self.net(weights, features), action)

    def probs(self, weights: Tensor, features: Tensor) -> Tensor:
        return self.net(weights, features).log_softmax(1).exp()

    def mode(self, weights: Tensor) -> tuple[Network, Tensor]:
        """Return the network and weights of the deterministic actor."""
        return self.net, weights


@dataclass(frozen=True)
class Bernoulli:
    """A policy for two actions. The network's one output is the log odds of the second."""

    net: Network

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        return self.net.initial_weights(generator, _OUTPUT_GAIN)

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return torch.rand(shape, generator=generator)

    def sample(self, weights: Tensor, features: Tensor, draw: Tensor) -> Tensor:
        return (draw < self.net(weights, features).squeeze(1).sigmoid()).long()

    def log_prob_and_entropy(
        self, weights: Tensor, features: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        log_odds = self.net(weights, features)
        return _log_prob_and_entropy(torch.cat([torch.zeros_like(log_odds), log_odds], 1), action)

    def mode(self, weights: Tensor) -> tuple[Network, Tensor]:
        """Return the network and weights of an actor whose two outputs are 0 and the log odds."""
        return self.net.with_outputs(weights, (None, 0))


@dataclass(frozen=True)
class Gaussian:
    """A policy for continuous actions. The network gives the mean.

    The vector of weights holds the network's weights, and then one log standard deviation per
    action.
    """

    net: Network
    initial_std: float

    def initial_weights(self, generator: torch.Generator) -> Tensor:
        log_std = torch.full((self.net.outputs,), math.log(self.initial_std))
        return torch.cat([self.net.initial_weights(generator, _OUTPUT_GAIN), log_std])

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return torch.randn((*shape, self.net.outputs), generator=generator)

    def sample(self, weights: Tensor, features: Tensor, draw: Tensor) -> Tensor:
        net_weights, log_std = weights.split([self.net.weight_count, self.net.outputs])
        return torch.add(self.net(net_weights, features), log_std.exp() * draw)

    def log_prob_and_entropy(
        self, weights: Tensor, features: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        net_weights, log_std = weights.split([self.net.weight_count, self.net.outputs])
        entropy = (log_std + 0.5 * math.log(math.tau * math.e)).sum()
        return gaussian_log_prob(action, self.net(net_weights, features), log_std), entropy

    def mode(self, weights: Tensor) -> tuple[Network, Tensor]:
        """Return the network and weights of the deterministic actor, which outputs the mean."""
        return self.net, weights[: self.net.weight_count]


Distribution = Bernoulli | Categorical | Gaussian


def make_distribution(
    settings: NetworkSettings,
    features: int,
    action_pipeline: ActionPipeline,
    initial_std: float,
    *,
    bernoulli: bool,
) -> Distribution:
    """Build the policy that suits the actions. `bernoulli` allows `Bernoulli` for two choices."""
    if bernoulli and action_pipeline.discrete and action_pipeline.size == 2:
        return Bernoulli(make_network(settings, features, 1, "tanh"))
    net = make_network(settings, features, action_pipeline.size, "tanh")
    return Categorical(net) if action_pipeline.discrete else Gaussian(net, initial_std)
