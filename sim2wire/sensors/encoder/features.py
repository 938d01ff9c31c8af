"""The actor's features from encoders: joint positions, and speeds estimated from them."""

from collections.abc import Mapping

import torch
from torch import Tensor

from sim2wire.controller.observation import Feature, clamp_finite
from sim2wire.controller.sensor_features import SensorFeatures
from sim2wire.sensors.encoder.schema import Encoder


class EncoderFeatures(SensorFeatures):
    """Gives the actor each joint's position and estimated speed. The speeds are its state.

    A continuous joint's angle is given as a sine and a cosine, which don't jump when it wraps.
    """

    max_speed: Tensor
    min_speed: Tensor
    smoothing_s: Tensor
    limited: Tensor
    continuous: Tensor

    def __init__(self, encoders: Mapping[str, Encoder]) -> None:
        super().__init__()
        shown = {name: each for name, each in encoders.items() if not each.speed_only}
        limited = [name for name, each in shown.items() if not each.continuous]
        continuous = [name for name, each in shown.items() if each.continuous]
        self.register_buffer("max_speed", torch.tensor([x.max_speed for x in encoders.values()]))
        self.register_buffer("min_speed", -self.max_speed)
        self.register_buffer(
            "smoothing_s", torch.tensor([x.smoothing_s for x in encoders.values()])
        )
        for buffer, names in {"limited": limited, "continuous": continuous}.items():
            self.register_buffer(buffer, torch.tensor([*map(list(encoders).index, names)]).long())
        self.features = [
            *(Feature(name, encoders[name].range) for name in limited),
            *(Feature(f"{name}.{x}", (-1, 1)) for x in ("sin", "cos") for name in continuous),
            *(
                Feature(f"{name}.speed", (-x.max_speed, x.max_speed))
                for name, x in encoders.items()
            ),
        ]
        self.state = {f"{name}.speed": 2 * each.max_speed for name, each in encoders.items()}
        self.input_size = 2 * len(encoders)

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        angle, change = readings.split([len(self.state)] * 2, dim=1)
        # A first-order low-pass of change / elapsed. Using the measured time keeps a missed tick
        # from doubling the speed.
        previous = clamp_finite(state, self.min_speed, self.max_speed)
        speed = (change + self.smoothing_s * previous) / (elapsed_s + self.smoothing_s)
        speed = speed.clamp(self.min_speed, self.max_speed)
        angles = [angle.index_select(1, self.limited)] if len(self.limited) else []
        if len(self.continuous):
            turning = angle.index_select(1, self.continuous)
            angles += [turning.sin(), turning.cos()]
        return [*angles, speed], speed
