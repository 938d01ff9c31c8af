"""What a robot's model would have done: many short stretches of a log, under many guesses at once.

Left alone, any model soon drifts from the robot. So each stretch starts from the logged state, and
is then driven by the logged commands alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sim2wire.analysis.log_arrays import Floats, LogArrays
from sim2wire.envs.physics.mujoco_batch import new_batch, warning_once
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.spec.robot import Robot, applied_input, change_input
from sim2wire.spec.sensor import Sensor, gravity_columns

Ticks = NDArray[np.intp]

_LEAD_IN_TICKS = 3
_FLOATING_LEAD_IN_S = 0.2
_MAX_LEAD_IN_S = 0.35  # With the longest delay.
_MAX_ENVS = 4096
_MAX_GAP_PERIODS = 2.5
_GYRO_FLOOR_RAD_S = 0.03


class CandidateModel(NamedTuple):
    delay_s: float
    gain: Floats
    """A factor for each actuator. The next three are in SI units, for each encoder's joint."""
    damping: Floats
    friction: Floats
    armature: Floats
    mistake: WiringMistake | None = None


def nominal_model(task: RobotTask) -> CandidateModel:
    model = task.model.model
    dofs = task.model.encoder_dofs
    delay_s = float(np.mean(task.file.simulation.randomise.delay_s))
    joints = model.dof_damping[dofs], model.dof_frictionloss[dofs], model.dof_armature[dofs]
    return CandidateModel(delay_s, np.ones(len(task.robot.actuators)), *joints)


def _base_sensor(robot: Robot) -> dict[str, Sensor]:
    """The sensor that tells how a floating base moves: the first that estimates gravity, if any."""
    return dict(list(robot.gravity_sensors.items())[:1])


def predicted_channels(robot: Robot) -> list[str]:
    """The joint channels, and then the base sensor's, which start with its angular velocity."""
    of_the_base = (x for name, each in _base_sensor(robot).items() for x in each.channels(name))
    return [*robot.joint_channels, *of_the_base]


class Trajectory:
    """The part of a flight that the model can be held to. Angles are not folded."""

    def __init__(self, log: LogArrays, robot: Robot, rows: slice = slice(None)) -> None:
        encoders = list(robot.joint_channels)
        self.time_s = log.time_s[rows]
        self.readings = log.table(predicted_channels(robot), rows)
        changes = log.table([*map(change_input, encoders)], rows)
        self.readings[:, : len(encoders)] = (
            self.readings[:1, : len(encoders)] + changes.cumsum(0) - changes[:1]
        )
        self.readings = np.nan_to_num(self.readings)
        # What a reading shows as applied has been so since the one before.
        self.applied = np.nan_to_num(log.table([*map(applied_input, robot.actuators)], rows))
        self.impulse = (
            self.applied * np.diff(self.time_s, prepend=self.time_s[:1])[:, None]
        ).cumsum(0)
        self.first_gravity = log.table(
            [x for name in _base_sensor(robot) for x in gravity_columns(name)], rows
        )[:1]
        self._period_s = robot.period_s
        # Only a log's own start is from rest. Elsewhere a stretch needs ticks to lead into it.
        self._first = round(_MAX_LEAD_IN_S * robot.rate_hz) * bool(rows.indices(len(log))[0])

    def starts(self, ticks: int, max_count: int, *, overlapping: bool = False) -> Ticks:
        """Of up to `max_count` stretches with no long gap in them, spread evenly."""
        gaps = np.diff(self.time_s, prepend=self.time_s[:1]) > _MAX_GAP_PERIODS * self._period_s
        starts = np.arange(self._first, len(gaps) - ticks, 1 if overlapping else ticks)
        starts = starts[gaps.cumsum()[starts + ticks] == gaps.cumsum()[starts]]
        spread = np.linspace(0, len(starts) - 1, min(max_count, len(starts)))
        return np.asarray(starts[np.unique(spread.astype(int))])

    def mean_command(self, begin_s: Floats, end_s: Floats) -> Floats:
        """Exact for any times, so that a delay need not be a whole number of steps."""

        def impulse(time_s: Floats) -> Floats:
            within = [np.interp(time_s, self.time_s, column) for column in self.impulse.T]
            before_s = np.minimum(time_s - self.time_s[0], 0)[..., None]
            return np.asarray(np.stack(within, -1) + before_s * self.applied[0])

        return np.asarray((impulse(end_s) - impulse(begin_s)) / (end_s - begin_s)[..., None])


class Predictor:
    def __init__(self, task: RobotTask, trajectory: Trajectory, starts: Ticks, ticks: int) -> None:
        self._task = task
        self._trajectory = trajectory
        robot = task.robot
        self._joints = len(robot.joint_channels)
        self._channels = predicted_channels(robot)
        self._is_floating = bool(task.model.base and robot.gravity_sensors)
        self._lead_in = (
            round(_FLOATING_LEAD_IN_S * robot.rate_hz) if self._is_floating else _LEAD_IN_TICKS
        )
        ahead = starts[:, None] + np.arange(-self._lead_in, ticks + 1)
        self._rows = np.maximum(ahead, 0)  # Before its start, the robot was as at its start.
        self._times_s = trajectory.time_s[self._rows] + np.minimum(ahead, 0) * robot.period_s
        self.compared = self._channels[: self._joints + 3 * self._is_floating]
        """Encoders, and the gyro. An accelerometer feels every knock, which no model repeats."""
        self.time_s = self._times_s[:, self._lead_in :]
        self.measured = trajectory.readings[self._rows[:, self._lead_in :], : len(self.compared)]
        self.noise_floors = np.array(
            [*(x.resolution for x in robot.joint_channels.values()), *[_GYRO_FLOOR_RAD_S] * 3]
        )[: len(self.compared)]

    def errors(self, candidates: Sequence[CandidateModel]) -> Floats:
        """`[candidate, stretch, tick, channel]`, less what an error in the starting state would add."""
        errors = self.predict(candidates) - self.measured
        errors -= errors.mean(2, keepdims=True)
        ramp = np.linspace(-1, 1, errors.shape[2])[:, None]
        joints = errors[..., : self._joints]
        joints -= ramp * (ramp * joints).sum(2, keepdims=True) / (ramp**2).sum()
        return errors

    def predict(self, candidates: Sequence[CandidateModel]) -> Floats:
        """As it would have been logged: `[candidate, stretch, tick, channel]`."""
        per_batch = max(_MAX_ENVS // len(self._rows), 1)
        with warning_once(lambda _: None):  # A wild guess may diverge, and then just fits badly.
            groups = range(0, len(candidates), per_batch)
            return np.concatenate([self._simulate(candidates[x : x + per_batch]) for x in groups])

    def _simulate(self, candidates: Sequence[CandidateModel]) -> Floats:
        robot_model = self._task.model
        robot = self._task.robot
        segments = len(self._rows)
        substeps = max(math.ceil(robot.period_s / robot_model.model.opt.timestep - 0.05), 1)
        batch = self._batch(candidates)
        qpos = batch.bind("qpos")
        qvel = batch.bind("qvel")
        mixings = [_wiring_matrix(self._channels, x.mistake, "motor") for x in candidates]
        offsets = np.array([[_offsets(self._channels, x.mistake)] for x in candidates])
        truths = (self._trajectory.readings - offsets) @ np.linalg.pinv(mixings)
        truth = truths[:, self._rows].reshape(batch.nsim, -1, len(self._channels))
        angles = truth[..., : self._joints] + robot_model.model.qpos0[robot_model.encoder_addresses]
        commands = self._commands(candidates, substeps)
        times_s = np.tile(self._times_s, (len(candidates), 1))
        if self._is_floating and robot_model.base:
            turns, spins = self._base_motion(truths, truth)
            turn = slice(
                robot_model.base.position_address + 3, robot_model.base.position_address + 7
            )
            spin = slice(
                robot_model.base.velocity_address + 3, robot_model.base.velocity_address + 6
            )

        predicted = []
        elapsed_s = np.full((batch.nsim, 1), np.inf)
        for tick in range(times_s.shape[1]):
            if tick <= self._lead_in:
                # What it missed the reading by shows what its speed was wrong by.
                missed = angles[:, tick] - qpos[:, robot_model.encoder_addresses]
                qvel[:, robot_model.encoder_dofs] += missed / elapsed_s
                qpos[:, robot_model.encoder_addresses] = angles[:, tick]
                if self._is_floating:
                    qpos[:, turn] = turns[:, tick]
                    qvel[:, spin] = spins[:, tick]
            if tick >= self._lead_in:
                joints = (
                    qpos[:, robot_model.encoder_addresses]
                    - robot_model.model.qpos0[robot_model.encoder_addresses]
                )
                gyro = (
                    [self._mounting.inv().apply(qvel[:, spin].copy())] if self._is_floating else []
                )
                predicted.append(np.concatenate([joints, *gyro], 1))
            if tick + 1 < times_s.shape[1]:
                elapsed_s = np.diff(times_s[:, tick : tick + 2])
                batch.expand("opt.timestep")[:] = elapsed_s[:, 0] / substeps
                for substep in range(substeps):
                    batch.bind("ctrl")[:, robot_model.control_addresses] = commands[
                        :, tick, substep
                    ]
                    batch.step()
        count = len(self.compared)
        rows = np.stack(predicted, 1).reshape(len(candidates), segments, -1, count)
        return np.asarray(
            rows @ np.array(mixings)[:, None, :count, :count] + offsets[:, None, :, :count]
        )

    def _batch(self, candidates: Sequence[CandidateModel]) -> mujoco.batch.Batch:
        robot_model = self._task.model
        segments = len(self._rows)
        batch = new_batch(robot_model.model, len(candidates) * segments, 1)

        def each_env(field: str) -> Floats:
            return np.repeat([getattr(candidate, field) for candidate in candidates], segments, 0)

        fields = {"damping": "damping", "friction": "frictionloss", "armature": "armature"}
        for ours, theirs in fields.items():
            batch.expand(f"dof_{theirs}")[:, robot_model.encoder_dofs] = each_env(ours)
        gain, bias = robot_model.motors.at(each_env("gain"))
        batch.expand("actuator_gainprm")[:, robot_model.actuator_ids] = gain
        batch.expand("actuator_biasprm")[:, robot_model.actuator_ids] = bias
        return batch

    def _commands(self, candidates: Sequence[CandidateModel], substeps: int) -> Floats:
        """`[copy, tick, substep, actuator]`."""
        actuators = self._task.robot.actuators
        names = list(self._task.robot.actuators)
        fractions = np.linspace(0, 1, substeps + 1)
        edges_s = self._times_s[:, :-1, None] + np.diff(self._times_s)[..., None] * fractions
        by_delay = {
            delay_s: self._trajectory.mean_command(
                edges_s[..., :-1] - delay_s, edges_s[..., 1:] - delay_s
            )
            for delay_s in {each.delay_s for each in candidates}
        }
        commands = np.concatenate(
            [
                by_delay[x.delay_s] @ _wiring_matrix(names, x.mistake, "sensor")
                - _offsets(names, x.mistake)
                for x in candidates
            ]
        )
        dead_zones = np.array([each.dead_zone for each in actuators.values()])
        return np.asarray(commands - commands.clip(-dead_zones, dead_zones))

    def _base_motion(self, truths: Floats, truth: Floats) -> tuple[Floats, Floats]:
        """Its orientation, with any heading, and its spin, by the IMU."""
        robot_model = self._task.model
        trajectory = self._trajectory
        data = mujoco.MjData(robot_model.model)
        mujoco.mj_kinematics(robot_model.model, data)
        assert robot_model.base
        robot = self._task.robot
        ((name, sensor),) = _base_sensor(robot).items()
        body = data.xmat[robot_model.base.body]
        site = data.site(robot.sensor_channels[self._channels[self._joints]].site).xmat
        self._mounting = Rotation.from_matrix(body.reshape(3, 3).T @ site.reshape(3, 3))

        (estimator,) = sensor.features({name: sensor}) or []
        gravity = [list(estimator.state).index(column) for column in gravity_columns(name)]
        readings = torch.from_numpy(truths[..., self._joints :]).float()
        state = torch.zeros(len(truths), len(estimator.state))
        state[:, gravity] = torch.tensor(trajectory.first_gravity).float()
        downs = []
        for tick, elapsed_s in enumerate(
            np.diff(trajectory.time_s, prepend=trajectory.time_s[0] - 0.01)
        ):
            _, state = estimator.forward(readings[:, tick], torch.tensor(elapsed_s).float(), state)
            downs.append(state.numpy()[:, gravity])
        up = self._mounting.apply(-np.stack(downs, 1)[:, self._rows].reshape(-1, 3).astype(float))
        halfway = np.column_stack([1 + 1e-9 + up[:, 2], up[:, 1], -up[:, 0], 0 * up[:, 0]])
        turns = halfway / np.linalg.norm(halfway, axis=1, keepdims=True)
        spins = self._mounting.apply(truth[..., self._joints : self._joints + 3].reshape(-1, 3))
        return turns.reshape(len(truth), -1, 4), spins.reshape(len(truth), -1, 3)


def _wiring_matrix(names: list[str], mistake: WiringMistake | None, ignored_part: str) -> Floats:
    """The matrix that a mistake puts between these channels and the truth."""
    matrix = np.eye(len(names))
    if mistake and mistake.part != ignored_part and set(mistake.names) <= set(names):
        columns = [names.index(name) for name in mistake.names]
        matrix[:, columns] = mistake.factor * matrix[:, columns[mistake.order]]
    return matrix


def _offsets(names: list[str], mistake: WiringMistake | None) -> Floats:
    if not mistake or mistake.kind != "offset":
        return np.zeros(len(names))
    return np.array([mistake.amount * (name in mistake.names) for name in names])
