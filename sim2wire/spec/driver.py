"""The extension point for device drivers. docs/how-to/plug-ins.md shows how to add one.

A driver is a device's table in robot.toml, together with the code that opens that device.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Protocol

from pydantic import Field

from sim2wire._util.registry import Registry
from sim2wire.spec.validation import Record

if TYPE_CHECKING:
    from sim2wire.hardware.device import Device
    from sim2wire.hardware.mock.device import SimulatedDevice
    from sim2wire.spec.calibration import Calibration, CalibrationResult
    from sim2wire.spec.robot import Robot

BITS_PER_BYTE = 10
"""On a serial line, counting the start and stop bits."""
MCU_DRIVER = "mcu"
"""The driver for every channel that robot.toml doesn't assign to another device."""
BUS_DRIVER = "servo_bus"
"""The driver for each table under `[buses]`."""
GENERIC_MOCK_PREFIX = "mock:"
"""A port that starts with this leads to the generic mock, which speaks the mcu's wire protocol."""

Baud = Annotated[int, Field(ge=300, le=20_000_000)]
Operator = Callable[[str], Callable[[], bool]]
"""Shows a person an instruction, and returns a function to poll.

That function waits briefly, and returns whether the person has finished.
"""


class BaseDriver(Record):
    """What every driver says about its device. Subclass `Driver` or `IntegratedDriver`.

    Each `robot` parameter is the part of the robot that is on this device.
    """

    deployment_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that only affect how a run connects and stops. `*` stands for any one name."""
    controller_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that affect the policy, but not what its readings and commands mean."""
    absolute: ClassVar[bool] = False
    """The device reports each joint's position from the rest pose, so no run has to zero it."""

    baud: Baud = 115_200

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names of the sensors and actuators that are on this device."""
        raise NotImplementedError

    def check(self, robot: "Robot") -> None:
        """Raise ValueError, with a message for the user, if the device can't serve `robot`."""

    def wire_time_s(self, robot: "Robot") -> float:
        """How long one tick's requests, readings and commands occupy the link."""
        return 0.0

    def max_lead(self, actuator: str) -> float:
        """How far a position goal may be from the reading of the sensor with the same name."""
        return math.inf

    def torque_fraction(self, actuator: str) -> float:
        """The fraction of its modelled force range that the device lets this actuator use."""
        return 1.0

    def summary(self) -> str:
        """A few words about the device, for `check` and `inspect`."""
        raise NotImplementedError

    def slow_link_advice(self) -> str | None:
        """A sentence that `doctor` adds when the link is too slow for the policy."""
        return None

    @classmethod
    def mock_type(cls, *, lockstep: bool) -> "type[SimulatedDevice] | None":
        """The class that imitates the device byte for byte, or None to use the generic mock."""
        return None


class Driver(BaseDriver):
    """The driver of a device under `[devices]`. A subclass's fields are that table's other keys."""

    driver: str
    """The name of the driver's entry point."""
    channels: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names of the sensors and actuators that are on the device."""

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.channels

    def summary(self) -> str:
        return f"{self.driver} has {', '.join(self.channels)}"

    def open(
        self, robot: "Robot", port: str, stack: ExitStack, on_text: Callable[[str], None]
    ) -> "Device":
        """Connect to the device, without arming it.

        Register whatever closes the port with `stack`. `on_text` shows the operator a line of text.
        """
        raise NotImplementedError


class FoundActuators(Protocol):
    """The integrated actuators that were found on one port, before any calibration is applied."""

    @property
    def fingerprints(self) -> dict[str, str]:
        """For each actuator, text that tells this physical unit from others of its model."""

    @property
    def holding(self) -> tuple[str, ...]:
        """The actuators whose torque is on already, as after a run that ended by holding them."""

    def device(self, calibration: "Calibration") -> "Device":
        """The device that drives them. It is not armed."""


class IntegratedDriver(BaseDriver):
    """The driver of integrated actuators, such as bus servos, which have a position sensor inside.

    Such an actuator and its sensor have one name. Mounting it backwards reverses both, so they
    share one entry in the calibration's `joints`. The driver must have a mock of its own.
    """

    absolute = True

    def find_actuators(self, robot: "Robot", port: str, stack: ExitStack) -> FoundActuators:
        """Open the port and identify the actuators, without changing anything in them."""
        raise NotImplementedError

    @classmethod
    def calibrate(
        cls,
        robot: "Robot",
        ports: Mapping[str, str],
        out: Path | None,
        operator: Operator,
    ) -> "CalibrationResult":
        """Find how each actuator is mounted, with a person's help, and save the calibration.

        Here `robot` is the whole robot, and `ports` has the port of each of this driver's devices.
        """
        raise NotImplementedError


DRIVERS = Registry("sim2wire.drivers", "driver", BaseDriver)
