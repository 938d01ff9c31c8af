"""The encoder counters of a simulated device, from one reset to the next."""

from sim2wire.hardware.device import DeviceDescription
from sim2wire.hardware.mock.plant import Pins
from sim2wire.spec.channels import COUNTER_MODULUS, wrap


class Counters:
    """Counts each incremental encoder from where its joint is now, starting at `first_count`."""

    def __init__(self, description: DeviceDescription, pins: Pins, first_count: int = 0) -> None:
        self._channels, self._pins = description.sensors, pins
        self._origins = [
            0 if channel.absolute else value - first_count
            for channel, value in zip(self._channels, pins.sense(), strict=True)
        ]

    def sense(self) -> list[float]:
        """A value for each sensor channel, as the device would send it."""
        channels = zip(self._channels, self._pins.sense(), self._origins, strict=True)
        return [
            wrap(int(value - origin), COUNTER_MODULUS) if channel.kind == "encoder" else value
            for channel, value, origin in channels
        ]
