"""REINFORCE (Williams, 1992), for discrete or continuous actions.

Each environment plays one whole episode, and then the policy takes one gradient step. A learnt
baseline is subtracted from the returns, unless `baseline` is false. The result is normalised.

Unlike the paper, the gradient comes from a fixed number of steps, drawn at random from the
episodes. Where a time limit truncates an episode, the critic estimates the rest of its return.
"""

from functools import partial

import torch
from torch import Tensor

from sim2wire.controller.controller import Actor
from sim2wire.spec.validation import Positive
from sim2wire.train.algorithms import on_policy
from sim2wire.train.algorithms.on_policy import Batch, Networks, OnPolicyConfig, OnPolicyState
from sim2wire.train.capture.trees import mapped
from sim2wire.train.core.learner import Count, LearnerContext
from sim2wire.train.core.maths import episode_returns, standardised
from sim2wire.train.core.replay import take_rows
from sim2wire.train.core.rollout_buffer import Rollout


class Config(OnPolicyConfig):
    rollout: Count = 16
    batch_size: Count = 2048
    learning_rate: Positive = 5e-3
    baseline: bool = True
    restart_at_zero_reward: bool = False


def update(
    config: Config,
    nets: Networks,
    state: OnPolicyState,
    learning_rate: Tensor,
    steps: tuple[Tensor, Tensor, Tensor],
) -> tuple[OnPolicyState, tuple[Tensor, ...]]:
    features, action, returns = steps
    baseline = on_policy.value(nets.critic, state, features) if config.baseline else 0
    return_moments = state.return_moments.including(returns)
    normalised = standardised(returns - baseline), return_moments.normalise(returns)
    batch = Batch(state.moments.normalise(features), action, *normalised)
    gradients, metrics = on_policy.gradients(config, nets, state.weights, batch)
    weights = on_policy.apply_gradients(config, state.weights, gradients, learning_rate)
    return OnPolicyState(weights, state.moments.including(features), return_moments), metrics


class Reinforce:
    """The REINFORCE learner."""

    metrics = on_policy.METRICS
    replay = None

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        self.nets, self.state = on_policy.initialise(config, context, bernoulli=True)
        self.value = context.capturer.call(partial(on_policy.value, self.nets.critic))
        self.update = context.capturer.call(partial(update, config, self.nets))
        self._parts: list[Rollout] = []
        self._finished = torch.zeros(config.envs)
        self._metrics: tuple[Tensor, ...] = ()

    def actor(self) -> Actor:
        return on_policy.make_actor(self.nets, self.state)

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        """Collect one rollout, and learn if every environment has now finished an episode.

        Only each environment's first episode is used. Using later ones would favour short episodes.
        """
        part = on_policy.collect(self._config, self.nets, self.state, self._context)
        self._parts.append(mapped(lambda each: each.to("cpu", copy=True), part))
        self._finished += self._parts[-1].ended.sum(0)
        if self._finished.all():
            self._metrics = self._learn(
                Rollout(*map(torch.cat, zip(*self._parts, strict=True))), progress
            )
            self._parts.clear()
            self._finished.zero_()
            self._context.collector.restart()
        return self._metrics

    def _learn(self, played: Rollout, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        last = played.ended.argmax(0)
        num_envs = torch.arange(config.envs)
        rest = self.value(self.state, played.next_features[last, num_envs]).cpu()
        returns = episode_returns(
            played.reward,
            rest,
            played.terminated,
            played.ended,
            config.gamma,
            restart_at_zero_reward=config.restart_at_zero_reward,
        )
        in_first_episode = (torch.arange(len(returns))[:, None] <= last).flatten().nonzero()[:, 0]
        draws = torch.randint(
            len(in_first_episode), (config.batch_size,), generator=self._context.generator
        )
        rows = tuple(each.flatten(0, 1) for each in (played.features, played.action, returns))
        steps = take_rows(rows, in_first_episode[draws])
        self.state, metrics = self.update(self.state, config.learning_rate_at(progress), steps)
        return metrics
