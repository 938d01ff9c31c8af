"""The table of all the algorithms, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.validation import Record
from sim2wire.train.algorithms import a2c, a3c, acer, ddpg, dqn, ppo, reinforce, sac
from sim2wire.train.core.learner import Learner, LearnerContext
from sim2wire.train.tabular import control, planners


class Algorithm(NamedTuple):
    """How to configure and build one algorithm, and which tasks it suits."""

    config: type[Record]
    learner: Callable[[Any, LearnerContext], Learner]
    discrete: bool | None
    """Whether it needs discrete actions (True) or continuous ones (False). None means either."""
    steps: int | None
    """The default length of a run. None for a planner, which doesn't step an environment."""
    cpu_only: bool = False
    tabular: bool = False
    separate_critic: bool = True
    """Whether it has a critic that may see privileged values, which the actor must not see."""
    check: Callable[[Any, Task], object] = lambda config, task: task.observation_pipeline()
    """Raises InputError if the task doesn't suit it. This runs before the run's folder is made.

    The default builds the task's features, which fails if there are too many for a network.
    """


def _tabular(config: type[Record], *, on_policy: bool) -> Algorithm:
    learner = partial(control.TemporalDifference, on_policy=on_policy)
    return Algorithm(
        config,
        learner,
        True,
        300_000,
        cpu_only=True,
        tabular=True,
        separate_critic=False,
        check=control.make_task_discretiser,
    )


def _planner(method: str) -> Algorithm:
    learner = partial(planners.Planner, method)
    return Algorithm(
        planners.Config,
        learner,
        True,
        None,
        cpu_only=True,
        tabular=True,
        separate_critic=False,
        check=planners.make_model,
    )


ALGORITHMS = {
    "ddpg": Algorithm(ddpg.Config, ddpg.Ddpg, discrete=False, steps=100_000),
    "td3": Algorithm(ddpg.Td3Config, ddpg.Ddpg, discrete=False, steps=100_000),
    "sac": Algorithm(sac.Config, sac.Sac, discrete=False, steps=100_000),
    "dqn": Algorithm(dqn.Config, dqn.Dqn, discrete=True, steps=200_000, separate_critic=False),
    "ppo": Algorithm(ppo.Config, ppo.Ppo, discrete=None, steps=500_000),
    "reinforce": Algorithm(reinforce.Config, reinforce.Reinforce, discrete=None, steps=1_000_000),
    "actor-critic": Algorithm(a2c.OneStepConfig, a2c.A2c, discrete=None, steps=200_000),
    "a2c": Algorithm(a2c.Config, a2c.A2c, discrete=None, steps=500_000),
    "a3c": Algorithm(
        a3c.Config, a3c.A3c, discrete=None, steps=500_000, cpu_only=True, check=a3c.check
    ),
    "acer": Algorithm(acer.Config, acer.Acer, discrete=True, steps=200_000, separate_critic=False),
    "q-learning": _tabular(control.Config, on_policy=False),
    "sarsa": _tabular(control.Config, on_policy=True),
    "sarsa-lambda": _tabular(control.TraceConfig, on_policy=True),
    "value-iteration": _planner("value_iteration"),
    "policy-iteration": _planner("policy_iteration"),
}


def algorithm_name(name: str) -> str:
    """Return the name as `ALGORITHMS` spells it. `PPO` and `Q_Learning` are accepted too."""
    spelled = name.lower().replace("_", "-")
    if spelled not in ALGORITHMS:
        raise InputError(f"There is no algorithm '{name}'; {suggest(spelled, ALGORITHMS)}")
    return spelled


def find_algorithm(name: str) -> Algorithm:
    return ALGORITHMS[algorithm_name(name)]
