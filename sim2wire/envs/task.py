"""The interfaces that robots and Gymnasium environments share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.controller.action import Actuation
from sim2wire.controller.observation import Sensing
from sim2wire.envs.mock_robot.faults import Flaws
from sim2wire.hardware.mock import Plant
from sim2wire.spec.robot import Robot

Capture = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Makes a function of tensors quicker. Its result then lasts only until its next call."""


def as_it_is(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


class Step(NamedTuple):
    """One step of every copy, a row each."""

    observation: Tensor
    """What to act on next: the first observation of a new episode, where one just ended."""
    next_observation: Tensor
    """What the action really led to. If no episode ended, `observation` is this very tensor."""
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    success: Tensor | None = None
    """Whether an episode that ends here has succeeded. None if the task doesn't say."""
    error: Tensor | None = None
    """The mean of the task's `error` over the end of that episode."""
    terms: Tensor | None = None
    """The reward's named terms, a column each. Training gets none of these three."""


class BatchEnv(Protocol):
    """Copies of an environment that reset themselves.

    Observations and actions are those of the policy file: readings in, commands out.
    """

    copies: int

    def reset(self) -> Tensor: ...

    def step(self, action: Tensor) -> Step:
        """It keeps no hold of `action`, and the next step may overwrite the result."""

    def render(self) -> NDArray[Any]:
        """A picture of the first copy."""

    def close(self) -> None: ...


class Task(Protocol):
    name: str
    """The name that `load_task` takes."""
    robot: Robot
    inputs: list[str]
    """The name of each column of an observation."""

    defines_success: bool
    is_batched: bool
    """In training, all its copies are stepped by one engine."""
    reward_terms: Sequence[str]
    privileged_size: int
    """How many columns only a critic may see. `make_env` can add them to each observation."""
    preset: Mapping[str, Any]
    """robot.toml's `[training]`."""

    def sensing(self, *, one_hot: bool = True) -> Sensing:
        """A network takes a discrete value as one-hot features, and a table as it is."""

    def actuation(self, discrete: bool | None = None) -> Actuation:
        """The task's own kind of action, or the kind asked for: InputError if it has none."""

    def make_env(
        self,
        copies: int,
        seed: int,
        *,
        training: bool = False,
        rendered: bool = False,
        privileged: bool = False,
        capture: Capture = as_it_is,
        warp: torch.device | None = None,
    ) -> BatchEnv:
        """With `warp`, one for training is stepped by MuJoCo Warp, and its tensors are there."""

    def make_plant(self, seed: int, flaws: Flaws | None = None) -> Plant: ...

    def files(self) -> list[Path]:
        """Those that define a robot, robot.toml first. A Gymnasium task has none."""
