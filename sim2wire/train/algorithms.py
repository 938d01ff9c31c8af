"""The algorithms by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.validation import Record
from sim2wire.train import ddpg, dqn, ppo, sac
from sim2wire.train.experience import Collector
from sim2wire.train.learner import Learner


class Algorithm(NamedTuple):
    config: type[Record]
    learner: Callable[[Any, Collector, torch.Generator], Learner]
    discrete: bool | None
    """The kind of action that it needs, or None for either."""
    steps: int
    """The length of a run on a task that has no preset."""


ALGORITHMS = {
    "ddpg": Algorithm(ddpg.Config, ddpg.Ddpg, discrete=False, steps=100_000),
    "td3": Algorithm(ddpg.Td3Config, ddpg.Ddpg, discrete=False, steps=100_000),
    "sac": Algorithm(sac.Config, sac.Sac, discrete=False, steps=100_000),
    "dqn": Algorithm(dqn.Config, dqn.Dqn, discrete=True, steps=200_000),
    "ppo": Algorithm(ppo.Config, ppo.Ppo, discrete=None, steps=500_000),
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise InputError(f"There is no algorithm '{name}'; {suggest(name.lower(), ALGORITHMS)}")
    return ALGORITHMS[name]
