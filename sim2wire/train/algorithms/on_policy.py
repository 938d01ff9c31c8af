"""What the on-policy algorithms share: their settings, a policy, a value function and an update.

The policy and the critic have separate networks and optimisers. Features and returns are
normalised, so the same defaults suit rewards of any size.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.controller.networks.base import DEFAULT_NETWORK, Network
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Fraction, NonNegative, Positive, Record
from sim2wire.train.core.distributions import Distribution, make_distribution
from sim2wire.train.core.learner import Count, EnvCount, HiddenSizes, LearnerContext
from sim2wire.train.core.maths import gae, linear, td_target
from sim2wire.train.core.networks import make_network
from sim2wire.train.core.optimiser import TrainState, adam, clip_norm, gradient_of
from sim2wire.train.core.rollout_buffer import Rollout

METRICS = ("policy_loss", "critic_loss", "entropy")


class OnPolicyConfig(Record):
    """The settings that PPO, A2C, A3C and REINFORCE share."""

    envs: EnvCount = 16
    rollout: Count = 64
    network: str = DEFAULT_NETWORK
    hidden: HiddenSizes = (64, 64)
    gamma: Fraction = 0.99
    learning_rate: Positive = 1e-3
    final_learning_rate_share: Fraction = 0.1
    entropy_bonus: NonNegative = 0.0
    initial_std: Positive = 0.6
    max_gradient_norm: Positive = 0.5

    def learning_rate_at(self, progress: float) -> Tensor:
        return torch.tensor(
            self.learning_rate * linear(1, self.final_learning_rate_share, progress)
        )


class Networks(NamedTuple):
    policy: Distribution
    critic: Network


class Weights(NamedTuple):
    policy: TrainState
    critic: TrainState


class OnPolicyState(NamedTuple):
    """The state of an on-policy learner: its weights, and statistics of features and returns."""

    weights: Weights
    moments: RunningMeanStd
    return_moments: RunningMeanStd


class Batch(NamedTuple):
    """The rows for one gradient step. Features, advantages and returns are normalised."""

    features: Tensor
    action: Tensor
    advantage: Tensor
    returns: Tensor


Gradients = tuple[Tensor, Tensor]
Objective = Callable[[Tensor, Tensor], Tensor]
"""Maps the actions' log probabilities and advantages to the values that the policy maximises."""


def initialise(
    config: OnPolicyConfig, context: LearnerContext, *, bernoulli: bool
) -> tuple[Networks, OnPolicyState]:
    """Build the networks and their initial state. See `make_distribution` for `bernoulli`."""
    device = context.capturer.device
    pipelines = context.collector.pipelines
    features = pipelines.critic_feature_size
    policy = make_distribution(
        config,
        pipelines.actor_feature_size,
        pipelines.action,
        config.initial_std,
        bernoulli=bernoulli,
    )
    nets = Networks(policy, make_network(config, features, 1, "tanh"))
    initial = (
        TrainState.starting_at(each.initial_weights(context.generator).to(device)) for each in nets
    )
    moments = RunningMeanStd.unit(features, device=device), RunningMeanStd.unit(device=device)
    return nets, OnPolicyState(Weights(*initial), *moments)


def make_actor(nets: Networks, state: OnPolicyState) -> Actor:
    return Actor(*nets.policy.mode(state.weights.policy.weights), state.moments.scaler())


def explore(
    policy: Distribution, parameters: tuple[Tensor, RunningMeanStd], features: Tensor, draw: Tensor
) -> Tensor:
    """Sample an action from the policy."""
    weights, moments = parameters
    return policy.sample(weights, moments.normalise(features), draw)


def collect(
    config: OnPolicyConfig,
    nets: Networks,
    state: OnPolicyState,
    context: LearnerContext,
) -> Rollout:
    """Collect one rollout with the current policy."""
    draws = nets.policy.draw((config.rollout, config.envs), context.generator)
    parameters = state.weights.policy.weights, state.moments
    return context.collector.collect(partial(explore, nets.policy), parameters, draws)


def value(critic: Network, state: OnPolicyState, features: Tensor) -> Tensor:
    """Return the critic's value for unnormalised features, in the units of the return."""
    output = critic(state.weights.critic.weights, state.moments.normalise(features)).squeeze(1)
    mean, std = state.return_moments.scaler()
    return mean + std * output


def advantages_and_returns(
    critic: Network, state: OnPolicyState, rollout: Rollout, gamma: float, lam: float
) -> tuple[Tensor, Tensor]:
    """Return generalised advantages and λ-returns, with one row per step and environment."""
    rows = Rollout(*(field.flatten(0, 1) for field in rollout))
    values, next_values = (value(critic, state, x) for x in (rows.features, rows.next_features))
    errors = td_target(rows.reward, next_values, rows.terminated, gamma) - values
    advantages = gae(errors.view_as(rollout.ended), rollout.ended, gamma, lam).flatten()
    return advantages, values + advantages


def policy_loss(
    weights: Tensor,
    config: OnPolicyConfig,
    policy: Distribution,
    batch: Batch,
    objective: Objective,
) -> tuple[Tensor, Tensor]:
    log_prob, entropy = policy.log_prob_and_entropy(weights, batch.features, batch.action)
    return -objective(log_prob, batch.advantage).mean() - config.entropy_bonus * entropy, entropy


def critic_loss(weights: Tensor, critic: Network, batch: Batch) -> Tensor:
    error = critic(weights, batch.features).squeeze(1) - batch.returns
    return (error * error).mean()


def gradients(
    config: OnPolicyConfig,
    nets: Networks,
    weights: Weights,
    batch: Batch,
    objective: Objective = torch.mul,
) -> tuple[Gradients, tuple[Tensor, ...]]:
    """Return the gradients for the policy and the critic, and the values of `METRICS`.

    The default objective is log π(a|s) × advantage, which gives the plain policy gradient.
    """
    policy_gradient, (policy_error, entropy) = gradient_of(
        policy_loss, weights.policy.weights, config, nets.policy, batch, objective
    )
    critic_gradient, (critic_error,) = gradient_of(
        critic_loss, weights.critic.weights, nets.critic, batch
    )
    return (policy_gradient, critic_gradient), (policy_error, critic_error, entropy)


def apply_gradients(
    config: OnPolicyConfig, weights: Weights, gradients: Gradients, learning_rate: Tensor
) -> Weights:
    """Clip each network's gradient, and take an Adam step with it."""
    clipped = (clip_norm(each, config.max_gradient_norm) for each in gradients)
    return Weights(*(adam(*pair, learning_rate) for pair in zip(weights, clipped, strict=True)))
