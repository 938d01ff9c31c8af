"""Deep deterministic policy gradient (Lillicrap and others, 2016), for continuous actions.

Unlike the paper, it normalises features by running statistics in place of batch normalisation,
acts at random until learning starts, uses white noise by default, and pushes back on an actor whose
tanh saturates, where it would otherwise stop learning.
"""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.func import grad_and_value

from sim2wire.spec.validation import Fraction, NonNegative, Positive, Record
from sim2wire.train.controller import Actor
from sim2wire.train.experience import Collector, Replay, Transitions
from sim2wire.train.learner import Capacity, Copies, Count, Layers, Ratio
from sim2wire.train.maths import Moments, Scaler, ornstein_uhlenbeck, td_target
from sim2wire.train.network import Mlp
from sim2wire.train.optimiser import Trainable, adam


class Config(Record):
    envs: Copies = 4
    rollout: Count = 8
    hidden: Layers = (128, 128)
    batch_size: Count = 128
    gamma: Fraction = 0.99
    learning_rate: Positive = 1e-3
    tau: Fraction = 0.01
    updates_per_step: Ratio = 0.5
    learning_starts: Annotated[int, Field(ge=0)] = 1000
    buffer_size: Capacity = 1_000_000
    noise: Literal["gaussian", "ou"] = "gaussian"
    noise_std: NonNegative = 0.2
    ou_theta: Fraction = 0.15
    saturation_cost: NonNegative = 1e-3


class Networks(NamedTuple):
    actor: Mlp
    critic: Mlp

    def value(self, weights: Tensor, features: Tensor, action: Tensor) -> Tensor:
        return self.critic(weights, torch.cat([features, action], dim=1)).squeeze(1)


class Weights(NamedTuple):
    actor: Trainable
    critic: Trainable
    actor_target: Tensor
    critic_target: Tensor


class State(NamedTuple):
    weights: Weights
    moments: Moments


def critic_loss(
    weights: Tensor, nets: Networks, features: Tensor, action: Tensor, target: Tensor
) -> Tensor:
    error = nets.value(weights, features, action) - target
    return (error * error).mean()


def actor_loss(
    weights: Tensor, config: Config, nets: Networks, critic: Tensor, features: Tensor
) -> Tensor:
    unsquashed = replace(nets.actor, squashed=False)(weights, features)
    value = nets.value(critic, features, unsquashed.tanh())
    return config.saturation_cost * (unsquashed * unsquashed).mean() - value.mean()


def update(
    config: Config, nets: Networks, weights: Weights, scaler: Scaler, batch: Transitions
) -> tuple[Weights, tuple[Tensor, Tensor]]:
    features, reached = scaler.normalise(batch.features), scaler.normalise(batch.next_features)
    next_value = nets.value(
        weights.critic_target, reached, nets.actor(weights.actor_target, reached)
    )
    target = td_target(batch.reward, next_value, batch.terminated, config.gamma)

    gradient, critic_error = grad_and_value(critic_loss)(
        weights.critic.weights, nets, features, batch.action, target
    )
    critic = adam(weights.critic, gradient, config.learning_rate)
    gradient, actor_error = grad_and_value(actor_loss)(
        weights.actor.weights, config, nets, critic.weights, features
    )
    actor = adam(weights.actor, gradient, config.learning_rate)

    actor_target = weights.actor_target.lerp(actor.weights, config.tau)
    critic_target = weights.critic_target.lerp(critic.weights, config.tau)
    return Weights(actor, critic, actor_target, critic_target), (actor_error, critic_error)


class Ddpg:
    metrics = ("actor_loss", "critic_loss")

    def __init__(self, config: Config, collector: Collector, generator: torch.Generator) -> None:
        self._config, self._collector, self._generator = config, collector, generator
        features, actions = collector.env.sensing.feature_size, collector.env.actuation.size
        self.nets = Networks(
            Mlp((features, *config.hidden, actions), "relu", squashed=True),
            Mlp((features + actions, *config.hidden, 1), "relu"),
        )
        actor, critic = (net.initial_weights(generator).to(collector.device) for net in self.nets)
        weights = Weights(
            Trainable.starting_at(actor), Trainable.starting_at(critic), actor, critic
        )
        self.state = State(weights, Moments.unit(features, device=collector.device))
        self.replay = Replay(config.buffer_size)
        self._noise = torch.zeros(config.envs, actions)

    def actor(self) -> Actor:
        return Actor(self.nets.actor, self.state.weights.actor.weights, self.state.moments.scaler())

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config, collector, actor = self._config, self._collector, self.actor()
        warming_up = collector.steps < config.learning_starts

        def explore(features: Tensor) -> Tensor:
            noise = self._next_noise().to(features.device)
            if warming_up:
                return (noise / 2**0.5).erf()  # Uniform, and as correlated as the noise is.
            return (actor.forward(features) + config.noise_std * noise).clamp(-1, 1)

        rows = collector.collect(explore, config.rollout).flatten()
        self.replay.add(rows)
        weights, moments = self.state.weights, self.state.moments.including(rows.features)
        scaler = moments.scaler()
        losses: tuple[Tensor, ...] = ()
        for _ in range(0 if warming_up else collector.updates_due(config.updates_per_step)):
            batch = self.replay.sample(config.batch_size, self._generator)
            weights, losses = update(config, self.nets, weights, scaler, batch)
        self.state = State(weights, moments)
        return losses

    def _next_noise(self) -> Tensor:
        draw = torch.randn(self._noise.shape, generator=self._generator)
        if self._config.noise == "gaussian":
            return draw
        drifted = ornstein_uhlenbeck(self._noise, draw, self._config.ou_theta)
        self._noise = torch.where(self._collector.just_started[:, None], draw, drifted)
        return self._noise
