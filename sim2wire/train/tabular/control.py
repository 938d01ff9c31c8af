"""Q-learning, SARSA and SARSA(λ) (Sutton and Barto, chapters 6 and 12), for discrete actions.

Unlike the book, many environments share one table. If their updates to one entry would together
overshoot the target, they are scaled down to reach it. That never happens with one environment and
no trace.
"""

from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor

from sim2wire.controller.table_actor import Discretiser, TableActor, make_discretiser
from sim2wire.envs.task import Task
from sim2wire.spec.channels import Float32, Range
from sim2wire.spec.validation import Fraction, Record
from sim2wire.train.core.learner import Count, EnvCount, LearnerContext, Rate, parse_number_list
from sim2wire.train.core.maths import linear, td_target
from sim2wire.train.tabular.maths import Array, TraceKind, Traces, epsilon_greedy

_DUMMY_WEIGHTS = torch.zeros(1)  # `Collector.collect` needs weights, but a table has none.

BinCounts = Annotated[tuple[Count, ...], Field(min_length=1), BeforeValidator(parse_number_list)]


class Config(Record):
    envs: EnvCount = 32
    gamma: Fraction = 0.99
    step_size: Rate = 0.1
    initial_value: Float32 = 0.0
    initial_epsilon: Fraction = 1.0
    final_epsilon: Fraction = 0.05
    exploration_share: Rate = 0.5
    bins: BinCounts = (7,)
    ranges: tuple[Range | None, ...] = ()


class TraceConfig(Config):
    trace_lambda: Fraction = 0.8
    traces: TraceKind = "replacing"


class TabularState(NamedTuple):
    values: Tensor


def make_task_discretiser(config: Config, task: Task) -> tuple[Discretiser, int]:
    """Return the discretiser for the task's features, and its number of states."""
    return make_discretiser(
        task.observation_pipeline(one_hot=False).features,
        task.action_pipeline(True).size,
        config.bins,
        config.ranges,
    )


def update(values: Array, scratch: Array, traces: Traces, errors: Array, step_size: float) -> None:
    """Apply Q ← Q + α δ e in place to the flattened table.

    `scratch` is as large as the table. It must be zero before the call, and is zero again after it.
    """
    entries = traces.entries.ravel()
    steps = (step_size * traces.weights).astype(np.float32)
    np.add.at(scratch, entries, steps.ravel())
    changes = (errors[:, None] * steps).ravel() / np.maximum(scratch[entries], 1)
    np.add.at(values, entries, changes)
    scratch[entries] = 0


class TemporalDifference:
    """The learner for SARSA and SARSA(λ) if `on_policy` is true, and otherwise for Q-learning.

    SARSA's target uses the action that is taken next. Q-learning's target uses the best action.
    """

    metrics = ("td_error",)
    replay = None

    def __init__(self, config: Config, context: LearnerContext, *, on_policy: bool) -> None:
        self._config = config
        self._collector = collector = context.collector
        self._on_policy = on_policy
        self._rng = np.random.default_rng(context.generator.initial_seed())
        self._discretiser, states = make_task_discretiser(config, collector.task)
        self.state = TabularState(
            torch.full((states, collector.pipelines.action.size), config.initial_value)
        )
        self._scratch = np.zeros(self.state.values.numel(), np.float32)
        self._row_of = context.capturer.call(self._discretiser.rows)
        traced = config if isinstance(config, TraceConfig) else TraceConfig(trace_lambda=0)
        self._decay = config.gamma * traced.trace_lambda
        self._kind = traced.traces
        self._traces = Traces.empty(config.envs, self._decay)
        self._row = self._rows(collector.features())
        self._next_action = np.full(config.envs, -1)
        """The action that SARSA's last target assumed in each environment, or -1 if none."""

    def actor(self) -> TableActor:
        return TableActor(self.state.values, self._discretiser)

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        """Take one step in each environment, and update the table."""
        config = self._config
        collector = self._collector
        values = self.state.values.numpy()
        fraction = progress / config.exploration_share
        epsilon = linear(config.initial_epsilon, config.final_epsilon, fraction)
        row = self._row
        action = self._next_action
        if action.min() < 0:
            action = np.where(action < 0, epsilon_greedy(values[row], epsilon, self._rng), action)
        step = collector.collect(_use_given_action, _DUMMY_WEIGHTS, torch.from_numpy(action[None]))
        reward, terminated, ended = (
            x.numpy()[0] for x in (step.reward, step.terminated, step.ended)
        )
        reached = self._rows(step.next_features[0])
        if self._on_policy:
            next_action = epsilon_greedy(values[reached], epsilon, self._rng)
            self._next_action = np.where(ended, -1, next_action)
        else:
            next_action = values[reached].argmax(1)

        targets = td_target(reward, values[reached, next_action], terminated, config.gamma)
        errors = targets - values[row, action]
        traces = self._traces.after_visit(row * values.shape[1] + action, self._decay, self._kind)
        update(values.reshape(-1), self._scratch, traces, errors, config.step_size)
        self._traces = traces.cleared(ended)
        self._row = self._rows(collector.features()) if ended.any() else reached
        return (torch.from_numpy(np.abs(errors)).mean(),)

    def _rows(self, features: Tensor) -> Array:
        return self._row_of(features).numpy().copy()


def _use_given_action(_: Tensor, features: Tensor, action: Tensor) -> Tensor:
    """An `Explore` function that returns its draw, because `advance` chooses the actions."""
    return action
