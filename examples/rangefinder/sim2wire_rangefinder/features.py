"""What the actor sees of a rangefinder: the distance, and how fast it is changing."""

import torch
from torch import Tensor

from sim2wire.controller.observation import Feature, clamp_finite
from sim2wire.controller.sensor_features import SensorFeatures
from sim2wire_rangefinder.sensor import Rangefinder

MAX_SPEED_M_S = 5.0


class RangefinderFeatures(SensorFeatures):
    def __init__(self, name: str, sensor: Rangefinder) -> None:
        super().__init__()
        self._max_distance_m = sensor.range[1]
        self._smoothing_s = sensor.smoothing_s
        self.input_size = 1
        self.features = [
            Feature(name, sensor.range),
            Feature(f"{name}.speed", (-MAX_SPEED_M_S, MAX_SPEED_M_S)),
        ]
        self.state = {f"{name}.previous": self._max_distance_m, f"{name}.speed": 2 * MAX_SPEED_M_S}

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        # The pipeline has bounded the readings, but the state may be anything.
        previous = clamp_finite(state[:, :1], 0, self._max_distance_m)
        old_speed = clamp_finite(state[:, 1:], -MAX_SPEED_M_S, MAX_SPEED_M_S)
        # An episode's first state is all zeros, and then there is no previous distance.
        change = torch.where(previous > 0, readings - previous, 0.0)
        speed = (change + self._smoothing_s * old_speed) / (elapsed_s + self._smoothing_s)
        speed = speed.clamp(-MAX_SPEED_M_S, MAX_SPEED_M_S)
        return [readings, speed], torch.cat([readings, speed], dim=1)
