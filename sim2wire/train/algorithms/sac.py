"""Soft actor-critic (Haarnoja and others, 2018) for continuous actions, with a learnt temperature.

Unlike the paper, it normalises features and uses n-step returns. Those returns leave out the
entropy of the intermediate steps. The exported action is tanh of the mean.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.controller.networks.base import Network
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Positive
from sim2wire.train.algorithms.off_policy import (
    ExperienceCollector,
    OffPolicyConfig,
    OffPolicyState,
)
from sim2wire.train.core.critics import Critics, Networks
from sim2wire.train.core.learner import LearnerContext
from sim2wire.train.core.networks import make_network
from sim2wire.train.core.optimiser import TrainState, adam, gradient_of
from sim2wire.train.core.replay import Transitions

_LOG_STD_RANGE = (-5.0, 2.0)


class Config(OffPolicyConfig):
    initial_temperature: Positive = 0.2
    entropy_per_action: float = -1.0


class Weights(NamedTuple):
    actor: TrainState
    critics: TrainState
    log_temperature: TrainState
    critics_target: Tensor


def sample(net: Network, weights: Tensor, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return the action tanh(mean + std × noise), and its log probability.

    The network's outputs are the means, followed by the log standard deviations.
    """
    mean, log_std = net(weights, features).split([noise.shape[1]] * 2, dim=1)
    log_std = log_std.clamp(*_LOG_STD_RANGE)
    action = (mean + log_std.exp() * noise).tanh()
    log_jacobian = (1 + 1e-6 - action * action).log()
    return action, (-0.5 * noise * noise - 0.5 * math.log(math.tau) - log_std - log_jacobian).sum(1)


def actor_loss(
    weights: Tensor,
    nets: Networks,
    critics: Tensor,
    temperature: Tensor,
    features: Tensor,
    noise: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the actor's loss and its entropy."""
    action, log_prob = sample(nets.actor, weights, features, noise)
    value = nets.critics.lowest(critics, features, action)
    return (temperature * log_prob - value).mean(), -log_prob.mean()


def update(
    config: Config,
    nets: Networks,
    weights: Weights,
    moments: RunningMeanStd,
    given: tuple[Transitions, Tensor, Tensor],
) -> tuple[Weights, tuple[Tensor, Tensor, Tensor]]:
    """Update the critics, the actor, the temperature and the target critics on one batch."""
    batch, noise, next_noise = given
    features = moments.normalise(batch.features)
    next_features = moments.normalise(batch.next_features)
    temperature = weights.log_temperature.weights.exp()

    next_action, log_prob = sample(nets.actor, weights.actor.weights, next_features, next_noise)
    next_value = nets.critics.lowest(weights.critics_target, next_features, next_action)
    target = batch.reward + batch.discount * (next_value - temperature * log_prob)
    gradient, (critic_error,) = gradient_of(
        nets.critics.loss, weights.critics.weights, features, batch.action, target
    )
    critics = adam(weights.critics, gradient, config.learning_rate)

    gradient, (actor_error, entropy) = gradient_of(
        actor_loss, weights.actor.weights, nets, critics.weights, temperature, features, noise
    )
    actor = adam(weights.actor, gradient, config.learning_rate)

    # The temperature falls while the entropy is above its target, and rises while it is below.
    surplus = entropy - config.entropy_per_action * noise.shape[1]
    log_temperature = adam(weights.log_temperature, surplus, config.learning_rate)
    critics_target = weights.critics_target.lerp(critics.weights, config.tau)
    return Weights(actor, critics, log_temperature, critics_target), (
        actor_error,
        critic_error,
        entropy,
    )


def explore(
    net: Network, parameters: tuple[Tensor, RunningMeanStd], features: Tensor, noise: Tensor
) -> Tensor:
    """Sample an action. An untrained actor is nearly uniform, so the warm-up uses it too."""
    weights, moments = parameters
    return sample(net, weights, moments.normalise(features), noise)[0]


class Sac:
    """The SAC learner."""

    metrics = ("actor_loss", "critic_loss", "entropy")

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        device = context.capturer.device
        pipelines = context.collector.pipelines
        features = pipelines.critic_feature_size
        self._actions = pipelines.action.size
        self.nets = Networks(
            make_network(config, pipelines.actor_feature_size, 2 * self._actions, "relu"),
            Critics(config, features + self._actions, 2),
        )
        actor, critics = (net.initial_weights(context.generator).to(device) for net in self.nets)
        log_temperature = torch.tensor(math.log(config.initial_temperature), device=device)
        start = TrainState.starting_at
        weights = Weights(start(actor), start(critics), start(log_temperature), critics)
        self.state = OffPolicyState(weights, RunningMeanStd.unit(features, device=device))
        self.update = context.capturer.repeated(partial(update, config, self.nets))
        self._experience = ExperienceCollector(config, context)
        self.replay = self._experience.replay

    def actor(self) -> Actor:
        net, weights = self.nets.actor.with_outputs(
            self.state.weights.actor.weights, tuple(range(self._actions))
        )
        return Actor(replace(net, squashed=True), weights, self.state.moments.scaler())

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        weights, moments = self.state
        draws = torch.randn(
            (config.rollout, config.envs, self._actions), generator=self._context.generator
        )
        parameters = weights.actor.weights, moments
        moments = self._experience.collect(
            partial(explore, self.nets.actor), parameters, draws, moments
        )
        metrics: tuple[Tensor, ...] = ()
        for batches in self._experience.batches():
            noise = torch.randn((2, *batches.action.shape), generator=self._context.generator)
            weights, metrics = self.update(weights, moments, (batches, *noise))
        self.state = OffPolicyState(weights, moments)
        return metrics
