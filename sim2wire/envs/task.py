"""The interfaces that robots and Gymnasium environments share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.observation import ObservationPipeline
from sim2wire.envs.mock_robot.faults import RobotFaults
from sim2wire.hardware.mock import Plant
from sim2wire.spec.robot import Robot

Capture = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Makes a function of tensors quicker. Its result then lasts only until its next call."""


def without_capture(function: Callable[..., Any]) -> Callable[..., Any]:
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


class VecEnv(Protocol):
    """Copies of an environment that reset themselves.

    Observations and actions are those of the policy file: readings in, commands out.
    """

    num_envs: int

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

    def observation_pipeline(self, *, one_hot: bool = True) -> ObservationPipeline:
        """A network takes a discrete value as one-hot features, and a table as it is."""

    def action_pipeline(self, discrete: bool | None = None) -> ActionPipeline:
        """The task's own kind of action, or the kind asked for: InputError if it has none."""

    def make_env(
        self,
        num_envs: int,
        seed: int,
        *,
        training: bool = False,
        rendered: bool = False,
        privileged: bool = False,
        capture: Capture = without_capture,
        warp: torch.device | None = None,
    ) -> VecEnv:
        """With `warp`, one for training is stepped by MuJoCo Warp, and its tensors are there."""

    def make_plant(self, seed: int, flaws: RobotFaults | None = None) -> Plant: ...

    def files(self) -> list[Path]:
        """Those that define a robot, robot.toml first. A Gymnasium task has none."""
