"""What the control loop sees of any device, real or simulated."""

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
"""A device's clock counts microseconds, and wraps here: every 72 minutes."""
NUMBER_MODULUS = 2**16
"""Sequence numbers, reading numbers and tokens wrap here."""
LOCKSTEP_REPLY_S = 1.0
"""A lockstep device says when a reply is overdue, so this real wait only finds a dead one."""
_RETRY_TIMEOUT_S, _READ_ATTEMPTS = 0.25, 12


class Status(enum.IntEnum):
    BOOTED = 0
    ARMED = 1
    STOPPED = 2
    WATCHDOG = 3
    EMERGENCY_STOP = 4


@dataclass(frozen=True)
class ChannelDescription:
    name: str
    kind: Literal["value", "encoder", "effort", "position"]
    """To a device, a velocity is an effort: a command that is 0 at rest."""
    unit: str
    low: float
    high: float
    resolution: float = 0.0
    """Units a count, for an encoder."""
    safe: SafeState = "off"
    absolute: bool = False
    """An encoder whose counts are from the rest pose already."""
    if_silent: str = ""
    """What an actuator does when the host dies, if that is not to take its safe state."""


@dataclass(frozen=True)
class DeviceDescription:
    """All that a device says of itself."""

    robot: str
    identity: str
    period_us: int
    watchdog_us: int
    sensors: tuple[ChannelDescription, ...]
    actuators: tuple[ChannelDescription, ...]
    simulated: bool = False
    lockstep: bool = False
    never_driven: bool = False
    """A simulated robot that is still as it was made, in its rest pose."""
    wired_as_modelled: bool = False
    """A simulated robot with no planted wiring fault."""


class Reading(NamedTuple):
    number: int
    time_us: int
    status: Status
    sensors: Sequence[float]
    """In the device's order: whole counts for an encoder, and otherwise the sensor's unit."""
    applied: Sequence[float]
    """Each actuator's command, in the device's order. When stopped: 0, or a servo's position."""
    received_s: float = 0.0
    """When its last byte reached the host, by the host's clock."""
    loads: Sequence[float] = ()
    """Each actuator's load, as a share of its torque limit, if the device measures that.

    Which sign is the joint's positive direction depends on the make of servo.
    """


class Device(ABC):
    """An open connection to one device. A failure of the device or its link raises a `Fault`."""

    @property
    def damaged_frames(self) -> int:
        """How many damaged replies it has had to throw away."""
        return 0

    @abstractmethod
    def describe(self) -> DeviceDescription: ...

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
        """For a device that is slow to arm: `arm` as a series of short steps. None for any other.

        Such devices take turns, so that no watchdog expires while another device is being armed.
        """
        return None

    @abstractmethod
    def write(self, reading: Reading, command: Sequence[float]) -> None:
        """Answer `reading` with a value for each actuator, in the device's order."""

    @abstractmethod
    def halt(self) -> None:
        """Tell the device to stop, without waiting for a reply. Never raises."""

    @abstractmethod
    def stop(self) -> bool:
        """Put every actuator in its safe state, and return whether the device confirmed that.

        Never raises.
        """


def read_with_retries(device: Device) -> Reading:
    """One reading outside any loop, from a link that may lose some."""
    timeout_s = LOCKSTEP_REPLY_S if device.describe().lockstep else _RETRY_TIMEOUT_S
    for _ in range(_READ_ATTEMPTS):
        if reading := device.read(timeout_s):
            return reading
    raise Fault("link", "The device stopped answering.", "Check the cable.")


def as_float32(value: float) -> float:
    return float(np.float32(value))


def describe_robot(robot: Robot) -> DeviceDescription:
    """What a device built for `robot` says of itself, at the wire's precision."""
    sensors = tuple(
        ChannelDescription(
            name,
            "encoder" if isinstance(sensor, JointChannel) else "value",
            sensor.unit,
            as_float32(sensor.range[0]),
            as_float32(sensor.range[1]),
            as_float32(sensor.resolution),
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
