"""The sensor kind that describes a Gymnasium task's observations."""

from typing import Literal

from sim2wire.spec.channels import UNSPECIFIED, Range, SensorChannel
from sim2wire.spec.sensor import Sensor


class Value(Sensor):
    """A number that needs no zeroing. It has no simulation, so robot.toml can't use it."""

    kind: Literal["value"] = "value"
    unit: str = ""
    range: Range

    def channels(self, name: str) -> dict[str, SensorChannel]:
        return {name: SensorChannel(quantity=UNSPECIFIED, unit=self.unit, range=self.range)}
