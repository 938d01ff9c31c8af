"""Check the host and, given a port, the link too. This never arms a device."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from serial.tools.list_ports import comports

from sim2wire.hardware.device import Device
from sim2wire.hardware.link import SerialLink
from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.runtime.arming import link_speed
from sim2wire.runtime.bringup.doctor.csv_sketch import listen_for_lines
from sim2wire.runtime.bringup.doctor.known_problems import Computer, Problem, baud_problems
from sim2wire.runtime.connection import Ports, connect, name_ports
from sim2wire.runtime.handshake import differences
from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.robot import BOARD, DEFAULT_BAUD, GuardLimits

_TRIPS = 200
_MAX_LINES = 20
_LATENCY_TIMER_S = (0.010, 0.020)  # Round trips in this range point to a 16 ms latency timer.


@dataclass
class Diagnosis:
    """The result of `doctor`."""

    ports: dict[str, str]
    """Each serial port, with what the system calls it."""
    device: str | None = None
    link: link_speed.LinkSpeed | None = None
    device_text: list[str] = field(default_factory=list)
    """The first lines that its firmware printed."""
    problems: list[Problem] = field(default_factory=list)
    healthy: bool = True
    """True if there are no problems, or only advice."""


def doctor(
    policy: str | Path | None = None,
    *,
    port: Ports | None = None,
    calibration: str | Path | None = None,
    baud: int | None = None,
    provider: str = "cpu",
) -> Diagnosis:
    """Look for known problems with this computer and, given `port`, measure the link.

    No other port is opened, because opening a port can reset the device on it.
    """
    loaded = Policy.load(policy, provider) if policy else None
    baud = baud or (loaded.metadata.robot.baud if loaded else DEFAULT_BAUD)
    diagnosis = Diagnosis({each.device: each.description for each in sorted(comports())})
    computer = Computer()
    robot = loaded.metadata.robot if loaded else None
    ports = name_ports(port, list(robot.drivers) if robot else [BOARD]) if port else {}
    has_board = not robot or BOARD in robot.drivers
    diagnosis.problems += [*computer.system_problems(), *(baud_problems(baud) if has_board else [])]
    for each in ports.values() or diagnosis.ports:
        found = list(computer.port_problems(each))
        # With no port named, we can't know that the robot is on this one.
        diagnosis.problems += found if port else [Problem(p.problem, p.cure, True) for p in found]
    if ports:
        diagnosis.problems += _examine_link(diagnosis, ports, baud, loaded, calibration)
    diagnosis.healthy = all(each.advice for each in diagnosis.problems)
    return diagnosis


def _examine_link(
    diagnosis: Diagnosis,
    ports: dict[str, str],
    baud: int,
    policy: Policy | None,
    calibration: str | Path | None,
) -> Iterator[Problem]:
    with ExitStack() as stack:
        device: Device
        try:
            if BOARD in ports and (printing := listen_for_lines(ports[BOARD], baud)):
                yield printing
                return
            if policy and list(policy.metadata.robot.drivers) != [BOARD]:
                robot = policy.metadata.robot
                device = connect(
                    robot, ports, calibration, stack, diagnosis.device_text.append
                ).device
            else:
                link = stack.enter_context(closing(SerialLink(ports[BOARD], baud)))
                device = Microcontroller(link, on_text=diagnosis.device_text.append)
            description, at_boot = device.describe(), device.damaged_frames
            diagnosis.device = f"{description.robot} ({description.identity})"
            diagnosis.link = speed = link_speed.measure(device, policy, _TRIPS)
        except InputError:
            if all(each.advice for each in diagnosis.problems):
                raise
            return  # The problems that were already found explain this error.
        except Fault as fault:
            fix = fault.cure
            if not policy and not diagnosis.device:
                fix += (
                    " If this port is a servo bus, pass the robot's policy file to `doctor`, or "
                    "use `sim2wire scan`."
                )
            yield Problem(fault.problem, fix)
            return
        finally:
            del diagnosis.device_text[_MAX_LINES:]
    if policy and (found := differences(policy.metadata.robot, description, "on the device")):
        yield Problem(
            f"The device is not the policy's robot: {found}.",
            "Connect that robot, or build the firmware and the policy from one robot.toml.",
        )
    if speed.lost or device.damaged_frames > at_boot:
        yield Problem(
            f"{speed.lost:.1%} of readings were lost, and {device.damaged_frames - at_boot} "
            "frames were damaged.",
            "Shorten or shield the cable, connect the grounds, keep the cable away from the "
            "motor's leads, or lower the baud rate.",
        )
    rate_hz = policy.metadata.robot.rate_hz if policy else 1e6 / max(description.period_us, 1)
    guard = policy.metadata.robot.guard if policy else GuardLimits()
    slow = link_speed.speed_problem(speed, rate_hz, guard.missed_ticks)
    if _LATENCY_TIMER_S[0] <= speed.round_trip_s <= _LATENCY_TIMER_S[1]:
        yield Problem(
            f"A round trip of {speed.round_trip_s * 1000:.0f} ms suggests that the USB adapter's "
            "latency timer delays the data.",
            "Set its latency_timer in /sys/bus/usb-serial/devices to 1, or use a native USB port.",
            advice=True,
        )
    if slow:
        drivers = policy.metadata.robot.drivers.values() if policy else ()
        advice = dict.fromkeys(filter(None, (each.slow_link_advice() for each in drivers)))
        yield Problem(
            slow, " ".join(["Raise the baud rate, or train at a lower rate_hz.", *advice])
        )
