"""Advantage actor-critic (Mnih and others, 2016), for discrete or continuous actions.

Each short rollout gives one gradient step, with an entropy bonus. With rollouts of one step, the
advantage is the TD error, and this is Sutton and Barto's one-step actor-critic.

Unlike those sources, it uses Adam and generalised advantages, and it divides the advantages by the
standard deviation of the returns.
"""

from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.spec.validation import Fraction, NonNegative, Positive
from sim2wire.train.algorithms import on_policy
from sim2wire.train.algorithms.on_policy import (
    Batch,
    Gradients,
    Networks,
    OnPolicyConfig,
    OnPolicyState,
)
from sim2wire.train.core.learner import Count, LearnerContext
from sim2wire.train.core.rollout_buffer import Rollout


class Config(OnPolicyConfig):
    rollout: Count = 8
    learning_rate: Positive = 2e-3
    entropy_bonus: NonNegative = 0.001
    gae_lambda: Fraction = 1.0


class OneStepConfig(Config):
    """The settings of the algorithm `actor-critic`, which is A2C with rollouts of one step."""

    rollout: Annotated[int, Field(ge=1, le=1)] = 1
    learning_rate: Positive = 1e-3
    entropy_bonus: NonNegative = 0.0


class GradientBatch(NamedTuple):
    """The gradients from one rollout. A3C may apply them to newer weights.

    `features` and `returns` are unnormalised. They update the running statistics.
    """

    gradients: Gradients
    features: Tensor
    returns: Tensor
    metrics: tuple[Tensor, ...]


def compute_gradients(
    config: Config, nets: Networks, state: OnPolicyState, rollout: Rollout
) -> GradientBatch:
    advantages, returns = on_policy.advantages_and_returns(
        nets.critic, state, rollout, config.gamma, config.gae_lambda
    )
    features = rollout.features.flatten(0, 1)
    scale = state.return_moments.including(returns).scaler()
    batch = Batch(
        state.moments.normalise(features),
        rollout.action.flatten(0, 1),
        advantages / scale.std,
        scale.normalise(returns),
    )
    gradients, metrics = on_policy.gradients(config, nets, state.weights, batch)
    return GradientBatch(gradients, features, returns, metrics)


def apply(
    config: Config, state: OnPolicyState, learning_rate: Tensor, gradient_batch: GradientBatch
) -> OnPolicyState:
    """Take an Adam step with the gradients, and update the running statistics."""
    return OnPolicyState(
        on_policy.apply_gradients(config, state.weights, gradient_batch.gradients, learning_rate),
        state.moments.including(gradient_batch.features),
        state.return_moments.including(gradient_batch.returns),
    )


def update(
    config: Config, nets: Networks, state: OnPolicyState, learning_rate: Tensor, rollout: Rollout
) -> tuple[OnPolicyState, tuple[Tensor, ...]]:
    gradient_batch = compute_gradients(config, nets, state, rollout)
    return apply(config, state, learning_rate, gradient_batch), gradient_batch.metrics


class A2c:
    """The A2C learner."""

    metrics = on_policy.METRICS
    replay = None

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        self.nets, self.state = on_policy.initialise(config, context, bernoulli=True)
        self.update = context.capturer.call(partial(update, config, self.nets))

    def actor(self) -> Actor:
        return on_policy.make_actor(self.nets, self.state)

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        rollout = on_policy.collect(config, self.nets, self.state, self._context)
        self.state, metrics = self.update(self.state, config.learning_rate_at(progress), rollout)
        return metrics
