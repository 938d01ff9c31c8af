"""Wait for an IMU to be still and upright, and find its gyro's bias."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sim2wire.spec.channels import GRAVITY
from sim2wire.spec.errors import Fault
from sim2wire.spec.sensor import RestWindow, movement_problem

if TYPE_CHECKING:
    from sim2wire.sensors.imu.schema import Imu


class ImuRestCheck:
    """Checks that an IMU is still, that it reads about 1 g and, if required, that it is upright."""

    def __init__(self, name: str, imu: "Imu", window: RestWindow) -> None:
        self._name = name
        self._imu = imu
        self._window = window
        self._readings = {each: deque[float](maxlen=window.length) for each in imu.channels(name)}

    def add(self, values: Sequence[float]) -> None:
        for (name, readings), value in zip(self._readings.items(), values, strict=True):
            if not math.isfinite(value):
                raise Fault(
                    "sensor", f"The reading {name} is {value}.", "Check the firmware.", channel=name
                )
            readings.append(value)

    def problem(self) -> str | None:
        for name, readings in list(self._readings.items())[:3]:
            span = max(readings) - min(readings)
            if movement := movement_problem(name, span, self._imu.still_within, "rad/s"):
                return movement
        accel = list(self._readings.values())[3:]
        magnitude = statistics.fmean(map(math.hypot, *accel))
        if not 0.8 < magnitude / GRAVITY < 1.2:
            raise Fault(
                "sensor",
                f"At rest the accelerometer of {self._name} reads {magnitude:.3g}, but gravity is "
                f"{GRAVITY} m/s^2.",
                "Check its scale in the firmware.",
                channel=self._name,
            )
        min_accel_z = magnitude * math.cos(self._window.max_tilt_rad)
        if self._imu.max_tilt and statistics.fmean(accel[2]) < min_accel_z:
            return f"{self._name} is not upright"
        return None

    def zeros(self) -> dict[str, float]:
        """Return the gyro's bias: its mean reading, minus the rotation that the accelerometer saw.

        A robot that a person holds rotates slowly, and that rotation is not part of the bias.
        """
        readings = np.array(list(self._readings.values())).T
        gyro, up = readings[:, :3].mean(0), readings[:, 3:].mean(0)
        times_s = np.arange(len(readings)) * self._window.period_s
        drift = np.polyfit(times_s, readings[:, 3:], 1)[0]
        bias = gyro - np.cross(drift, up) / (up @ up)
        return dict(zip(self._readings, bias.tolist(), strict=False))
