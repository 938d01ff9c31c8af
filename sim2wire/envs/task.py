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
"""Compiles a function of tensors to make it faster. Each call overwrites the previous result."""


def without_capture(function: Callable[..., Any]) -> Callable[..., Any]:
    """The `Capture` that leaves a function unchanged."""
    return function


class Step(NamedTuple):
    """The result of one step. Each tensor has a row for each environment."""

    observation: Tensor
    """What to act on next. Where an episode just ended, it is the new one's first observation."""
    next_observation: Tensor
    """The observation before any reset. If no episode ended, it is the same tensor as above."""
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    success: Tensor | None = None
    """Whether an episode that ends here has succeeded. None if the task defines no success."""
    error: Tensor | None = None
    """The mean of the task's `error` over the last `hold_s` of that episode."""
    terms: Tensor | None = None
    """The reward's named terms, one per column. In training, these last three fields are None."""


class VecEnv(Protocol):
    """A batch of environments, each of which resets itself when its episode ends.

    Observations and actions are the same as the policy file's: sensor readings and commands.
    """

    num_envs: int

    def reset(self) -> Tensor:
        """Start a new episode in every environment, and return the observations."""

    def step(self, action: Tensor) -> Step:
        """Advance one tick.

        The caller may reuse `action` afterwards. The next step may overwrite the result.
        """

    def render(self) -> NDArray[Any]:
        """Return an RGB image of the first environment."""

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
        """Build the module that turns this task's observations into features.

        A tabular algorithm passes `one_hot=False`, to get a discrete observation as an index.
        """

    @abstractmethod
    def action_pipeline(self, discrete: bool | None = None) -> ActionPipeline:
        """Build the module that turns the actor's output into this task's commands.

        `discrete` chooses the kind of action, and None means the task's default. Raises InputError
        if the task doesn't have that kind.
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
        """Create `num_envs` environments.

        `training` makes them training environments, which may start in random states and report no
        success. `privileged` appends the critic's columns to each observation. With `warp`, MuJoCo
        Warp steps the training environments on that device.
        """

    @abstractmethod
    def make_plant(self, seed: int, faults: RobotFaults | None = None) -> Plant:
        """Create the simulation behind a mock of this task."""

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
    """The identified.toml whose parameters override the model's own, if there is one."""

    @property
    def robot_toml(self) -> Path:
        return self.folder / "robot.toml"

    @abstractmethod
    def files(self) -> list[Path]:
        """Every file that defines the robot, with robot.toml first."""
