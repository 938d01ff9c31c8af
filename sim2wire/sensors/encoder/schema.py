"""An encoder's table in robot.toml."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, model_validator

from sim2wire.sensors.encoder.rest_check import EncoderRestCheck
from sim2wire.spec.channels import (
    JointChannel,
    Range,
    SensorChannel,
)
from sim2wire.spec.sensor import RestCheck, RestWindow, Sensor
from sim2wire.spec.validation import NonNegative, Positive

if TYPE_CHECKING:
    from sim2wire.controller.sensor_features import SensorFeatures
    from sim2wire.envs.robot.sensor_simulation import SensorSimulation


class Encoder(Sensor):
    """An incremental encoder. It counts from its position at reset, so it is zeroed at rest."""

    deployment_keys = ("still_within", "frozen_s")
    controller_keys = ("speed_only", "max_speed", "smoothing_s")

    kind: Literal["encoder"]
    joint: str
    unit: Literal["rad", "m"]
    counts_per_turn: Annotated[int, Field(ge=4, le=2**24)]
    metres_per_turn: Positive | None = None
    """For a slide joint: how far the joint moves in one turn of the encoder."""
    range: Range
    """Measured from the rest pose. Leaving it ends a training episode, and stops a real robot."""
    continuous: bool = False
    """The joint turns freely, so its angle wraps into ±π."""
    speed_only: bool = False
    """The actor receives the joint's speed but not its angle, as for a wheel."""
    max_speed: Positive = 100.0
    """In `unit` per second. A faster movement counts as a corrupted reading, and stops the robot.
    """
    smoothing_s: NonNegative = 0.0
    """The time constant of the low-pass filter on the estimated speed."""
    still_within: Positive = 0.02
    """In `unit`. The joint counts as still while its readings vary by no more than this."""
    frozen_s: Positive | None = None
    """The robot stops if the count doesn't change while an actuator is driven for this long."""

    @model_validator(mode="after")
    def _check_settings(self) -> "Encoder":
        if (self.unit == "m") != bool(self.metres_per_turn):
            raise ValueError(
                'unit = "m" and metres_per_turn go together. Set both for a slide joint, and '
                "neither for a hinge."
            )
        return self

    def channels(self, name: str) -> dict[str, SensorChannel]:
        channel = JointChannel(
            unit=self.unit,
            range=self.range,
            resolution=(self.metres_per_turn or math.tau) / self.counts_per_turn,
            joint=self.joint,
            counts_per_turn=self.counts_per_turn,
            continuous=self.continuous,
            speed_only=self.speed_only,
            max_speed=self.max_speed,
            still_within=self.still_within,
            frozen_s=self.frozen_s,
        )
        return {name: channel}

    def rest_check(self, name: str, window: RestWindow) -> RestCheck:
        (channel,) = self.channels(name).values()
        return EncoderRestCheck(name, channel, self.still_within, window)

    @classmethod
    def features(cls, sensors: Mapping[str, Any]) -> "list[SensorFeatures]":
        from sim2wire.sensors.encoder.features import EncoderFeatures

        return [EncoderFeatures(sensors)]

    @classmethod
    def simulation(cls) -> "type[SensorSimulation[Any]]":
        from sim2wire.sensors.encoder.simulation import EncoderSimulation

        return EncoderSimulation
