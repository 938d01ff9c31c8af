"""Setpoints in simulation: every few seconds, new ones from anywhere in their ranges."""

import math
from collections.abc import Iterator

import numpy as np

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.spec.robot_file import RobotFile


class CommandSampler:
    """Draws each environment's setpoints, as `[simulation.setpoints]` describes."""

    def __init__(self, robot: RobotFile, num_envs: int, engine: Engine) -> None:
        self._settings = robot.simulation.setpoints
        self._period_s = robot.period_s
        self._engine = engine
        self._count = len(robot.setpoints)
        ranges = [*robot.setpoint_ranges.values()]
        self._low, self._high = engine.array(np.reshape(ranges, (-1, 2)).T)
        sizes = [len(each.columns(name)) for name, each in robot.setpoints.items()]
        self._owner = engine.array(np.repeat(np.arange(len(sizes)), sizes), int)
        self._is_speed = engine.array([x.kind == "speed" for x in robot.setpoints.values()], bool)
        self.values, self._step = (engine.zeros((num_envs, len(ranges))) for _ in range(2))
        self._ticks_left = engine.zeros(num_envs)

    def reset(self, ids: Array) -> None:
        if self._count:
            self._choose(ids, glide=0)

    def hold(self, ids: Array) -> None:
        """Keep the setpoints of these environments constant until their next reset."""
        self._step[ids] = 0
        self._ticks_left[ids] = math.inf

    def advance(self) -> None:
        """Advance the setpoints by one tick."""
        if self._count:
            self.values += self._step
            self._ticks_left -= 1
            if len(due := self._engine.true_indices(self._ticks_left <= 0)):
                self._choose(due, self._settings.glide)

    def _choose(self, ids: Array, glide: float) -> None:
        uniform, maths, count = self._engine.uniform, self._engine.maths, len(ids)
        # The 1e-3 stops a rounding error from adding a tick to an exact multiple of the period.
        ticks = maths.ceil(
            uniform(*self._settings.every_s, (count, 1)) / self._period_s - 1e-3
        ).clip(1)
        goal = uniform(self._low, self._high, (count, len(self._low)))
        chance = uniform(0, 1, (count, self._count))
        goal[(self._is_speed & (chance < self._settings.stop))[:, self._owner]] = 0
        glides = (~self._is_speed & (chance < glide))[:, self._owner]
        self.values[ids] = maths.where(glides, self.values[ids], goal)
        self._step[ids] = (goal - self.values[ids]) / ticks
        self._ticks_left[ids] = ticks[:, 0]


def sample_setpoints(robot: RobotFile, seed: int) -> Iterator[dict[str, list[float]]]:
    """Yield the setpoints of each tick, by name, without end."""
    sampler = CommandSampler(robot, 1, Engine([seed, 1]))
    sampler.reset(np.arange(1))
    while True:
        values = iter(sampler.values[0].tolist())
        yield {
            # Rounding errors can take a gradual change just outside the range.
            name: [min(max(next(values), low), high) for low, high in each.columns(name).values()]
            for name, each in robot.setpoints.items()
        }
        sampler.advance()
