"""DDPG (Lillicrap and others, 2016) and TD3 (Fujimoto and others, 2018), for continuous actions.

TD3 is DDPG with two critics, delayed actor updates and noise on the target action.

Unlike the papers, this code normalises features, uses n-step returns and explores with white noise
by default. It also penalises large values before the actor's tanh, because a saturated tanh stops
learning.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.controller.networks.base import Network
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Fraction, NonNegative
from sim2wire.train.algorithms.off_policy import (
    ExperienceCollector,
    OffPolicyConfig,
    OffPolicyState,
)
from sim2wire.train.core.critics import Critics, Networks
from sim2wire.train.core.learner import LearnerContext
from sim2wire.train.core.maths import ornstein_uhlenbeck
from sim2wire.train.core.networks import make_network
from sim2wire.train.core.optimiser import TrainState, adam, gradient_of
from sim2wire.train.core.replay import Transitions

SmallCount = Annotated[int, Field(ge=1, le=10)]


class Config(OffPolicyConfig):
    noise: Literal["gaussian", "ou"] = "gaussian"
    noise_std: NonNegative = 0.2
    ou_theta: Fraction = 0.15
    saturation_cost: NonNegative = 1e-3
    critics: SmallCount = 1
    policy_delay: SmallCount = 1
    target_noise_std: NonNegative = 0.0


class Td3Config(Config):
    critics: SmallCount = 2
    policy_delay: SmallCount = 2
    target_noise_std: NonNegative = 0.2


class Weights(NamedTuple):
    actor: TrainState
    critics: TrainState
    actor_target: Tensor
    critics_target: Tensor


def actor_loss(
    weights: Tensor, config: Config, nets: Networks, critics: Tensor, features: Tensor
) -> Tensor:
    unsquashed = replace(nets.actor, squashed=False)(weights, features)
    value = nets.critics.first(critics, features, unsquashed.tanh())
    return config.saturation_cost * (unsquashed * unsquashed).mean() - value.mean()


def update(
    config: Config,
    nets: Networks,
    weights: Weights,
    moments: RunningMeanStd,
    group: tuple[Transitions, Tensor],
) -> tuple[Weights, tuple[Tensor, Tensor]]:
    """Update the critics on each of `policy_delay` batches, then the actor and the targets once."""
    critics = weights.critics
    batches, target_noise = group
    for index in range(config.policy_delay):
        batch = Transitions(*(field[index] for field in batches))
        features = moments.normalise(batch.features)
        next_features = moments.normalise(batch.next_features)
        next_action = nets.actor(weights.actor_target, next_features)
        if config.target_noise_std:
            noise = config.target_noise_std * target_noise[index].clamp(-2.5, 2.5)
            next_action = (next_action + noise).clamp(-1, 1)
        next_value = nets.critics.lowest(weights.critics_target, next_features, next_action)
        gradient, (critic_error,) = gradient_of(
            nets.critics.loss,
            critics.weights,
            features,
            batch.action,
            batch.reward + batch.discount * next_value,
        )
        critics = adam(critics, gradient, config.learning_rate)

    gradient, (actor_error,) = gradient_of(
        actor_loss, weights.actor.weights, config, nets, critics.weights, features
    )
    actor = adam(weights.actor, gradient, config.learning_rate)
    actor_target = weights.actor_target.lerp(actor.weights, config.tau)
    critics_target = weights.critics_target.lerp(critics.weights, config.tau)
    return Weights(actor, critics, actor_target, critics_target), (actor_error, critic_error)


def explore(
    config: Config,
    net: Network,
    parameters: tuple[Tensor, RunningMeanStd, Tensor],
    features: Tensor,
    noise: Tensor,
) -> Tensor:
    """Return the actor's action plus noise, or a uniformly random action during the warm-up."""
    weights, moments, warming_up = parameters
    action = net(weights, moments.normalise(features)) + config.noise_std * noise
    uniform = (noise / 2**0.5).erf()  # Uniform on (-1, 1), and correlated in time like the noise.
    return torch.where(warming_up, uniform, action).clamp(-1, 1)


class Ddpg:
    """The learner for both DDPG and TD3. Only their default settings differ."""

    metrics = ("actor_loss", "critic_loss")

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        device = context.capturer.device
        pipelines = context.collector.pipelines
        features = pipelines.critic_feature_size
        actions = pipelines.action.size
        self.nets = Networks(
            make_network(config, pipelines.actor_feature_size, actions, "relu", squashed=True),
            Critics(config, features + actions, config.critics),
        )
        actor, critics = (net.initial_weights(context.generator).to(device) for net in self.nets)
        weights = Weights(
            TrainState.starting_at(actor), TrainState.starting_at(critics), actor, critics
        )
        self.state = OffPolicyState(weights, RunningMeanStd.unit(features, device=device))
        self.update = context.capturer.repeated(partial(update, config, self.nets))
        self._experience = ExperienceCollector(config, context)
        self.replay = self._experience.replay
        self._noise = torch.randn((config.envs, actions), generator=context.generator)

    def actor(self) -> Actor:
        return Actor(self.nets.actor, self.state.weights.actor.weights, self.state.moments.scaler())

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        weights, moments = self.state
        parameters = (
            weights.actor.weights,
            moments,
            torch.tensor(self._experience.warming_up),
        )
        moments = self._experience.collect(
            partial(explore, config, self.nets.actor), parameters, self._draw_noise(), moments
        )
        losses: tuple[Tensor, ...] = ()
        for batches in self._experience.batches(config.policy_delay):
            shape = batches.action.shape if config.target_noise_std else (len(batches.action), 0)
            target_noise = torch.randn(shape, generator=self._context.generator)
            weights, losses = self.update(weights, moments, (batches, target_noise))
        self.state = OffPolicyState(weights, moments)
        return losses

    def _draw_noise(self) -> Tensor:
        draws = torch.randn(
            (self._config.rollout, *self._noise.shape), generator=self._context.generator
        )
        if self._config.noise == "ou":
            for step, draw in enumerate(draws):
                draws[step] = self._noise = ornstein_uhlenbeck(
                    self._noise, draw, self._config.ou_theta
                )
        return draws
