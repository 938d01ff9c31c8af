"""The interface between the control loop and any device, real or simulated."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from sim2wire.spec.channels import JointChannel, SafeState
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot

MICROSECONDS = 1_000_000
CLOCK_MODULUS = 2**32
"""A device's clock counts microseconds and wraps at this value, about every 72 minutes."""
NUMBER_MODULUS = 2**16
"""Sequence numbers, reading numbers and arming tokens wrap at this value."""
LOCKSTEP_REPLY_S = 1.0
"""How long to wait for a lockstep mock, in real time.

Such a mock says when a reply is overdue, so this timeout only detects a mock that has died.
"""
_RETRY_TIMEOUT_S = 0.25
_READ_ATTEMPTS = 12


class Status(enum.IntEnum):
    """Whether a device is armed, and if it is not, why not."""

    BOOTED = 0
    ARMED = 1
    STOPPED = 2
    WATCHDOG = 3
    EMERGENCY_STOP = 4


@dataclass(frozen=True)
class ChannelDescription:
    """One sensor or actuator channel, as a device describes it."""

    name: str
    kind: Literal["value", "encoder", "effort", "position"]
    """A velocity actuator is an `effort` here. To a device, both are commands that are 0 at rest.
    """
    unit: str
    low: float
    high: float
    resolution: float = 0.0
    """For an encoder, the size of one count, in `unit`."""
    safe: SafeState = "off"
    absolute: bool = False
    """True for an encoder that already counts from the rest pose, and so needs no zeroing."""
    if_silent: str = ""
    """What an actuator does when the host dies. Empty if it goes to its safe state."""


@dataclass(frozen=True)
class DeviceDescription:
    """What a device reports about itself when the host connects."""

    robot: str
    identity: str
    """Text that distinguishes this physical device from others, as a serial number does."""
    period_us: int
    watchdog_us: int
    sensors: tuple[ChannelDescription, ...]
    actuators: tuple[ChannelDescription, ...]
    simulated: bool = False
    lockstep: bool = False
    never_driven: bool = False
    """True for a mock that has not been driven since it started, and so is in its rest pose."""
    wired_as_modelled: bool = False
    """True for a mock that has no injected wiring fault."""


class Reading(NamedTuple):
    """One sample of all of a device's sensors, with the commands that were in effect."""

    number: int
    time_us: int
    """When the sample was taken, by the device's clock."""
    status: Status
    sensors: Sequence[float]
    """The values in the device's order. An encoder's is in counts, and any other is in its unit."""
    applied: Sequence[float]
    """Each actuator's command, in the device's order. When disarmed, 0 or a servo's position."""
    received_s: float = 0.0
    """When the reading's last byte reached the host, by the host's clock."""
    loads: Sequence[float] = ()
    """Each actuator's load, as a fraction of its torque limit, if the device measures that.

    Which sign means the joint's positive direction depends on the make of servo.
    """


class Device(ABC):
    """An open connection to one device. A failure of the device or its link raises a `Fault`."""

    @property
    def damaged_frames(self) -> int:
        """How many damaged replies have been discarded."""
        return 0

    @abstractmethod
    def describe(self) -> DeviceDescription:
        """The device's identity, timing and channels."""

    @abstractmethod
    def read(self, timeout_s: float) -> Reading | None:
        """Ask for a reading, and return None if it doesn't come in time."""

    def send_dummy_command(self, reading: Reading) -> None:  # noqa: B027
        """Send as many bytes as a command does, but none that the device would act on.

        This lets the link be timed under its real load without arming.
        """

    @abstractmethod
    def arm(self) -> None:
        """Let commands move the actuators, until the next stop."""

    def arming_steps(self) -> Iterator[None] | None:
        """`arm` as a series of short steps, if the device is slow to arm. Otherwise None.

        Such devices take turns, so that no watchdog expires while another device is being armed.
        """
        return None

    @abstractmethod
    def write(self, reading: Reading, command: Sequence[float]) -> None:
        """Send the command that responds to `reading`: a value for each actuator, in order."""

    @abstractmethod
    def halt(self) -> None:
        """Tell the device to stop, without waiting for a reply. Never raises."""

    @abstractmethod
    def stop(self) -> bool:
        """Put every actuator in its safe state, and return whether the device confirmed that.

        Never raises.
        """


def read_with_retries(device: Device) -> Reading:
    """Take one reading outside the control loop. Retry if it is lost, and then raise a Fault."""
    timeout_s = LOCKSTEP_REPLY_S if device.describe().lockstep else _RETRY_TIMEOUT_S
    for _ in range(_READ_ATTEMPTS):
        if reading := device.read(timeout_s):
            return reading
    raise Fault("link", "The device stopped responding.", "Check the cable.")


def as_float32(value: float) -> float:
    """Round a value to the precision that it has on the wire."""
    return float(np.float32(value))


def describe_robot(robot: Robot) -> DeviceDescription:
    """The description that a device built for `robot` should report, with no identity."""
    sensors = tuple(
        ChannelDescription(
            name,
            "encoder" if isinstance(sensor, JointChannel) else "value",
            sensor.unit,
            as_float32(sensor.range[0]),
            as_float32(sensor.range[1]),
            as_float32(sensor.resolution),
            absolute=isinstance(sensor, JointChannel) and sensor.absolute,
        )
        for name, sensor in robot.sensor_channels.items()
    )
    actuators = tuple(
        ChannelDescription(
            name,
            "position" if actuator.kind == "position" else "effort",
            actuator.unit,
            as_float32(actuator.range[0]),
            as_float32(actuator.range[1]),
            safe=actuator.safe,
        )
        for name, actuator in robot.actuators.items()
    )
    return DeviceDescription(
        robot=robot.name,
        identity="",
        period_us=round(robot.period_s * MICROSECONDS),
        watchdog_us=round(robot.watchdog_timeout_s * MICROSECONDS),
        sensors=sensors,
        actuators=actuators,
    )
