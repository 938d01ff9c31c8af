"""The simulation behind a robot's mock."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sim2wire.envs.mock_robot.support_harness import SupportHarness
from sim2wire.envs.physics.engine import Engine
from sim2wire.envs.robot.directions import actuator_directions
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.physics import Physics
from sim2wire.envs.robot.success_tracker import SuccessTracker
from sim2wire.envs.robot.task_file import TaskFile
from sim2wire.envs.state import State
from sim2wire.hardware.mock.plant import Episode
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import RobotFile

SINGLE_ENV = np.arange(1)
_RELEASE_AFTER_S = 0.5  # The harness lets go this long after an episode starts, at the latest.
_PICK_UP_AFTER_S = 1.0  # A stopped robot that has fallen is stood up after this long.


class RobotPlant:
    """One simulated robot, with one random draw of physics. An episode lasts while it is driven.

    It also does what an operator would do. A robot that would sag is held in its rest pose until it
    is driven, and a fallen robot is picked up. A robot that can't stand by itself is lightly
    supported whenever it is stopped, until a policy takes over.
    """

    def __init__(self, robot: RobotFile, model: RobotModel, task: TaskFile, seed: int) -> None:
        self.robot: Robot = robot
        self.episodes: list[Episode] = []
        self.physics = Physics(robot, model, 1, Engine(seed))
        self.physics.reset(SINGLE_ENV)
        self.physics.refresh(SINGLE_ENV)
        self.setpoints: Sequence[Sequence[float]] | None = None if robot.setpoints else [[]]
        """The host's setpoints for each tick of an episode. The last row stays in effect.

        An episode can't be scored while this is None.
        """
        self._task = task
        self._model = model
        self._success_tracker = SuccessTracker(robot, task, 1)
        self._held_still = (
            bool(model.base or robot.integrated_actuators or robot.start.held) and not model.topples
        )
        self._fallen_s = 0.0
        self._failed = False
        self._harness = None
        self._released = False
        if model.base and model.topples:
            self._harness = SupportHarness(
                self.physics.batch, model.base, np.random.default_rng([seed, 2])
            )
            self._harness.hold(True)
            self.physics.step(self.physics.at_rest(), robot.period_s, robot.period_s)
        self._other_sensors = [x for x in self.physics.sensors if not x.group.measures_joints]
        in_physics = list(robot.joint_channels)
        in_physics += [name for each in self._other_sensors for name in each.group.channels]
        self._order = [in_physics.index(name) for name in robot.sensor_channels]
        self._holds = [
            each.safe == "hold" and name not in robot.integrated_actuators
            for name, each in robot.actuators.items()
        ]
        self._command = self._previous_command = self.physics.at_rest()
        self._episode: Episode | None = None
        self._powered = self._is_commanded = [True] * len(self._holds)
        self._set([None] * len(self._holds), driven=False)

    def sense(self) -> list[float]:
        values = self._counts()
        for simulation in self._other_sensors:
            readings = simulation.read_held(SINGLE_ENV) if self._held_still else simulation.read()
            values += readings[0].tolist()
        return [values[column] for column in self._order]

    def directions(self) -> dict[str, str]:
        """Which way each actuator moves its joint, in words."""
        return actuator_directions(self.robot, self._model)

    def loads(self) -> list[float]:
        loads: list[float] = self.physics.loads()[0].tolist()
        return loads

    def drive(self, command: Sequence[float] | None) -> None:
        self.apply(command or [None] * len(self._holds), driven=command is not None)

    def apply(self, command: Sequence[float | None], *, driven: bool) -> None:
        self._set(command, driven=driven)

    def _set(self, command: Sequence[float | None], *, driven: bool) -> None:
        given = [each is not None for each in command]
        if given != self._is_commanded:
            self._command = np.where(self._is_commanded, self.physics.at_rest(), self._command)
            self._is_commanded, self._powered = given, np.logical_or(given, self._holds).tolist()
            self.physics.power(SINGLE_ENV, self._powered)
        self._command = np.where(given, np.array([command], np.float32), self._command)
        if driven and not self._episode:
            self._episode = Episode(0.0 if self.setpoints else None)
            self._failed = False
            self._success_tracker.reset(SINGLE_ENV)
            self.episodes.append(self._episode)
        elif self._episode and not driven:
            self._episode.finished = True
            self._episode = None
            if self.physics.pushes:
                self.physics.pushes.reset(SINGLE_ENV)

    def at_rest(self) -> list[float]:
        values: list[float] = self._resting()[0].tolist()
        return values

    def advance(self, seconds: float) -> None:
        if self._episode:
            self._held_still = False
        if self._held_still:
            return
        if not all(self._is_commanded):
            self._command = np.where(self._is_commanded, self._command, self._resting())
        self.physics.step(self._command, seconds, seconds)

    def end_period(self) -> None:
        previous, self._previous_command = self._previous_command, self._command
        physics, period_s = self.physics, self.robot.period_s
        fallen = bool(physics.can_fall and physics.fallen())
        if self._harness:
            ticks = self._episode.ticks if self._episode else 0
            # A nudge moves only one motor. If several move, a policy is running, and the harness
            # would get in its way.
            self._released = bool(ticks) and (
                self._released or (self._command != previous).sum() > 1
            )
            self._harness.hold(
                ticks * period_s < _RELEASE_AFTER_S and not (fallen or self._released)
            )
        if not (episode := self._episode):
            self._fallen_s = self._fallen_s + period_s if fallen else 0.0
            put_back = self.robot.start.held and not (self._held_still or self._harness)
            if put_back or (self._fallen_s >= _PICK_UP_AFTER_S and self._model.base):
                self._pick_up()
            return
        episode.ticks += 1
        self._failed |= fallen
        if physics.pushes:
            physics.pushes.advance(period_s)
        if self.setpoints:
            asked = np.array([self.setpoints[min(episode.ticks, len(self.setpoints)) - 1]])
            episode_s = np.array([(episode.ticks + 1) * period_s])
            sim_state = physics.sim_state.values(self._command, previous, asked, episode_s)
            self._score(episode, physics.sim_state.state(sim_state))

    def _counts(self) -> list[float]:
        counts: list[float] = self.physics.counts()[0].tolist()
        return counts

    def _resting(self) -> NDArray[np.float32]:
        """Return the commands for stopped actuators.

        An actuator that holds keeps the goal that it had when it stopped, so that it doesn't creep.
        """
        return np.asarray(np.where(self._holds, self._command, self.physics.at_rest()))

    def _score(self, episode: Episode, state: State) -> None:
        task, success_tracker = self._task, self._success_tracker
        episode.score = (episode.score or 0) + sum(map(float, task.terms(state)))
        self._failed |= task.defines("failed") and bool(task.failed(state))
        success_tracker.watch(state)
        if (success := success_tracker.success()) is not None:
            episode.success = bool(success[0]) and not self._failed
            episode.held_s = int(success_tracker.held_ticks[0]) / self.robot.rate_hz
        if (error := success_tracker.error()) is not None:
            episode.error = float(error[0])

    def _pick_up(self) -> None:
        """Put the robot back in its rest pose. Wheels keep their angles, so no count jumps."""
        batch, encoders = self.physics.batch, self.robot.joint_channels.values()
        addresses = zip(self._model.encoder_addresses, encoders, strict=True)
        wheels = [address for address, encoder in addresses if encoder.speed_only]
        pose = self._model.model.qpos0.copy()
        pose[wheels] = batch.bind("qpos")[0, wheels]
        batch.bind("qpos")[0], batch.bind("qvel")[0] = pose, 0
        self.physics.refresh(SINGLE_ENV)
        self._held_still = not self._harness
        self._fallen_s = 0.0
