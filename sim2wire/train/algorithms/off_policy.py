"""What DDPG, TD3, SAC and DQN share: their settings, and how rollouts become batches."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import Field
from torch import Tensor

from sim2wire.controller.networks.base import DEFAULT_NETWORK
from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.spec.validation import Fraction, Positive, Record
from sim2wire.train.core.collector import Explore
from sim2wire.train.core.learner import (
    MAX_ROWS_AT_ONCE,
    Capacity,
    Count,
    EnvCount,
    HiddenSizes,
    LearnerContext,
    Ratio,
)
from sim2wire.train.core.maths import n_step
from sim2wire.train.core.replay import Replay, Transitions
from sim2wire.train.core.rollout_buffer import Rollout

Weights = TypeVar("Weights")


class OffPolicyConfig(Record):
    """The settings that DDPG, TD3, SAC and DQN share."""

    envs: EnvCount = 4
    rollout: Count = 16
    network: str = DEFAULT_NETWORK
    hidden: HiddenSizes = (128, 128)
    batch_size: Count = 128
    gamma: Fraction = 0.99
    learning_rate: Positive = 1e-3
    tau: Fraction = 0.01
    n_step: Annotated[int, Field(ge=1, le=100)] = 3
    updates_per_step: Ratio = 0.5
    learning_starts: Annotated[int, Field(ge=0)] = 1000
    buffer_size: Capacity = 1_000_000


class OffPolicyState(NamedTuple, Generic[Weights]):
    """The state of an off-policy learner: its weights, and the statistics of its features."""

    weights: Weights
    moments: RunningMeanStd


def to_transitions(
    config: OffPolicyConfig, rollout: Rollout, moments: RunningMeanStd
) -> tuple[Transitions, RunningMeanStd]:
    """Return a rollout as n-step transitions, and the statistics with its features added."""
    reward, discount, last = n_step(
        rollout.reward, rollout.terminated, rollout.ended, config.gamma, config.n_step
    )
    next_features = rollout.next_features.gather(0, last[..., None].expand_as(rollout.features))
    fields = rollout.features, rollout.action, reward, next_features, discount
    rows = Transitions(*(field.flatten(0, 1) for field in fields))
    return rows, moments.including(rows.features)


class ExperienceCollector:
    """Fills a replay buffer, and samples batches from it at the rate `updates_per_step`."""

    def __init__(self, config: OffPolicyConfig, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        self.replay = Replay(config.buffer_size, Transitions)
        self.to_transitions = context.capturer.call(partial(to_transitions, config))
        self._updates_due = 0.0

    @property
    def warming_up(self) -> bool:
        """Whether the run is still in its first `learning_starts` steps, which have no updates."""
        return self._context.collector.monitor.steps < self._config.learning_starts

    def collect(
        self, explore: Explore, parameters: Any, draws: Tensor, moments: RunningMeanStd
    ) -> RunningMeanStd:
        """Add one rollout to the replay buffer, and return the features' updated statistics."""
        config = self._config
        rollout = self._context.collector.collect(explore, parameters, draws)
        rows, moments = self.to_transitions(rollout, moments)
        self.replay.add(rows)
        past_warm_up = max(self._context.collector.monitor.steps - config.learning_starts, 0)
        steps_past_warm_up = min(config.envs * config.rollout, past_warm_up)
        self._updates_due += steps_past_warm_up * config.updates_per_step
        return moments

    def batches(self, *group: int) -> Iterator[Transitions]:
        """Yield the batches that are due, stacked as `[updates, *group, batch_size, ...]`.

        If one update needs n batches, call `batches(n)`. Otherwise call `batches()`. Each batch
        counts towards `updates_per_step`.
        """
        together = group[0] if group else 1
        size = self._config.batch_size
        while due := int(self._updates_due / together):
            count = min(due, max(MAX_ROWS_AT_ONCE // (together * size), 1))
            self._updates_due -= count * together
            yield self.replay.sample((count, *group, size), self._context.generator)
