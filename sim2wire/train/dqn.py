"""Deep Q-learning (Mnih and others, 2015), for discrete actions.

By default the online network picks the next action and the target network values it: Double DQN
(van Hasselt and others, 2016). Unlike those papers, it uses Adam, normalises features, and lets the
target network trail smoothly. Rewards and errors are not clipped: clipping the error discounts the
rare transitions that end an episode, and the values then drift upwards.
"""

from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.func import grad_and_value

from sim2wire.spec.validation import Fraction, Positive, Record
from sim2wire.train.controller import Actor
from sim2wire.train.experience import Collector, Replay, Transitions
from sim2wire.train.learner import Capacity, Copies, Count, Layers, Ratio
from sim2wire.train.maths import Moments, Scaler, linear, td_target
from sim2wire.train.network import Mlp
from sim2wire.train.optimiser import Trainable, adam, clip_norm


class Config(Record):
    envs: Copies = 4
    rollout: Count = 8
    hidden: Layers = (128, 128)
    batch_size: Count = 128
    gamma: Fraction = 0.99
    learning_rate: Positive = 1e-3
    tau: Fraction = 0.02
    updates_per_step: Ratio = 0.25
    learning_starts: Annotated[int, Field(ge=0)] = 1000
    buffer_size: Capacity = 1_000_000
    double: bool = True
    final_epsilon: Fraction = 0.05
    exploration_share: Annotated[float, Field(gt=0, le=1)] = 0.2
    max_gradient_norm: Positive = 10.0


class Weights(NamedTuple):
    online: Trainable
    target: Tensor


class State(NamedTuple):
    weights: Weights
    moments: Moments


def value_of(values: Tensor, action: Tensor) -> Tensor:
    return values.gather(1, action[:, None]).squeeze(1)


def next_value(config: Config, net: Mlp, weights: Weights, reached: Tensor) -> Tensor:
    values = net(weights.target, reached)
    chooser = net(weights.online.weights, reached) if config.double else values
    return value_of(values, chooser.argmax(1))


def loss(weights: Tensor, net: Mlp, features: Tensor, action: Tensor, target: Tensor) -> Tensor:
    error = value_of(net(weights, features), action) - target
    return (error * error).mean()


def update(
    config: Config, net: Mlp, weights: Weights, scaler: Scaler, batch: Transitions
) -> tuple[Weights, tuple[Tensor, Tensor]]:
    features, reached = scaler.normalise(batch.features), scaler.normalise(batch.next_features)
    value = next_value(config, net, weights, reached)
    target = td_target(batch.reward, value, batch.terminated, config.gamma)
    gradient, error = grad_and_value(loss)(
        weights.online.weights, net, features, batch.action, target
    )
    online = adam(
        weights.online, clip_norm(gradient, config.max_gradient_norm), config.learning_rate
    )
    return Weights(online, weights.target.lerp(online.weights, config.tau)), (error, target.mean())


class Dqn:
    metrics = ("loss", "value")

    def __init__(self, config: Config, collector: Collector, generator: torch.Generator) -> None:
        self._config, self._collector, self._generator = config, collector, generator
        features, self._choices = collector.env.sensing.feature_size, collector.env.actuation.size
        self.net = Mlp((features, *config.hidden, self._choices), "relu")
        initial = self.net.initial_weights(generator).to(collector.device)
        weights = Weights(Trainable.starting_at(initial), initial)
        self.state = State(weights, Moments.unit(features, device=collector.device))
        self.replay = Replay(config.buffer_size)

    def actor(self) -> Actor:
        return Actor(self.net, self.state.weights.online.weights, self.state.moments.scaler())

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config, collector, actor = self._config, self._collector, self.actor()
        warming_up = collector.steps < config.learning_starts
        epsilon = linear(
            1, config.final_epsilon, 0 if warming_up else progress / config.exploration_share
        )

        def explore(features: Tensor) -> Tensor:
            explores = torch.rand(config.envs, generator=self._generator) < epsilon
            random = torch.randint(self._choices, (config.envs,), generator=self._generator)
            return torch.where(explores, random, actor.forward(features).argmax(1).cpu())

        rows = collector.collect(explore, config.rollout).flatten()
        self.replay.add(rows)
        weights, moments = self.state.weights, self.state.moments.including(rows.features)
        scaler = moments.scaler()
        metrics: tuple[Tensor, ...] = ()
        for _ in range(0 if warming_up else collector.updates_due(config.updates_per_step)):
            batch = self.replay.sample(config.batch_size, self._generator)
            weights, metrics = update(config, self.net, weights, scaler, batch)
        self.state = State(weights, moments)
        return metrics
