"""The sensor kind `rangefinder`. The robot's computer imports this, so it has no torch."""

from collections.abc import Mapping
from typing import Literal

from sim2wire.spec.channels import Range, SensorChannel
from sim2wire.spec.sensor import Sensor
from sim2wire.spec.validation import NonNegative


class Rangefinder(Sensor):
    """Measures the distance to the nearest surface along the z axis of a site."""

    controller_keys = ("noise", "smoothing_s")

    kind: Literal["rangefinder"]
    site: str
    range: Range
    """In m. A reading outside it stops a run."""
    noise: NonNegative = 0.001
    """In m: the standard deviation of a reading, in simulation."""
    smoothing_s: NonNegative = 0.04
    """The time constant of the low-pass filter on the estimated speed."""

    def channels(self, name: str) -> dict[str, SensorChannel]:
        channel = SensorChannel(quantity="distance", unit="m", range=self.range, site=self.site)
        return {name: channel}

    @classmethod
    def features(cls, sensors: Mapping[str, "Rangefinder"]) -> list:
        from sim2wire_rangefinder.features import RangefinderFeatures

        return [RangefinderFeatures(name, sensor) for name, sensor in sensors.items()]

    @classmethod
    def simulation(cls) -> type:
        from sim2wire_rangefinder.simulation import RangefinderSimulation

        return RangefinderSimulation
