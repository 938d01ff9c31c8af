"""A robot's folder as a task: robot.toml, an MJCF model and task.py."""

import copy
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.observation import ObservationPipeline
from sim2wire.controller.robot_action import make_action_pipeline
from sim2wire.controller.robot_observation import RobotObservationPipeline, robot_inputs
from sim2wire.envs.mock_robot.faults import RobotFaults
from sim2wire.envs.mock_robot.faulty_plant import FaultyRobotPlant
from sim2wire.envs.mock_robot.plant import RobotPlant
from sim2wire.envs.physics.engine import Engine, engine_for
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.physics import Physics
from sim2wire.envs.robot.scatter import from_version_1
from sim2wire.envs.robot.task_file import TaskFile
from sim2wire.envs.robot.vec_env import RobotVecEnv
from sim2wire.envs.task import Capture, FolderTask, without_capture
from sim2wire.spec.errors import InputError
from sim2wire.spec.identified import FILE as IDENTIFIED
from sim2wire.spec.identified import load_identified
from sim2wire.spec.robot_file import load_robot_file

_log = logging.getLogger(__name__)
# The test for sagging: each joint's starting speed, how long to wait, and how far it may move.
_KNOCK_SPEED = 0.002
_SAG_TEST_S = 2.0
_SAG_LIMITS = {"rad": 0.1, "m": 0.01}


class RestPoseSagsError(InputError):
    """A joint that is zeroed at rest doesn't stay in the rest pose while the robot is stopped."""


class RobotTask(FolderTask):
    """The task that a robot folder defines. Loading it checks all three files."""

    is_batched = True

    def __init__(
        self, name: str, folder: Path, *, identified: bool = True, from_training_run: bool = False
    ) -> None:
        self.name = name
        self.folder = folder
        self.file = load_robot_file(folder / "robot.toml")
        self.identified_file = self._identified = None
        if identified and (folder / IDENTIFIED).exists():
            self.identified_file = folder / IDENTIFIED
            self._identified = load_identified(self.identified_file, self.file)
            self.file = self.file.randomised(
                self._identified.randomise.model_dump(exclude_unset=True)
            )
        self.model = RobotModel(self.file, folder, self._identified)
        self._task = TaskFile(folder / "task.py")
        if from_training_run:
            self._task.migrate_scatter = partial(from_version_1, self.model.joints)
        self.robot = self.file.without_simulation()
        self.defines_success = self._task.defines("success")
        self.inputs = robot_inputs(self.robot)
        self.preset = self.file.training
        # A task.py that changes its own variables is not pure, and can't be captured.
        self._is_pure = False
        before = self._task.variables_snapshot()
        for training in (False, True):  # Try both modes, to find mistakes in task.py early.
            trial = self.make_env(2, 0, training=training, privileged=training)
            self.privileged_size = trial.reset().shape[1] - len(self.inputs)
            trial.step(torch.zeros(2, len(self.robot.actuators)))
        self.reward_terms = self._task.reward_terms or []
        self._is_pure = self._task.variables_snapshot() == before
        if not self.file.start.held and (sagging := self._find_sagging_joint()):
            raise RestPoseSagsError(
                f"{folder / 'robot.toml'}: while the robot is stopped, {sagging} falls from the "
                "rest pose, so it would be zeroed in the wrong place. Change the model's default "
                "pose to the one in which the robot settles. Or set held = true under [start], "
                "and hold the robot in its rest pose at each start."
            )

    def _find_sagging_joint(self) -> str | None:
        """Return an incremental encoder whose joint leaves the rest pose after a tiny knock."""
        robot, ids = self.file, np.arange(1)
        zeroed = [not (x.absolute or x.speed_only) for x in robot.joint_channels.values()]
        if not any(zeroed):
            return None
        physics = Physics(robot, self.model, 1, Engine(0))
        physics.reset(ids)
        physics.power(ids, [each.safe == "hold" for each in robot.actuators.values()])
        physics.batch.bind("qvel")[:] = _KNOCK_SPEED
        physics.step(physics.at_rest(), _SAG_TEST_S, _SAG_TEST_S)
        moved = zip(robot.joint_channels.items(), physics.counts()[0] * zeroed, strict=True)
        far = (
            name for (name, x), counts in moved if abs(counts) * x.resolution > _SAG_LIMITS[x.unit]
        )
        return next(far, None)

    def observation_pipeline(self, *, one_hot: bool = True) -> ObservationPipeline:
        return RobotObservationPipeline(self.robot)

    def action_pipeline(self, discrete: bool | None = None) -> ActionPipeline:
        return make_action_pipeline(self.robot, bool(discrete))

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
    ) -> RobotVecEnv:
        return RobotVecEnv(
            self.file,
            self.model,
            self._task,
            num_envs,
            engine_for(seed, warp),
            training=training,
            privileged=privileged and self._task.defines("privileged"),
            capture=capture if self._is_pure else without_capture,
        )

    def make_plant(self, seed: int, faults: RobotFaults | None = None) -> RobotPlant:
        if not faults:
            return RobotPlant(self.file, self.model, self._task, seed)
        factors = faults.model_dump(include={"mass", "friction", "motor_gain"}, exclude_none=True)
        task = self.varied({name: (each, each) for name, each in factors.items()}, faults.lag_s)
        return FaultyRobotPlant(task.file, task.model, self._task, seed, faults)

    def without_identified(self) -> "RobotTask":
        """Return this task without the overrides in identified.toml."""
        return RobotTask(self.name, self.folder, identified=False) if self._identified else self

    def varied(self, randomise: Mapping[str, Any], max_extra_delay_s: float = 0) -> "RobotTask":
        """Return a copy with these `Randomise` ranges, and room for that much extra delay."""
        other = copy.copy(self)
        other.file = self.file.randomised(randomise)
        if other.file.simulation.randomise.delay_s[1] + max_extra_delay_s > self.model.max_delay_s:
            other.model = RobotModel(other.file, self.folder, self._identified, max_extra_delay_s)
        return other

    def log_notes(self) -> None:
        if self.identified_file:
            _log.warning("The parameters in %s override the model's own.", self.identified_file)

    def files(self) -> list[Path]:
        fitted = [self.identified_file] if self.identified_file else []
        return [self.robot_toml, self._task.path, *self.model.files(), *fitted]
