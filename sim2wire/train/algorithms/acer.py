"""Actor-critic with experience replay (Wang and others, 2017), for discrete actions.

The critic learns Retrace targets. The policy gradient uses truncated importance weights with bias
correction. It is kept within a trust region around a moving average of past policies.

Unlike the paper, the environments step together, and the policy and the critic are separate
networks. It also uses Adam, normalises features, and replays a fixed number of batches after each
rollout instead of a Poisson-distributed number.
"""

from functools import partial
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.controller.networks.base import DEFAULT_NETWORK, Network
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Fraction, NonNegative, Positive, Record
from sim2wire.train.algorithms.off_policy import OffPolicyState
from sim2wire.train.algorithms.on_policy import METRICS, explore
from sim2wire.train.core.distributions import Categorical
from sim2wire.train.core.learner import Capacity, Count, EnvCount, HiddenSizes, LearnerContext
from sim2wire.train.core.maths import retrace, td_target, value_of_action
from sim2wire.train.core.networks import make_network
from sim2wire.train.core.optimiser import TrainState, adam, clip_norm, gradient_of
from sim2wire.train.core.replay import Replay
from sim2wire.train.core.rollout_buffer import Rollout

_EPSILON = 1e-6


class Config(Record):
    envs: EnvCount = 8
    rollout: Count = 16
    network: str = DEFAULT_NETWORK
    hidden: HiddenSizes = (64, 64)
    gamma: Fraction = 0.99
    learning_rate: Positive = 1e-3
    entropy_bonus: NonNegative = 0.01
    max_gradient_norm: Positive = 10.0
    buffer_size: Capacity = 20_000
    replay_ratio: Annotated[int, Field(ge=0, le=1000)] = 4
    truncation: Positive = 10.0
    trust_region: Positive | None = 1.0
    tau: Fraction = 0.01


class Networks(NamedTuple):
    policy: Categorical
    critic: Network
    """The Q-network, which has one output per action."""


class Weights(NamedTuple):
    policy: TrainState
    critic: TrainState
    average_policy: Tensor


class Sequences(NamedTuple):
    """A rollout as `[num_envs, steps, ...]`, which is how the replay buffer stores it."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    terminated: Tensor
    ended: Tensor
    behaviour: Tensor
    """The probability of each action under the policy that collected the rollout."""


def objective_gradient(
    config: Config, probs: Tensor, behaviour: Tensor, values: Tensor, action: Tensor, target: Tensor
) -> Tensor:
    """Return the objective's gradient for each action's probability (the paper's equation 9)."""
    baseline = (probs * values).sum(1, keepdim=True)
    ratios = probs / (behaviour + _EPSILON)
    taken = action[:, None] == torch.arange(probs.shape[1], device=action.device)
    truncated = (
        ratios.clamp(max=config.truncation) * (target[:, None] - baseline) / (probs + _EPSILON)
    )
    correction = (1 - config.truncation / (ratios + _EPSILON)).relu() * (values - baseline)
    return taken * truncated + correction - config.entropy_bonus * (probs + _EPSILON).log()


def within_trust_region(
    objective_gradient: Tensor, probs: Tensor, average: Tensor, delta: float
) -> Tensor:
    """Project a gradient, so that KL(average ‖ policy) grows by at most δ (equation 12)."""
    slope = -average / (probs + _EPSILON)
    excess = ((slope * objective_gradient).sum(1, keepdim=True) - delta).relu()
    return objective_gradient - excess / (slope * slope).sum(1, keepdim=True) * slope


def losses(
    both: Tensor,
    config: Config,
    nets: Networks,
    weights: Weights,
    moments: RunningMeanStd,
    batch: Sequences,
) -> tuple[Tensor, ...]:
    """Return the total loss, followed by the values of `METRICS`.

    `both` is the policy's weights followed by the critic's.
    """
    policy, critic = both.split([nets.policy.net.weight_count, nets.critic.weight_count])
    rows = Sequences(*(field.transpose(0, 1).flatten(0, 1) for field in batch))
    features = moments.normalise(rows.features)
    next_features = moments.normalise(rows.next_features)
    probs = nets.policy.probs(policy, features)
    values = nets.critic(critic, features)
    value = value_of_action(values, rows.action)
    with torch.no_grad():
        next_value = (
            nets.policy.probs(policy, next_features) * nets.critic(critic, next_features)
        ).sum(1)
        error = td_target(rows.reward, next_value, rows.terminated, config.gamma) - value
        ratio = value_of_action(probs / (rows.behaviour + _EPSILON), rows.action)
        errors, ratios, ended = (
            each.view(config.rollout, -1) for each in (error, ratio, rows.ended)
        )
        target = value + retrace(errors, ratios, ended, config.gamma).flatten()
        direction = objective_gradient(config, probs, rows.behaviour, values, rows.action, target)
        if config.trust_region:
            average = nets.policy.probs(weights.average_policy, features)
            direction = within_trust_region(direction, probs, average, config.trust_region)
        entropy = -(probs * (probs + _EPSILON).log()).sum(1).mean()
    policy_error = -(probs * direction).sum(1).mean()
    critic_error = ((value - target) ** 2).mean()
    return policy_error + critic_error, policy_error, critic_error, entropy


def update(
    config: Config, nets: Networks, weights: Weights, moments: RunningMeanStd, batch: Sequences
) -> tuple[Weights, tuple[Tensor, ...]]:
    train_states = weights.policy, weights.critic
    both = torch.cat([each.weights for each in train_states])
    gradient, (_, *metrics) = gradient_of(losses, both, config, nets, weights, moments, batch)
    gradients = gradient.split([len(each.weights) for each in train_states])
    policy, critic = (
        adam(train_state, clip_norm(its_gradient, config.max_gradient_norm), config.learning_rate)
        for train_state, its_gradient in zip(train_states, gradients, strict=True)
    )
    average = weights.average_policy.lerp(policy.weights, config.tau)
    return Weights(policy, critic, average), tuple(metrics)


def to_sequences(
    policy: Categorical, weights: Tensor, moments: RunningMeanStd, rollout: Rollout
) -> tuple[Sequences, RunningMeanStd]:
    """Return a rollout as sequences, and the statistics with its features added."""
    features = rollout.features.flatten(0, 1)
    behaviour = policy.probs(weights, moments.normalise(features)).view(*rollout.action.shape, -1)
    sequences = Sequences(*(field.transpose(0, 1) for field in (*rollout, behaviour)))
    return sequences, moments.including(features)


class Acer:
    """The ACER learner. It learns from each new rollout once, and then from replayed ones."""

    metrics = METRICS

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        device = context.capturer.device
        pipelines = context.collector.pipelines
        features = pipelines.actor_feature_size
        choices = pipelines.action.size
        self.nets = Networks(
            Categorical(make_network(config, features, choices, "tanh")),
            make_network(config, features, choices, "relu"),
        )
        policy, critic = (each.initial_weights(context.generator).to(device) for each in self.nets)
        weights = Weights(TrainState.starting_at(policy), TrainState.starting_at(critic), policy)
        self.state = OffPolicyState(weights, RunningMeanStd.unit(features, device=device))
        self.replay = Replay(max(config.buffer_size // config.rollout, 1), Sequences)
        self.to_sequences = context.capturer.call(partial(to_sequences, self.nets.policy))
        self.update = context.capturer.repeated(partial(update, config, self.nets))

    def actor(self) -> Actor:
        weights, moments = self.state
        return Actor(self.nets.policy.net, weights.policy.weights, moments.scaler())

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        policy = self.nets.policy
        weights, moments = self.state
        parameters = weights.policy.weights, moments
        draws = policy.draw((config.rollout, config.envs), self._context.generator)
        rollout = self._context.collector.collect(partial(explore, policy), parameters, draws)
        fresh, moments = self.to_sequences(*parameters, rollout)
        self.replay.add(fresh)
        weights, metrics = self.update(weights, moments, Sequences(*(each[None] for each in fresh)))
        replayed = self.replay.sample((config.replay_ratio, config.envs), self._context.generator)
        weights, metrics = self.update(weights, moments, replayed)
        self.state = OffPolicyState(weights, moments)
        return metrics
