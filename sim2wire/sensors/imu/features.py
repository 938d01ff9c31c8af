"""The actor's features from an IMU: its readings, and an estimate of which way is down."""

import torch
from torch import Tensor

from sim2wire.controller.observation import Feature, clamp_finite, unit_vector
from sim2wire.controller.sensor_features import SensorFeatures
from sim2wire.sensors.imu.schema import Imu
from sim2wire.spec.channels import GRAVITY
from sim2wire.spec.sensor import gravity_columns


class ImuFeatures(SensorFeatures):
    """Gives the actor an IMU's readings, and the direction of gravity along the IMU's axes.

    That direction is its state, and a complementary filter estimates it. The gyro rotates the
    estimate, and the accelerometer corrects its drift. The state starts as zeros, so the first
    estimate comes only from the accelerometer.
    """

    second: Tensor
    third: Tensor

    def __init__(self, name: str, imu: Imu) -> None:
        super().__init__()
        self._accel_gain = 1 / (GRAVITY * imu.gravity_s)
        self.register_buffer("second", torch.tensor([1, 2, 0]))
        self.register_buffer("third", torch.tensor([2, 0, 1]))
        self.features = [
            *(Feature(channel, each.range) for channel, each in imu.channels(name).items()),
            *(Feature(column, (-1, 1)) for column in gravity_columns(name)),
        ]
        self.state = dict.fromkeys(gravity_columns(name), 2.0)
        self.input_size = 6

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        gyro, accel = readings.split([3, 3], dim=1)
        down = clamp_finite(state, -1, 1)
        gravity = unit_vector(
            down - elapsed_s * (self._cross(gyro, down) + self._accel_gain * accel)
        )
        return [readings, gravity], gravity

    def _cross(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the cross product of each pair of rows. ONNX has no operator for it."""
        forwards = a.index_select(1, self.second) * b.index_select(1, self.third)
        return forwards - a.index_select(1, self.third) * b.index_select(1, self.second)
