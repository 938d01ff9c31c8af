"""Compare a device's description of itself with the robot that a policy was trained for."""

import math
from collections.abc import Iterator, Sequence

from sim2wire.hardware.device import ChannelDescription, DeviceDescription, describe_robot
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import Robot

_CHANNEL_FIELDS = {
    "kind": "kind",
    "unit": "unit",
    "low": "lower limit",
    "high": "upper limit",
    "resolution": "resolution",
    "safe": "safe state",
}
_DEVICE_FIELDS = {"robot": "name", "period_us": "period (µs)", "watchdog_us": "watchdog time (µs)"}


def check_match(robot: Robot, device: DeviceDescription) -> None:
    """Raise InputError unless the device has exactly the robot's channels, limits and timing."""
    if found := differences(robot, device, "on the device"):
        raise InputError(
            f"The device is not the robot that this policy is for ({found}). Connect that robot, "
            "or build the firmware and the policy from one robot.toml."
        )


def differences(robot: Robot, other: DeviceDescription, there: str) -> str:
    """List how `other` differs from a policy's robot. The order of channels doesn't matter.

    `there` says where `other` comes from, such as "on the device". No differences give "".
    """
    expected = describe_robot(robot)
    found = [
        *_compare("the robot", _DEVICE_FIELDS, expected, other, there),
        *_compare_channels("sensor", expected.sensors, other.sensors, there),
        *_compare_channels("actuator", expected.actuators, other.actuators, there),
    ]
    return join_first_few(found)


def _compare_channels(
    role: str,
    expected: Sequence[ChannelDescription],
    actual: Sequence[ChannelDescription],
    there: str,
) -> Iterator[str]:
    found = {channel.name: channel for channel in actual}
    if len(found) < len(actual):
        yield f"two {role}s {there} share a name"
    for channel in expected:
        if channel.name in found:
            subject = f"{role} {channel.name}"
            yield from _compare(subject, _CHANNEL_FIELDS, channel, found.pop(channel.name), there)
        else:
            yield f"there is no {role} {channel.name} {there}"
    for name in found:
        yield f"there is no {role} {name} in the policy"


def _compare(
    subject: str, fields: dict[str, str], policy: object, other: object, there: str
) -> Iterator[str]:
    for field, label in fields.items():
        ours, theirs = getattr(policy, field), getattr(other, field)
        if isinstance(ours, float):
            # A compiler may round a limit's last digit differently.
            if math.isclose(ours, theirs, rel_tol=1e-6):
                continue
            ours, theirs = f"{ours:.7g}", f"{theirs:.7g}"
        if ours != theirs:
            yield f"the {label} of {subject} is {theirs} {there} and {ours} in the policy"
