"""The levels at which each factor is tried. None is past what the runtime would accept."""

from typing import NamedTuple

import numpy as np

from sim2wire.analysis.robustness.perturbations import sensor_groups
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.policy_file.tolerances import longest_round_trip_s, most_jitter_s
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import Randomise

_MOST_MISSED = 0.6
_LAG_PERIODS, _LEAST_LAG_S = 4, 0.06
_TIMES_PAST_TRAINING = {"mass": 2, "friction": 8, "motor_gain": 3}
_MOST_NOISE_AND_BIAS = {
    "encoder": (0.05, 0.25),
    "linear_encoder": (0.005, 0.025),
    "gyro": (2, 0.4),
    "accel": (10, 4),
}


class Ladder(NamedTuple):
    """The levels of one factor, in one direction."""

    factor: str
    start: float
    """The end of training's range, or 0 for what is added to training's."""
    levels: tuple[float, ...]
    """Going out from `start`. There are none if the runtime allows no more."""

    @property
    def end(self) -> float:
        return self.levels[-1] if self.levels else self.start


def ladders(robot: Robot, trained: Randomise, count: int) -> list[Ladder]:
    """Each has `count` levels. A factor that goes both ways has its downward ladder first."""
    steps = np.linspace(0, 1, count + 1)[1:]

    def upwards(factor: str, start: float, end: float) -> Ladder:
        if start >= end:
            return Ladder(factor, end, ())
        return Ladder(factor, start, tuple((end - (end - start) * (1 - steps**2)).tolist()))

    missed = (Limits.of(robot).missed_ticks + 1) / MISSED_WINDOW_TICKS
    found = [
        upwards("delay_s", trained.delay_s[1], longest_round_trip_s(robot)),
        upwards("lag_s", 0, max(_LAG_PERIODS * robot.period_s, _LEAST_LAG_S)),
        upwards("jitter_s", trained.jitter_s[1], most_jitter_s(robot)),
        upwards("missed", 0, min(missed, _MOST_MISSED)),
    ]
    for factor, times in _TIMES_PAST_TRAINING.items():
        low, high = getattr(trained, factor)
        found.append(Ladder(factor, low, tuple((low / times**steps).tolist())))
        found.append(Ladder(factor, high, tuple((high * times**steps).tolist())))
    for group in sensor_groups(robot):
        noise, bias = _MOST_NOISE_AND_BIAS[group]
        found += [upwards(f"{group}_noise", 0, noise), upwards(f"{group}_bias", 0, bias)]
    return found
