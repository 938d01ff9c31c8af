"""Value iteration and policy iteration as algorithms for `train`."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from sim2wire.controller.table_actor import TableActor, make_discretiser
from sim2wire.envs.gym.task import GymTask
from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Fraction, Record
from sim2wire.train.core.learner import LearnerContext
from sim2wire.train.tabular.control import TabularState

if TYPE_CHECKING:
    from sim2wire.train.tabular.model import Model


class Config(Record):
    envs: ClassVar[int] = 1
    gamma: Fraction = 0.99


def make_model(config: Config, task: Task) -> "Model":
    """Return the task's model. Raises InputError if it has none, or if it can't be solved."""
    from sim2wire.train.tabular.planning import Model, check_solvable

    if not isinstance(task, GymTask):
        raise InputError(
            f"{task.name} has no table of transitions to plan on. Use q-learning instead."
        )
    model = Model.from_gymnasium(task.name)
    check_solvable(model, config.gamma)
    return model


class Planner:
    """A learner that solves the model in one `advance`, which counts as one step."""

    metrics = ("iterations",)
    replay = None

    def __init__(self, method: str, config: Config, context: LearnerContext) -> None:
        self._method = method
        self._config = config
        self._collector = context.collector
        pipelines = context.collector.pipelines
        choices = pipelines.action.size
        self._discretiser, states = make_discretiser(
            pipelines.observation.features, choices, bins=[1]
        )
        self.state = TabularState(torch.zeros(states, choices))

    def actor(self) -> TableActor:
        return TableActor(self.state.values, self._discretiser)

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        from sim2wire.train.tabular import planning

        model = make_model(self._config, self._collector.task)
        plan: planning.Plan = getattr(planning, self._method)(model, self._config.gamma)
        # Among actions with equal values, only the plan's action is sure to reach an end. Raise its
        # value slightly where argmax would pick another.
        values = plan.action_values.astype(np.float32)
        own = (np.arange(model.states), plan.policy)
        best = values.max(1)
        values[own] = np.where(values.argmax(1) == plan.policy, best, best + 1e-6 * (1 + abs(best)))
        self.state = TabularState(torch.from_numpy(values))
        self._collector.monitor.steps += 1
        return (torch.tensor(plan.iterations),)
