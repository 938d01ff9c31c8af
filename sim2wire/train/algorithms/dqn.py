"""Deep Q-learning (Mnih and others, 2015), for discrete actions.

By default this is Double DQN (van Hasselt and others, 2016): the online network picks the next
action, and the target network estimates its value.

Unlike those papers, it uses Adam and n-step returns, and it normalises features. By default the
target network is a moving average, and the loss is the squared error. The Huber loss gives too
little weight to the rare transitions that end an episode, which makes the values drift upwards.
"""

from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.controller.networks.base import Network
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Fraction, Positive
from sim2wire.train.algorithms.off_policy import (
    ExperienceCollector,
    OffPolicyConfig,
    OffPolicyState,
)
from sim2wire.train.core.learner import LearnerContext, Rate, Ratio, Steps
from sim2wire.train.core.maths import huber, linear, value_of_action
from sim2wire.train.core.networks import make_network
from sim2wire.train.core.optimiser import TrainState, adam, clip_norm, gradient_of
from sim2wire.train.core.replay import Transitions


class Config(OffPolicyConfig):
    tau: Fraction = 0.02
    updates_per_step: Ratio = 0.25
    target_every: Steps | None = None
    double: bool = True
    final_epsilon: Fraction = 0.05
    exploration_share: Rate = 0.2
    loss: Literal["mse", "huber"] = "mse"
    max_gradient_norm: Positive | None = 10.0
    max_gradient_value: Positive | None = None


class Weights(NamedTuple):
    online: TrainState
    target: Tensor


def next_value(config: Config, net: Network, weights: Weights, next_features: Tensor) -> Tensor:
    """Return the target network's value for the best next action."""
    values = net(weights.target, next_features)
    chooser = net(weights.online.weights, next_features) if config.double else values
    return value_of_action(values, chooser.argmax(1))


def loss(
    weights: Tensor, config: Config, net: Network, features: Tensor, action: Tensor, target: Tensor
) -> Tensor:
    error = value_of_action(net(weights, features), action) - target
    return (huber(error) if config.loss == "huber" else error * error).mean()


def clip_gradient(config: Config, gradient: Tensor) -> Tensor:
    if config.max_gradient_value:
        return gradient.clamp(-config.max_gradient_value, config.max_gradient_value)
    return clip_norm(gradient, config.max_gradient_norm) if config.max_gradient_norm else gradient


def update(
    config: Config, net: Network, weights: Weights, moments: RunningMeanStd, batch: Transitions
) -> tuple[Weights, tuple[Tensor, Tensor]]:
    """Take one gradient step. Return the new weights, and the values of `Dqn.metrics`."""
    features = moments.normalise(batch.features)
    next_features = moments.normalise(batch.next_features)
    target = batch.reward + batch.discount * next_value(config, net, weights, next_features)
    gradient, (error,) = gradient_of(
        loss, weights.online.weights, config, net, features, batch.action, target
    )
    online = adam(weights.online, clip_gradient(config, gradient), config.learning_rate)
    target_weights = (
        weights.target if config.target_every else weights.target.lerp(online.weights, config.tau)
    )
    return Weights(online, target_weights), (error, target.mean())


def explore(
    net: Network, parameters: tuple[Tensor, RunningMeanStd], features: Tensor, random: Tensor
) -> Tensor:
    """Act ε-greedily. `random` holds the random action to take, or -1 to take the best one."""
    weights, moments = parameters
    return torch.where(random < 0, net(weights, moments.normalise(features)).argmax(1), random)


class Dqn:
    """The DQN learner."""

    metrics = ("loss", "value")

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        device = context.capturer.device
        features = context.collector.pipelines.actor_feature_size
        self._choices = context.collector.pipelines.action.size
        self.net = make_network(config, features, self._choices, "relu")
        initial = self.net.initial_weights(context.generator).to(device)
        weights = Weights(TrainState.starting_at(initial), initial)
        self.state = OffPolicyState(weights, RunningMeanStd.unit(features, device=device))
        self.update = context.capturer.repeated(partial(update, config, self.net))
        self._experience = ExperienceCollector(config, context)
        self.replay = self._experience.replay

    def actor(self) -> Actor:
        return Actor(self.net, self.state.weights.online.weights, self.state.moments.scaler())

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        monitor = self._context.collector.monitor
        weights, moments = self.state
        steps_before = monitor.steps
        parameters = weights.online.weights, moments
        moments = self._experience.collect(
            partial(explore, self.net), parameters, self._draw_actions(progress), moments
        )
        every = config.target_every
        if every and monitor.steps // every > steps_before // every:
            weights = weights._replace(target=weights.online.weights)
        metrics: tuple[Tensor, ...] = ()
        for batches in self._experience.batches():
            weights, metrics = self.update(weights, moments, batches)
        self.state = OffPolicyState(weights, moments)
        return metrics

    def _draw_actions(self, progress: float) -> Tensor:
        """Draw the argument `random` of `explore`, for a whole rollout."""
        config = self._config
        shape = (self._config.rollout, self._config.envs)
        epsilon = linear(1, config.final_epsilon, progress / config.exploration_share)
        explores = torch.rand(shape, generator=self._context.generator) < (
            1 if self._experience.warming_up else epsilon
        )
        return torch.randint(self._choices, shape, generator=self._context.generator).where(
            explores, -1
        )
