"""The guard's checks on IMUs: a chip that has hung, and a robot that has fallen."""

import math
from collections.abc import Sequence

from sim2wire.spec.errors import Fault
from sim2wire.spec.limits import Limits


class ImuGuard:
    def __init__(self, limits: Limits, column: dict[str, int]) -> None:
        self._stuck = [
            (name, [column[each] for each in channels], seconds)
            for name, channels, seconds in limits.stuck_imus
        ]
        self._last: list[list[float]] = [[] for _ in self._stuck]
        self._same_s = [0.0] * len(self._stuck)
        # A policy's state starts with each IMU's direction of gravity, as x, y and z.
        self._tilts = [
            (name, 3 * index + 2, tilt_rad)
            for index, (name, tilt_rad) in enumerate(limits.tilts_rad.items())
            if tilt_rad
        ]

    def check(self, signals: Sequence[float], state: Sequence[float], elapsed_s: float) -> None:
        for index, (name, columns, limit_s) in enumerate(self._stuck):
            readings = [signals[column] for column in columns]
            if readings == self._last[index]:
                self._same_s[index] += elapsed_s
            else:
                self._last[index], self._same_s[index] = readings, 0.0
            if self._same_s[index] >= limit_s:
                problem = f"The IMU {name} gave the same six readings for {limit_s:g} s."
                raise Fault("frozen", problem, "Check its wiring.", channel=name)
        for name, gravity_z, tilt_rad in self._tilts:
            if -state[gravity_z] < math.cos(tilt_rad):
                problem = f"The IMU {name} leant by more than its max_tilt of {tilt_rad:g} rad."
                raise Fault("fallen", problem, "Stand the robot up again.", channel=name)
