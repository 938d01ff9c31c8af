"""Play a policy in many environments at once, each with one stress factor at one level."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.analysis.evaluate import PolicyPlayer
from sim2wire.analysis.robustness.batch_guard import BatchGuard, Mask
from sim2wire.envs.robot.task import RobotTask
from sim2wire.spec.channels import ACCELERATION, ANGULAR_VELOCITY, POSITION
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import Robot, applied_input, change_input
from sim2wire.train.core.evaluation import play

Floats = NDArray[np.float64]
# Maps a channel's quantity and unit to the prefix of its noise and bias factors.
_SENSOR_GROUPS = {
    (POSITION, "rad"): "encoder",
    (POSITION, "m"): "linear_encoder",
    (ANGULAR_VELOCITY, "rad/s"): "gyro",
    (ACCELERATION, "m/s^2"): "accel",
}


class Case(NamedTuple):
    """One factor at one level. A `factor` of None means no stress."""

    factor: str | None
    level: float


class Outcome(NamedTuple):
    """The results of `play_cases`. Each array has a row for each case."""

    completed: Mask
    """Whether the episode reached its end, with no failure and no stop by the runtime."""
    success: Mask
    """Whether the episode completed and, if the task defines `success`, met it."""
    score: Floats
    chatter: Floats
    """Each command's RMS change per tick, as a fraction of its range."""


def sensor_groups(robot: Robot) -> dict[str, list[str]]:
    """Group the channels that share a level of noise and bias. Each group has one unit."""
    groups: dict[str, list[str]] = {group: [] for group in _SENSOR_GROUPS.values()}
    for name, channel in robot.sensor_channels.items():
        if group := _SENSOR_GROUPS.get((channel.quantity, channel.unit)):
            groups[group].append(name)
    return {group: channels for group, channels in groups.items() if channels}


def _levels(cases: Sequence[Case], factor: str, otherwise: float = 0) -> Floats:
    """Return each case's level of `factor`, or `otherwise` if the case tests another factor."""
    return np.array([each.level if each.factor == factor else otherwise for each in cases], float)


class _StressedPlayer:
    """Wraps a policy in a lossy link, extra sensor noise and bias, and a guard."""

    def __init__(
        self, player: PolicyPlayer, task: RobotTask, cases: Sequence[Case], rng: np.random.Generator
    ) -> None:
        robot = task.robot
        self._player = player
        self._rng = rng
        column = {name: index for index, name in enumerate(task.inputs)}
        # A robot run uses the guard's settings in the policy file, even if robot.toml has changed.
        self._guard = BatchGuard(player.robot, task.inputs, player.state_names, len(cases))
        self.stops = np.zeros(len(cases), bool)
        """The environments that the runtime would have stopped in the last tick."""
        self.applied = [column[applied_input(name)] for name in robot.actuators]
        self._loss = _levels(cases, "missed")

        shape = len(cases), len(column)
        self._noise = np.zeros(shape)
        self._bias = np.zeros(shape)
        for group, channels in sensor_groups(robot).items():
            columns = [column[name] for name in channels]
            self._noise[:, columns] = _levels(cases, f"{group}_noise")[:, None]
            self._bias[:, columns] = _levels(cases, f"{group}_bias")[:, None]
        self._bias *= rng.choice([-1, 1], shape)
        # An integrated actuator's goal is measured from the same zero as its reading, so the two
        # have the same bias.
        for name in robot.integrated_actuators:
            if robot.actuators[name].kind == "position":
                self._bias[:, column[applied_input(name)]] = self._bias[:, column[name]]
        self._is_noisy = self._noise != 0
        self._last_noise = np.zeros(shape)

        self._angles = [column[name] for name in robot.joint_channels]
        self._changes = [column[change_input(name)] for name in robot.joint_channels]
        self._wrapped = [
            column[name] for name, each in robot.joint_channels.items() if each.continuous
        ]
        saturating = {x: y.range for x, y in robot.sensor_channels.items() if y.saturates}
        self._saturating = [column[name] for name in saturating]
        self._full_scale = np.reshape(list(saturating.values()), (-1, 2)).T
        # These inputs accumulate over missed ticks, until the host next receives a reading.
        self._since_last_reading = [*self._changes, column[ELAPSED]]
        self._unseen = np.zeros((len(cases), len(self._since_last_reading)))

    def initial_state(self, num_envs: int) -> Tensor:
        return self._player.initial_state(num_envs)

    def __call__(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        seen = self._as_measured(observation.numpy())
        action, next_state = self._player(torch.from_numpy(seen), state)
        # Assume the worst: the link loses commands as often as it loses readings.
        missed, lost = self._rng.random((2, len(seen))) < self._loss
        self.stops = self._guard.stops(seen, next_state.numpy(), missed, lost)
        self._unseen = seen[:, self._since_last_reading] * missed[:, None]
        # If no new command arrives, the device keeps applying the previous one.
        command = np.where(
            (missed | lost)[:, None],
            observation.numpy()[:, self.applied],
            action.numpy() - self._bias[:, self.applied],
        )
        next_state = state.where(torch.from_numpy(missed[:, None]), next_state)
        return torch.from_numpy(command.astype(np.float32)), next_state

    def _as_measured(self, true_values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the observation as the host would receive it, with noise and bias."""
        noise = np.zeros_like(self._noise)
        noise[self._is_noisy] = self._rng.normal(0, self._noise[self._is_noisy])
        noise[:, self._changes] = (noise - self._last_noise)[:, self._angles]
        self._last_noise = noise
        seen = true_values + noise + self._bias
        seen[:, self._since_last_reading] += self._unseen
        seen[:, self._wrapped] = (seen[:, self._wrapped] + math.pi) % math.tau - math.pi
        seen[:, self._saturating] = seen[:, self._saturating].clip(*self._full_scale)
        return seen.astype(np.float32)


def _fixed_physics(
    task: RobotTask, cases: Sequence[Case], rng: np.random.Generator
) -> dict[str, Floats]:
    """Return each physical parameter's value in each case. NaN means: draw it as in training."""
    fixed = {
        factor: _levels(cases, factor, np.nan)
        for factor in ("jitter_s", "mass", "friction", "motor_gain")
    }
    min_s, max_s = task.file.simulation.randomise.delay_s
    delay_s = rng.uniform(min_s, max_s, len(cases))
    # Every training episode has at least `min_s` of delay, and that may be meant as the link's
    # round trip. So a round trip adds to the delay only as far as it exceeds `min_s`.
    delay_s += np.maximum(_levels(cases, "delay_s") - min_s, 0)
    # If each of a round trip's two frames is delayed by 0 to J, its mean grows by J.
    return fixed | {"delay_s": delay_s + _levels(cases, "lag_s") + _levels(cases, "jitter_s")}


def play_cases(player: PolicyPlayer, task: RobotTask, cases: Sequence[Case], seed: int) -> Outcome:
    """Play one episode for each case. The link loses frames only in the cases that test that."""
    rng = np.random.default_rng(seed)
    fixed = _fixed_physics(task, cases, rng)
    varied = task.varied({"lost_commands": 0.0}, max_extra_delay_s=float(fixed["delay_s"].max()))
    stressed = _StressedPlayer(player, task, cases, rng)
    completed, success = np.ones((2, len(cases)), bool)
    score, ticks = np.zeros((2, len(cases)))
    squares = np.zeros((len(cases), len(task.robot.actuators)))
    with closing(varied.make_env(len(cases), seed)) as env:
        env.physics.fixed_values = fixed
        for observation, _, step, still_playing in play(stressed, env):
            playing = still_playing.numpy()
            moved = step.next_observation - observation
            completed &= ~(playing & (stressed.stops | step.terminated.numpy()))
            score += step.reward.numpy() * playing
            ticks += playing
            squares += moved.numpy()[:, stressed.applied] ** 2 * playing[:, None]
            if step.success is not None:
                success = np.where(playing, step.success.numpy(), success)
    spans = np.ptp([each.range for each in task.robot.actuators.values()], axis=1)
    chatter = np.sqrt(squares / ticks[:, None]) / spans
    return Outcome(completed, success & completed, score, chatter)
