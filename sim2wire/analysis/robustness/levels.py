"""Choose the levels at which each stress factor is tested."""

from typing import NamedTuple

import numpy as np

from sim2wire.analysis.robustness.perturbations import sensor_groups
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.policy_file.tolerances import max_jitter_s, max_round_trip_s
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import Randomise

_MAX_MISSED_FRACTION = 0.6
# Lag is tested up to this many periods, or up to `_MIN_LAG_RANGE_S` if that is longer.
_LAG_PERIODS = 4
_MIN_LAG_RANGE_S = 0.06
# Each of these is tested up to this many times above training's range, and as far below it.
_MULTIPLE_BEYOND_TRAINING = {"mass": 2, "friction": 8, "motor_gain": 3}
# The largest noise (a standard deviation) and bias for each group of sensors, in the group's unit.
_MAX_NOISE_AND_BIAS = {
    "encoder": (0.05, 0.25),
    "linear_encoder": (0.005, 0.025),
    "gyro": (2, 0.4),
    "accel": (10, 4),
}


class LevelSeries(NamedTuple):
    """The levels at which one factor is tested, in one direction."""

    factor: str
    start: float
    """The edge of training's range, or 0 for a factor that is added on top of training's.

    It is capped at the most that the runtime allows.
    """
    levels: tuple[float, ...]
    """The levels, moving away from `start`. Empty if the runtime allows nothing beyond it."""

    @property
    def end(self) -> float:
        return self.levels[-1] if self.levels else self.start


def level_series(robot: Robot, trained: Randomise, count: int) -> list[LevelSeries]:
    """Return a series of `count` levels for each factor and direction.

    For a factor that can be too low as well as too high, the downward series comes first.
    """
    steps = np.linspace(0, 1, count + 1)[1:]

    def upwards(factor: str, start: float, end: float) -> LevelSeries:
        if start >= end:
            return LevelSeries(factor, end, ())
        # The spacing is quadratic, so the levels are closest together near `start`.
        return LevelSeries(factor, start, tuple((end - (end - start) * (1 - steps**2)).tolist()))

    missed = (Limits.of(robot).missed_ticks + 1) / MISSED_WINDOW_TICKS
    found = [
        upwards("delay_s", trained.delay_s[1], max_round_trip_s(robot)),
        upwards("lag_s", 0, max(_LAG_PERIODS * robot.period_s, _MIN_LAG_RANGE_S)),
        upwards("jitter_s", trained.jitter_s[1], max_jitter_s(robot)),
        upwards("missed", 0, min(missed, _MAX_MISSED_FRACTION)),
    ]
    for factor, times in _MULTIPLE_BEYOND_TRAINING.items():
        low, high = getattr(trained, factor)
        found.append(LevelSeries(factor, low, tuple((low / times**steps).tolist())))
        found.append(LevelSeries(factor, high, tuple((high * times**steps).tolist())))
    for group in sensor_groups(robot):
        noise, bias = _MAX_NOISE_AND_BIAS[group]
        found += [upwards(f"{group}_noise", 0, noise), upwards(f"{group}_bias", 0, bias)]
    return found
