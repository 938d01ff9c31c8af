"""The interfaces that robots and Gymnasium environments share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.observation import ObservationPipeline
from sim2wire.envs.mock_robot.faults import RobotFaults
from sim2wire.hardware.mock.plant import Plant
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


class Task(ABC):
    """What training, evaluation and the mock need from any task.

    There are two kinds: `RobotTask` for a robot's folder, and `GymTask` for a Gymnasium id.
    """

    name: str
    """The name that `load_task` takes."""
    robot: Robot
    inputs: list[str]
    """The name of each column of an observation."""
    is_batched: bool
    """Whether one physics engine steps all its training environments together."""
    defines_success: bool = False
    reward_terms: Sequence[str] = ()
    """The names of the reward's terms. Empty if the reward is a single number."""
    privileged_size: int = 0
    """How many columns only a critic may see. `make_env` can add them to each observation."""

    @abstractmethod
    def observation_pipeline(self, *, one_hot: bool = True) -> ObservationPipeline:
        """Pass `one_hot=False` for a table, which takes a discrete observation as an index."""

    @abstractmethod
    def action_pipeline(self, discrete: bool | None = None) -> ActionPipeline:
        """`discrete` asks for one kind of action, and None for the task's own kind.

        Raises InputError if the task doesn't have the kind that is asked for.
        """

    @abstractmethod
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
        """With `warp`, MuJoCo Warp steps the training environments on that device."""

    @abstractmethod
    def make_plant(self, seed: int, faults: RobotFaults | None = None) -> Plant:
        """The physics behind a mock of this task."""

    def log_notes(self) -> None:  # noqa: B027
        """Tell the user about anything that changes this task's results and is easy to forget."""


class FolderTask(Task):
    """A task that the files in a robot's folder define.

    `RobotTask` is the only one. Code that only copies or compares the files uses this type, so
    that training a Gymnasium task never imports MuJoCo.
    """

    folder: Path
    preset: Mapping[str, Any]
    """robot.toml's `[training]` table."""
    identified_file: Path | None
    """The identified.toml whose figures replace the model's own, if there is one."""

    @property
    def robot_toml(self) -> Path:
        return self.folder / "robot.toml"

    @abstractmethod
    def files(self) -> list[Path]:
        """Every file that defines the robot, with robot.toml first."""
