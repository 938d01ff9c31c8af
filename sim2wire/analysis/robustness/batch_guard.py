"""Work out when the guard or the watchdog would stop each of many simulated robot runs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2wire.envs.physics.engine import Engine
from sim2wire.envs.robot.stuck_sensors import BatchStuckSensorCheck
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits, SpeedLimit
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import Robot, applied_input, change_input
from sim2wire.spec.sensor import gravity_columns

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


class BatchGuard:
    """A batched version of the runtime's guard. Every array has a row for each run.

    It reads the same table of limits as the real guard. It leaves out the checks that a simulation
    is not meant to fail: those of the commands, the policy's state, the device's clock, and a noisy
    sensor that freezes.
    """

    def __init__(
        self, robot: Robot, inputs: Sequence[str], state_names: Sequence[str], runs: int
    ) -> None:
        self._limits = limits = Limits.of(robot)
        column = {name: index for index, name in enumerate(inputs)}
        self._elapsed = column[ELAPSED]
        self._readings = [column[name] for name in limits.readings]
        self._low, self._high = np.array([*limits.readings.values()], np.float32).T
        self._changes = [column[change_input(name)] for name in limits.speeds]
        self._speed = SpeedLimit(*np.reshape([*limits.speeds.values()], (-1, 2)).T)
        self._min_upright = {
            state_names.index(gravity_columns(sensor)[2]): math.cos(tilt_rad)
            for sensor, tilt_rad in limits.tilts_rad.items()
        }

        self._ticks = 0
        self._missed_window = np.zeros((MISSED_WINDOW_TICKS, runs), int)
        self._missed_count = np.zeros(runs, int)
        self._ticks_without_command = np.zeros(runs, int)

        self._applied = [column[applied_input(name)] for name in limits.commands]
        self._stuck = BatchStuckSensorCheck(robot, runs, Engine(0))

    def stops(self, observation: Floats, next_state: Floats, missed: Mask, lost: Mask) -> Mask:
        """Advance by one tick, and return a mask of the runs that stop in it.

        `missed` marks the runs in which the host receives no reading. `lost` marks those in which
        the device receives no command.
        """
        by_the_reading = (
            self._is_out_of_bounds(observation)
            | self._has_fallen(next_state)
            | self._is_stuck(observation, ~missed)
        )
        by_the_link = self._link_fails(missed, lost)
        self._ticks += 1
        return (by_the_reading & ~missed) | by_the_link

    def _link_fails(self, missed: Mask, lost: Mask) -> Mask:
        """Mark the runs that missed too many recent ticks, or whose watchdog has expired."""
        oldest = self._missed_window[self._ticks % MISSED_WINDOW_TICKS]
        self._missed_count += missed - oldest
        oldest[:] = missed
        self._ticks_without_command = np.where(missed | lost, self._ticks_without_command + 1, 0)
        by_the_guard = ~missed & (self._missed_count > self._limits.missed_ticks)
        return by_the_guard | (
            self._ticks_without_command >= self._limits.consecutive_misses_to_stop
        )

    def _is_out_of_bounds(self, observation: Floats) -> Mask:
        readings = observation[:, self._readings]
        changes = observation[:, self._changes]
        outside = ((readings < self._low) | (readings > self._high)).any(1)
        too_fast = self._speed.is_exceeded(changes, observation[:, self._elapsed, None]).any(1)
        return np.asarray(outside | too_fast)

    def _has_fallen(self, state: Floats) -> Mask:
        fallen = np.zeros(len(state), bool)
        for column, minimum in self._min_upright.items():
            fallen |= -state[:, column] < minimum
        return fallen

    def _is_stuck(self, observation: Floats, received: Mask) -> Mask:
        applied = observation[:, self._applied]
        if self._ticks == 0:
            self._stuck.reset(np.arange(len(applied)), applied)
        changes = observation[:, self._changes] * received[:, None]
        elapsed_s = observation[:, self._elapsed] * received
        return np.asarray(self._stuck.update(changes, applied, elapsed_s))
