"""The guard's check for a robot that has fallen over."""

import math
from collections.abc import Sequence

from sim2wire.spec.errors import Fault
from sim2wire.spec.limits import Limits
from sim2wire.spec.sensor import gravity_columns


class TiltCheck:
    """Stops a run if the robot leans too far, going by the policy's own estimate of gravity."""

    def __init__(self, limits: Limits, state_names: Sequence[str]) -> None:
        self._limits = [
            (sensor, state_names.index(gravity_columns(sensor)[2]), tilt_rad)
            for sensor, tilt_rad in limits.tilts_rad.items()
        ]

    def check(self, state: Sequence[float]) -> None:
        for sensor, gravity_z, tilt_rad in self._limits:
            if -state[gravity_z] < math.cos(tilt_rad):
                problem = (
                    f"The robot has fallen: the sensor {sensor} tilted by more than its max_tilt "
                    f"of {tilt_rad:g} rad."
                )
                raise Fault("fallen", problem, "Stand the robot up again.", channel=sensor)
