"""An IMU's table in robot.toml."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from sim2wire.sensors.imu.rest_check import ImuRestCheck
from sim2wire.spec.channels import (
    ACCELERATION,
    ANGULAR_VELOCITY,
    SensorChannel,
)
from sim2wire.spec.sensor import RestCheck, RestWindow, Sensor
from sim2wire.spec.validation import Positive

if TYPE_CHECKING:
    from sim2wire.controller.sensor_features import SensorFeatures
    from sim2wire.envs.robot.sensor_simulation import SensorSimulation


class Imu(Sensor):
    """A gyro and an accelerometer, which read along the axes of a site in the model."""

    deployment_keys = ("still_within", "frozen_s", "max_tilt")
    controller_keys = ("gravity_s",)
    estimates_gravity = True

    kind: Literal["imu"]
    site: str
    gyro_range: Positive = 35.0
    """The gyro's full scale in rad/s, rounded up."""
    accel_range: Positive = 157.0
    """The accelerometer's full scale in m/s², rounded up."""
    gravity_s: Annotated[float, Field(ge=0.01, le=60)] = 1.0
    """The time constant with which the accelerometer corrects the gyro's estimate of gravity."""
    max_tilt: Annotated[float, Field(gt=0, le=math.pi)] | None = None
    """The largest angle from straight up to the site's z axis, in rad. A larger one is a fall."""
    still_within: Positive = 0.2
    """In rad/s. The IMU counts as still while its gyro's readings vary by no more than this."""
    frozen_s: Positive = 0.25
    """The robot stops if all six readings stay the same for this long. A working chip has noise."""

    @property
    def tilt_limit_rad(self) -> float | None:
        return self.max_tilt

    @property
    def frozen_limit_s(self) -> float:
        return self.frozen_s

    def channels(self, name: str) -> dict[str, SensorChannel]:
        """The gyro's three axes, and then the accelerometer's."""
        parts = [
            ("gyro", ANGULAR_VELOCITY, "rad/s", self.gyro_range),
            ("accel", ACCELERATION, "m/s^2", self.accel_range),
        ]
        return {
            f"{name}.{part}_{letter}": SensorChannel(
                quantity=quantity,
                unit=unit,
                range=(-full_scale, full_scale),
                site=self.site,
                vector=f"{name}.{part}",
                axis=axis,
                saturates=True,
                always_noisy=True,
                zeroed_at_rest=quantity == ANGULAR_VELOCITY,
            )
            for part, quantity, unit, full_scale in parts
            for axis, letter in enumerate("xyz")
        }

    def rest_check(self, name: str, window: RestWindow) -> RestCheck:
        return ImuRestCheck(name, self, window)

    @classmethod
    def features(cls, sensors: Mapping[str, Any]) -> "list[SensorFeatures]":
        from sim2wire.sensors.imu.features import ImuFeatures

        return [ImuFeatures(name, imu) for name, imu in sensors.items()]

    @classmethod
    def simulation(cls) -> "type[SensorSimulation[Any]]":
        from sim2wire.sensors.imu.simulation import ImuSimulation

        return ImuSimulation
