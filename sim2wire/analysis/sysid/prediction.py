"""Predict short segments of a log with a robot's model, for many candidate models at once.

An open-loop simulation soon drifts away from the real robot. So each segment starts from the logged
state, and only from there is it driven by the logged commands alone (multiple shooting).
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
# This covers the longest lead-in plus the longest delay.
_MAX_LEAD_IN_S = 0.35
_MAX_ENVS = 4096
_MAX_GAP_PERIODS = 2.5
# An error in angular velocity below this is treated as noise.
_GYRO_FLOOR_RAD_S = 0.03


class CandidateModel(NamedTuple):
    """One set of values for the model's uncertain parameters, and optionally a wiring mistake."""

    delay_s: float
    gain: Floats
    """For each actuator, a factor on the model's gain."""
    damping: Floats
    """For each encoder's joint, in SI units. So are `friction` and `armature`."""
    friction: Floats
    armature: Floats
    mistake: WiringMistake | None = None


def nominal_model(task: RobotTask) -> CandidateModel:
    """Return the model's own parameters, with the mean of training's range as the delay."""
    model = task.model.model
    dofs = task.model.encoder_dofs
    delay_s = float(np.mean(task.file.simulation.randomise.delay_s))
    joints = model.dof_damping[dofs], model.dof_frictionloss[dofs], model.dof_armature[dofs]
    return CandidateModel(delay_s, np.ones(len(task.robot.actuators)), *joints)


def _base_sensor(robot: Robot) -> dict[str, Sensor]:
    """Return the sensor that measures a floating base's motion, by name, or an empty dict.

    It is the robot's first sensor that estimates gravity.
    """
    return dict(list(robot.gravity_sensors.items())[:1])


def predicted_channels(robot: Robot) -> list[str]:
    """Return the joint channels, then the base sensor's, which start with its angular velocity."""
    of_the_base = (x for name, each in _base_sensor(robot).items() for x in each.channels(name))
    return [*robot.joint_channels, *of_the_base]


class Trajectory:
    """The readings and commands in some rows of a log. Joint angles are unwrapped."""

    def __init__(self, log: LogArrays, robot: Robot, rows: slice = slice(None)) -> None:
        encoders = list(robot.joint_channels)
        self.time_s = log.time_s[rows]
        self.readings = log.table(predicted_channels(robot), rows)
        changes = log.table([*map(change_input, encoders)], rows)
        self.readings[:, : len(encoders)] = (
            self.readings[:1, : len(encoders)] + changes.cumsum(0) - changes[:1]
        )
        self.readings = np.nan_to_num(self.readings)
        # The command that a reading reports has been applied since the previous reading.
        self.applied = np.nan_to_num(log.table([*map(applied_input, robot.actuators)], rows))
        self.command_integral = (
            self.applied * np.diff(self.time_s, prepend=self.time_s[:1])[:, None]
        ).cumsum(0)
        self.first_gravity = log.table(
            [x for name in _base_sensor(robot) for x in gravity_columns(name)], rows
        )[:1]
        self._period_s = robot.period_s
        # A log starts from rest, so a segment can begin on its first row. Anywhere else, a segment
        # needs earlier rows for its lead-in.
        is_mid_log = rows.indices(len(log))[0] > 0
        self._first = round(_MAX_LEAD_IN_S * robot.rate_hz) if is_mid_log else 0

    def starts(self, ticks: int, max_count: int, *, overlapping: bool = False) -> Ticks:
        """Return the first rows of up to `max_count` segments that each last `ticks` ticks.

        The segments are spread evenly, and none contains a long gap between ticks.
        """
        gaps = np.diff(self.time_s, prepend=self.time_s[:1]) > _MAX_GAP_PERIODS * self._period_s
        starts = np.arange(self._first, len(gaps) - ticks, 1 if overlapping else ticks)
        starts = starts[gaps.cumsum()[starts + ticks] == gaps.cumsum()[starts]]
        spread = np.linspace(0, len(starts) - 1, min(max_count, len(starts)))
        return np.asarray(starts[np.unique(spread.astype(int))])

    def mean_command(self, begin_s: Floats, end_s: Floats) -> Floats:
        """Return the mean applied command from `begin_s` to `end_s`.

        It is exact for any times, so a delay need not be a whole number of simulation steps.
        """

        def integral_at(time_s: Floats) -> Floats:
            within = [np.interp(time_s, self.time_s, column) for column in self.command_integral.T]
            before_s = np.minimum(time_s - self.time_s[0], 0)[..., None]
            return np.asarray(np.stack(within, -1) + before_s * self.applied[0])

        return np.asarray(
            (integral_at(end_s) - integral_at(begin_s)) / (end_s - begin_s)[..., None]
        )


class Predictor:
    """Simulates fixed segments of a trajectory, and compares them with what was logged.

    Each segment is preceded by a few lead-in ticks. During those, the simulation is corrected to
    follow the log, which gives it the velocities that the log doesn't record.
    """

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
        # Before the first row, the robot is taken to be still, as it was in that row.
        self._rows = np.maximum(ahead, 0)
        self._times_s = trajectory.time_s[self._rows] + np.minimum(ahead, 0) * robot.period_s
        self.compared = self._channels[: self._joints + 3 * self._is_floating]
        """The channels that are predicted: the joints, and a floating base's angular velocity.

        Acceleration is left out, because it registers small impacts that no model reproduces.
        """
        self.time_s = self._times_s[:, self._lead_in :]
        self.measured = trajectory.readings[self._rows[:, self._lead_in :], : len(self.compared)]
        self.noise_floors = np.array(
            [*(x.resolution for x in robot.joint_channels.values()), *[_GYRO_FLOOR_RAD_S] * 3]
        )[: len(self.compared)]

    def errors(self, candidates: Sequence[CandidateModel]) -> Floats:
        """Return the prediction errors, as `[candidate, segment, tick, channel]`.

        A wrong starting position or velocity would add a constant or a ramp to the error. So each
        segment's mean error is removed, and so is each joint's linear trend.
        """
        errors = self.predict(candidates) - self.measured
        errors -= errors.mean(2, keepdims=True)
        ramp = np.linspace(-1, 1, errors.shape[2])[:, None]
        joints = errors[..., : self._joints]
        joints -= ramp * (ramp * joints).sum(2, keepdims=True) / (ramp**2).sum()
        return errors

    def predict(self, candidates: Sequence[CandidateModel]) -> Floats:
        """Return each candidate's predicted readings: `[candidate, segment, tick, channel]`."""
        per_batch = max(_MAX_ENVS // len(self._rows), 1)
        # A poor candidate may make the simulation diverge. It then just gets a large error.
        with warning_once(lambda _: None):
            groups = range(0, len(candidates), per_batch)
            return np.concatenate([self._simulate(candidates[x : x + per_batch]) for x in groups])

    def _simulate(self, candidates: Sequence[CandidateModel]) -> Floats:
        """Simulate every segment under every candidate, with one environment for each pair."""
        robot_model = self._task.model
        robot = self._task.robot
        segments = len(self._rows)
        substeps = max(math.ceil(robot.period_s / robot_model.model.opt.timestep - 0.05), 1)
        batch = self._batch(candidates)
        qpos = batch.bind("qpos")
        qvel = batch.bind("qvel")
        # Undo each candidate's wiring mistake, to get the readings that correct sensors would give.
        wirings = [_wiring_matrix(self._channels, x.mistake, "motor") for x in candidates]
        offsets = np.array([[_offsets(self._channels, x.mistake)] for x in candidates])
        true_readings = (self._trajectory.readings - offsets) @ np.linalg.pinv(wirings)
        by_segment = true_readings[:, self._rows].reshape(batch.nsim, -1, len(self._channels))
        angles = (
            by_segment[..., : self._joints] + robot_model.model.qpos0[robot_model.encoder_addresses]
        )
        commands = self._commands(candidates, substeps)
        times_s = np.tile(self._times_s, (len(candidates), 1))
        if self._is_floating and robot_model.base:
            orientations, angular_velocities = self._base_motion(true_readings, by_segment)
            quaternion_columns = slice(
                robot_model.base.position_address + 3, robot_model.base.position_address + 7
            )
            angular_columns = slice(
                robot_model.base.velocity_address + 3, robot_model.base.velocity_address + 6
            )

        predicted = []
        elapsed_s = np.full((batch.nsim, 1), np.inf)
        for tick in range(times_s.shape[1]):
            # Lead-in: reset each position to the log's, and use its error to correct the velocity.
            if tick <= self._lead_in:
                position_error = angles[:, tick] - qpos[:, robot_model.encoder_addresses]
                qvel[:, robot_model.encoder_dofs] += position_error / elapsed_s
                qpos[:, robot_model.encoder_addresses] = angles[:, tick]
                if self._is_floating:
                    qpos[:, quaternion_columns] = orientations[:, tick]
                    qvel[:, angular_columns] = angular_velocities[:, tick]
            # The segment itself: record what the sensors would read.
            if tick >= self._lead_in:
                joints = (
                    qpos[:, robot_model.encoder_addresses]
                    - robot_model.model.qpos0[robot_model.encoder_addresses]
                )
                gyro = (
                    [self._mounting.inv().apply(qvel[:, angular_columns].copy())]
                    if self._is_floating
                    else []
                )
                predicted.append(np.concatenate([joints, *gyro], 1))
            # Step to the time of the next logged reading.
            if tick + 1 < times_s.shape[1]:
                elapsed_s = np.diff(times_s[:, tick : tick + 2])
                batch.expand("opt.timestep")[:] = elapsed_s[:, 0] / substeps
                for substep in range(substeps):
                    batch.bind("ctrl")[:, robot_model.control_addresses] = commands[
                        :, tick, substep
                    ]
                    batch.step()
        # Apply each wiring mistake again, so that the result can be compared with the log.
        count = len(self.compared)
        rows = np.stack(predicted, 1).reshape(len(candidates), segments, -1, count)
        return np.asarray(
            rows @ np.array(wirings)[:, None, :count, :count] + offsets[:, None, :, :count]
        )

    def _batch(self, candidates: Sequence[CandidateModel]) -> mujoco.batch.Batch:
        """Return a batch of simulations, in which each candidate's parameters fill one block."""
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
        """Return the commands that reach the motors: `[environment, tick, substep, actuator]`.

        They include each candidate's delay and wiring mistake, and each actuator's dead zone.
        """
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

    def _base_motion(self, true_readings: Floats, by_segment: Floats) -> tuple[Floats, Floats]:
        """Return the floating base's orientation and angular velocity, by environment and tick.

        The orientation is a quaternion with an arbitrary heading, which gravity doesn't show.
        """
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

        # Run the policy's own gravity estimator over the corrected readings.
        (estimator,) = sensor.features({name: sensor}) or []
        gravity = [list(estimator.state).index(column) for column in gravity_columns(name)]
        readings = torch.from_numpy(true_readings[..., self._joints :]).float()
        state = torch.zeros(len(true_readings), len(estimator.state))
        state[:, gravity] = torch.tensor(trajectory.first_gravity).float()
        gravity_estimates = []
        for tick, elapsed_s in enumerate(
            np.diff(trajectory.time_s, prepend=trajectory.time_s[0] - 0.01)
        ):
            _, state = estimator.forward(readings[:, tick], torch.tensor(elapsed_s).float(), state)
            gravity_estimates.append(state.numpy()[:, gravity])
        up = self._mounting.apply(
            -np.stack(gravity_estimates, 1)[:, self._rows].reshape(-1, 3).astype(float)
        )
        # This is the quaternion of the shortest rotation that takes `up` to the world's z axis.
        halfway = np.column_stack([1 + 1e-9 + up[:, 2], up[:, 1], -up[:, 0], 0 * up[:, 0]])
        orientations = halfway / np.linalg.norm(halfway, axis=1, keepdims=True)
        angular_velocities = self._mounting.apply(
            by_segment[..., self._joints : self._joints + 3].reshape(-1, 3)
        )
        return orientations.reshape(len(by_segment), -1, 4), angular_velocities.reshape(
            len(by_segment), -1, 3
        )


def _wiring_matrix(names: list[str], mistake: WiringMistake | None, ignored_part: str) -> Floats:
    """Return the matrix by which `mistake` reverses, swaps or scales the channels `names`.

    It is the identity if the mistake is in `ignored_part`, or in other channels.
    """
    matrix = np.eye(len(names))
    if mistake and mistake.part != ignored_part and set(mistake.names) <= set(names):
        columns = [names.index(name) for name in mistake.names]
        matrix[:, columns] = mistake.factor * matrix[:, columns[mistake.order]]
    return matrix


def _offsets(names: list[str], mistake: WiringMistake | None) -> Floats:
    """Return the offset that `mistake` adds to each of the channels `names`."""
    if not mistake or mistake.kind != "offset":
        return np.zeros(len(names))
    return np.array([mistake.amount * (name in mistake.names) for name in names])
