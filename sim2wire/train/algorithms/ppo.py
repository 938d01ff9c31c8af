"""Proximal policy optimisation (Schulman and others, 2017), for discrete or continuous actions.

Unlike the paper, the actor and the critic have separate networks and optimisers. Features, returns
and advantages are all normalised.
"""

from functools import partial

import torch
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Fraction, Positive
from sim2wire.train.algorithms import on_policy
from sim2wire.train.algorithms.on_policy import (
    Batch,
    Networks,
    OnPolicyConfig,
    OnPolicyState,
    Weights,
)
from sim2wire.train.core.learner import MAX_ROWS_AT_ONCE, Count, LearnerContext
from sim2wire.train.core.maths import standardised
from sim2wire.train.core.replay import take_rows
from sim2wire.train.core.rollout_buffer import Rollout


class Config(OnPolicyConfig):
    batch_size: Count = 256
    gae_lambda: Fraction = 0.95
    epochs: Count = 8
    clip: Positive = 0.2


def objective(clip: float, old_log_prob: Tensor, log_prob: Tensor, advantage: Tensor) -> Tensor:
    """Return the clipped surrogate objective for each row."""
    ratio = (log_prob - old_log_prob).exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def update(
    config: Config,
    nets: Networks,
    weights: Weights,
    learning_rate: Tensor,
    given: tuple[Batch, Tensor],
) -> tuple[Weights, tuple[Tensor, ...]]:
    """Take one gradient step. `given` is a minibatch and its actions' old log probabilities."""
    batch, old_log_prob = given
    clipped = partial(objective, config.clip, old_log_prob)
    gradients, metrics = on_policy.gradients(config, nets, weights, batch, clipped)
    return on_policy.apply_gradients(config, weights, gradients, learning_rate), metrics


def prepare(
    config: Config, nets: Networks, state: OnPolicyState, rollout: Rollout
) -> tuple[tuple[Batch, Tensor], RunningMeanStd, RunningMeanStd]:
    """Turn a rollout into rows for `update`, and update the statistics of features and returns."""
    advantages, returns = on_policy.advantages_and_returns(
        nets.critic, state, rollout, config.gamma, config.gae_lambda
    )
    return_moments = state.return_moments.including(returns)
    # Normalise with the statistics that acting used, so that each probability ratio starts at 1.
    raw = rollout.features.flatten(0, 1)
    action = rollout.action.flatten(0, 1)
    features = state.moments.normalise(raw)
    log_prob, _ = nets.policy.log_prob_and_entropy(state.weights.policy.weights, features, action)
    batch = Batch(features, action, standardised(advantages), return_moments.normalise(returns))
    return (batch, log_prob), state.moments.including(raw), return_moments


class Ppo:
    """The PPO learner."""

    metrics = on_policy.METRICS
    replay = None

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        self.nets, self.state = on_policy.initialise(config, context, bernoulli=False)
        self.prepare = context.capturer.call(partial(prepare, config, self.nets))
        self.update = context.capturer.repeated(partial(update, config, self.nets))

    def actor(self) -> Actor:
        return on_policy.make_actor(self.nets, self.state)

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        weights = self.state.weights
        rollout = on_policy.collect(config, self.nets, self.state, self._context)
        rows, *moments = self.prepare(self.state, rollout)
        count = config.envs * config.rollout
        size = min(config.batch_size, count)
        together = max(MAX_ROWS_AT_ONCE // count, 1)
        for first in range(0, config.epochs, together):
            orders = [
                torch.randperm(count, generator=self._context.generator)[count % size :]
                for _ in range(min(together, config.epochs - first))
            ]
            batches = take_rows(rows, torch.cat(orders).view(-1, size))
            weights, metrics = self.update(weights, config.learning_rate_at(progress), batches)
        self.state = OnPolicyState(weights, *moments)
        return metrics
