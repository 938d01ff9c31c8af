"""A base class for a device that has sensors but no actuators."""

import dataclasses
import time
from abc import abstractmethod
from collections.abc import Sequence

from sim2wire.hardware.device import (
    CLOCK_MODULUS,
    MICROSECONDS,
    NUMBER_MODULUS,
    Device,
    DeviceDescription,
    Reading,
    Status,
    describe_robot,
)
from sim2wire.spec.robot import Robot


class SensorDevice(Device):
    """A device that only has sensors. A subclass only has to implement `measure`.

    This class numbers and timestamps the readings. It also tracks the status that they must report,
    although arming changes nothing in such a device.
    """

    def __init__(self, robot: Robot, identity: str, *, simulated: bool) -> None:
        """`identity` distinguishes this physical device from others, as a serial number does."""
        self._description = dataclasses.replace(
            describe_robot(robot),
            identity=f"mock:{identity}" if simulated else identity,
            simulated=simulated,
        )
        self._status = Status.BOOTED
        self._reading_number = 0

    @abstractmethod
    def measure(self, timeout_s: float) -> Sequence[float] | None:
        """Return a value for each sensor channel, in its unit, or None if any is not in time."""

    def describe(self) -> DeviceDescription:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        self._reading_number = (self._reading_number + 1) % NUMBER_MODULUS
        time_us = round(time.monotonic() * MICROSECONDS) % CLOCK_MODULUS
        values = self.measure(timeout_s)
        if values is None:
            return None
        return Reading(self._reading_number, time_us, self._status, values, (), time.monotonic())

    def arm(self) -> None:
        self._status = Status.ARMED

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        pass

    def halt(self) -> None:
        if self._status is Status.ARMED:
            self._status = Status.STOPPED

    def stop(self) -> bool:
        self.halt()
        return True
