"""A batch of simulated robots, observed in the same way as the runtime observes a real one."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.controller.robot_observation import robot_inputs
from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.robot.command_sampler import CommandSampler
from sim2wire.envs.robot.imperfections import UNDISTURBED_FRACTION, Imperfections
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.physics import Physics
from sim2wire.envs.robot.scene import Scene
from sim2wire.envs.robot.stuck_sensors import BatchStuckSensorCheck
from sim2wire.envs.robot.success_tracker import SuccessTracker
from sim2wire.envs.robot.task_file import TaskFile
from sim2wire.envs.task import Capture, Step
from sim2wire.spec.channels import wrap
from sim2wire.spec.limits import Limits, SpeedLimit
from sim2wire.spec.robot_file import RobotFile
from sim2wire.spec.sensor import SensorGroup


class RobotVecEnv:
    """The `VecEnv` of a robot folder.

    Episodes start at rest, as a robot run does. In training, the task's `scatter` sets the start
    instead. An episode terminates if `failed` is true, or if the robot breaks one of the guard's
    limits on a reading's range, a joint's speed, a stuck encoder or the tilt.
    """

    def __init__(
        self,
        robot: RobotFile,
        model: RobotModel,
        task: TaskFile,
        num_envs: int,
        engine: Engine,
        *,
        training: bool,
        privileged: bool,
        capture: Capture,
    ) -> None:
        self.num_envs = num_envs
        self.diverged = 0
        self._robot = robot
        self._task = task
        self._training = training
        self._engine = engine
        self.physics = physics = Physics(robot, model, num_envs, engine)
        self.setpoints = CommandSampler(robot, num_envs, engine)
        self.scene = Scene(robot, model)
        self._success_tracker = None if training else SuccessTracker(robot, task, num_envs)
        self._outcome = capture(self._compute_outcome)
        self._privileged_obs = privileged and capture(
            lambda x: task.privileged(physics.sim_state.state(x))
        )

        encoders, zeros = robot.joint_channels.values(), engine.zeros
        self._resolutions = engine.array([each.resolution for each in encoders])
        self._moduli = engine.array([each.modulus for each in encoders], int)
        limits = Limits.of(robot)
        rows = [(*limits.readings[name], *limits.speeds[name]) for name in robot.joint_channels]
        self._low, self._high, *speeds = map(engine.array, np.reshape(rows, (-1, 4)).T)
        self._speed_limit = SpeedLimit(*speeds)
        self._sensors = [(each, _joint_columns(robot, each.group)) for each in physics.sensors]
        self._other_ranges = _unclipped_ranges(robot, engine)
        self._stuck = BatchStuckSensorCheck(robot, num_envs, engine)

        self._imperfections = Imperfections(robot, physics, num_envs, engine)
        self._ticks = zeros(num_envs, int)
        self._episode_s = zeros(num_envs)
        self._counts = zeros((num_envs, len(encoders)), int)
        self._command = physics.at_rest()

    def reset(self) -> Tensor:
        return self._engine.as_tensor(self._restart(self._engine.array(range(self.num_envs), int)))

    def step(self, action: Tensor) -> Step:
        robot, physics, engine = self._robot, self.physics, self._engine
        imperfections = self._imperfections
        elapsed_s = robot.period_s + imperfections.jitter_s * engine.uniform(
            -1, 1, (self.num_envs,)
        )
        lost = engine.uniform(0, 1, (self.num_envs, 1)) < imperfections.loss_probability
        command, previous_command = engine.from_tensor(action), self._command
        self._command = engine.maths.where(lost, previous_command, command)
        diverged = physics.step(self._command, elapsed_s, robot.period_s)
        if physics.pushes:
            physics.pushes.advance(robot.period_s)
        self._ticks += 1
        self._episode_s += elapsed_s

        # Compute the reward before the setpoints change, since the action was chosen for these.
        sim_state = self._sim_state(command, previous_command)
        with engine.scope():
            reward, terms, failed = self._outcome(sim_state)
        self.setpoints.advance()

        counts_before, self._counts = self._counts, physics.counts() + imperfections.zero_errors
        angles, changes = self._angles(self._counts), self._counts - counts_before
        columns = angles, changes * self._resolutions, elapsed_s[:, None]
        readings = self._readings(*columns)
        next_inputs = self._observe(readings, slice(None), sim_state)
        terminated = self._exceeds_joint_limits(*columns)
        terminated |= self._stuck.update(changes, self._command, elapsed_s)
        if physics.can_fall:
            terminated |= physics.fallen()
        if self._other_ranges:
            others, low, high = self._other_ranges
            terminated |= ((next_inputs[:, others] < low) | (next_inputs[:, others] > high)).any(1)
        if failed:
            terminated |= engine.from_tensor(failed[0])
        truncated = self._ticks >= robot.episode_ticks
        if diverged is not None:
            truncated = truncated | diverged
            self.diverged = self.diverged + diverged.sum()

        results = self._evaluation_results(sim_state, terminated, terms)
        observation = next_observation = engine.as_tensor(next_inputs)
        if len(ended := engine.true_indices(terminated | truncated)):
            restarted = engine.concatenate([next_inputs])  # This makes a copy on either engine.
            restarted[ended] = self._restart(ended)
            observation = engine.as_tensor(restarted)
        flags = engine.as_tensor(terminated), engine.as_tensor(truncated)
        return Step(observation, next_observation, reward, *flags, *results)

    def render(self) -> NDArray[Any]:
        self.pose_scene()
        return self.scene.picture()

    def pose_scene(self) -> None:
        """Put `scene` in the pose of the first environment."""
        self.scene.pose(self.physics.batch.bind("qpos")[0], self.setpoints.values[0])

    def close(self) -> None:
        self.scene.close()

    def _sim_state(self, command: Array, previous_command: Array) -> Tensor:
        setpoints = self.setpoints.values
        return self.physics.sim_state.values(command, previous_command, setpoints, self._episode_s)

    def _compute_outcome(
        self, sim_state: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...], tuple[Tensor, ...]]:
        """Return the reward, its terms (except in training), and `failed` if it is defined."""
        task, state = self._task, self.physics.sim_state.state(sim_state)
        terms = task.terms(state)
        failed = (task.failed(state),) if task.defines("failed") else ()
        return functools.reduce(torch.add, terms), () if self._training else tuple(terms), failed

    def _exceeds_joint_limits(self, angles: Array, changes: Array, elapsed_s: Array) -> Array:
        """Return a mask of the environments in which a joint is out of range or too fast."""
        too_fast = self._speed_limit.is_exceeded(changes, elapsed_s)
        return ((angles < self._low) | (angles > self._high) | too_fast).any(1)

    def _evaluation_results(
        self, sim_state: Tensor, terminated: NDArray[np.bool_], terms: tuple[Tensor, ...]
    ) -> tuple[Tensor | None, ...]:
        """Return the `success`, `error` and `terms` of a `Step`, or nothing in training."""
        if not self._success_tracker:
            return ()
        self._success_tracker.watch(self.physics.sim_state.state(sim_state))
        success, error = self._success_tracker.success(), self._success_tracker.error()
        return (
            None if success is None else torch.from_numpy(success & ~terminated),
            None if error is None else torch.from_numpy(error),
            torch.stack(terms, dim=1) if self._task.reward_terms else None,
        )

    def _restart(self, ids: Array) -> Array:
        """Start new episodes in these environments, and return their first observations."""
        physics, engine, robot, count = self.physics, self._engine, self._robot, len(ids)
        physics.reset(ids)
        if self._training:
            with self._task.errors_located(), engine.scope():
                scatter = self._task.scatter(
                    lambda a, b: engine.as_tensor(engine.uniform(a, b, (count,)))
                )
                physics.place(ids, scatter)
        if physics.needs_refresh or self._privileged_obs:
            physics.refresh(ids)
        if self._success_tracker:
            self._success_tracker.reset(ids)
        self.setpoints.reset(ids)
        self._imperfections.reset(ids)
        if self._training:
            self._leave_some_undisturbed(ids)
        self._ticks[ids], self._episode_s[ids] = 0, robot.period_s
        self._command[ids] = physics.at_rest()[ids]
        self._stuck.reset(ids, self._command)
        self._counts[ids] = physics.counts()[ids] + self._imperfections.zero_errors[ids]
        angles = self._angles(self._counts[ids])
        no_changes = 0 * angles + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        readings = self._readings(angles, no_changes, self._episode_s[ids, None], held_ids=ids)
        return self._observe(readings, ids, self._sim_state(self._command, self._command))

    def _leave_some_undisturbed(self, ids: Array) -> None:
        """Turn off pushes, setpoint changes and dead zones in some training episodes.

        A real robot may have none of them. Evaluation keeps them, because they are part of the
        task.
        """
        physics = self.physics

        def some() -> Array:
            return ids[self._engine.uniform(0, 1, (len(ids),)) < UNDISTURBED_FRACTION]

        if physics.pushes:
            physics.pushes.cancel(some())
        if self._robot.setpoints:
            self.setpoints.hold(some())
        if physics.has_dead_zones:
            physics.remove_dead_zones(some())

    def _angles(self, counts: Array) -> Array:
        return wrap(counts, self._moduli) * self._resolutions

    def _readings(
        self, angles: Array, changes: Array, elapsed_s: Array, held_ids: Array | None = None
    ) -> list[Array]:
        """Every sensor's inputs and the elapsed time, in the order of `robot_inputs`.

        With `held_ids`, they are the first readings of those environments, which haven't moved yet.
        """
        readings: list[Array] = []
        for simulation, joints in self._sensors:
            if joints:
                readings += angles[:, joints], changes[:, joints]
            else:
                readings.append(
                    simulation.read() if held_ids is None else simulation.read_held(held_ids)
                )
        return [*readings, elapsed_s]

    def _observe(self, readings: list[Array], ids: Array, sim_state: Tensor) -> Array:
        """The columns that `robot_inputs` names, and then any that only a critic sees."""
        columns = [*readings, self.setpoints.values[ids], self._command[ids]]
        if self._privileged_obs:
            with self._engine.scope():
                columns.append(self._engine.from_tensor(self._privileged_obs(sim_state))[ids])
        return self._engine.concatenate(columns)


def _joint_columns(robot: RobotFile, group: SensorGroup) -> slice | None:
    """Return a group's columns among the joint channels, or None if it measures no joints."""
    if not group.measures_joints:
        return None
    start = list(robot.joint_channels).index(next(iter(group.channels)))
    return slice(start, start + len(group.channels))


def _unclipped_ranges(robot: RobotFile, engine: Engine) -> tuple[Array, Array, Array] | None:
    """Return the input columns, lows and highs of the channels that can go out of range.

    Joint channels are checked separately, and a channel that saturates never leaves its range.
    """
    ranges = {
        name: channel.range
        for name, channel in robot.sensor_channels.items()
        if name not in robot.joint_channels and not channel.saturates
    }
    if not ranges:
        return None
    columns = [robot_inputs(robot).index(name) for name in ranges]
    low, high = np.array(list(ranges.values())).T
    return engine.array(columns, int), engine.array(low), engine.array(high)
