"""A contract check for drivers. Call `check_driver` from a test in the plug-in's package."""

import math
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from sim2wire.envs import MockDevice, load_task
from sim2wire.hardware.checked import CheckedDevice
from sim2wire.hardware.device import CLOCK_MODULUS, Device, Reading, Status, read_with_retries
from sim2wire.runtime.connection import connect, open_device
from sim2wire.spec.driver import Driver
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot
from sim2wire.testing.rules import require, require_light_import

_ATTEMPTS = 20  # A busy computer may make a command late, and the device then ignores it.
_NUDGE_FRACTION = 0.01  # Of an actuator's range.


def check_driver(robot_folder: str | Path, device: str) -> None:
    """Raise an AssertionError that names the first rule that a device's driver breaks.

    `device` is the name of a device in the folder's robot.toml. The check runs the driver against
    its own byte-level mock, over a pty. It never opens a real port, because it sends commands that
    don't pass the guard.
    """
    robot = load_task(robot_folder).robot
    assert device in robot.drivers, f"{robot_folder} has no device '{device}'."
    driver = robot.drivers[device]
    part = robot.split_by_device()[device]
    require_light_import(type(driver))
    require(
        Robot.model_validate_json(robot.model_dump_json()) == robot,
        "the driver's table must be the same after it is stored as JSON and read back",
    )
    require(0 <= driver.wire_time_s(part) < math.inf, "wire_time_s must be finite and not negative")
    assert driver.mock_type(lockstep=False), (
        "This driver has no mock of its own, and the generic mock would not run its code."
    )
    with ExitStack() as stack:
        calibration = None
        if part.integrated_actuators:
            calibration = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "mock.json"
        mock = stack.enter_context(MockDevice(robot_folder, calibration=calibration))
        port = mock.port[device] if isinstance(mock.port, dict) else mock.port
        # These check that the device describes the channels that robot.toml gives it.
        if isinstance(driver, Driver):
            opened = open_device(driver, part, port, stack, on_text=print)
        else:
            opened = connect(part, port, calibration, stack).device
        require(
            opened.describe().simulated,
            "describe() must set `simulated` when the driver is connected to its mock",
        )
        try:
            _check_readings(opened)
        except Fault as fault:
            require(False, f"a healthy device must give readings, but: {fault.problem.rstrip('.')}")
        if isinstance(opened, CheckedDevice):  # It would hide an exception from the driver.
            opened = opened.unchecked
        _check_arming(opened, part)
        require(
            all(each.finished for each in mock.finish().episodes),
            "the mock must stop driving the simulated robot when it is disarmed",
        )
        _check_unplugged(opened)


def _check_readings(device: Device) -> None:
    first = read_with_retries(device)
    time.sleep(0.01)
    second = read_with_retries(device)
    require(all(map(math.isfinite, first.sensors)), "a healthy device's readings must be finite")
    require(first.number != second.number, "each reading must have a new number")
    elapsed_us = (second.time_us - first.time_us) % CLOCK_MODULUS
    require(elapsed_us >= 5000, "a reading's time must count microseconds")
    device.stop()
    require(
        {first.status, read_with_retries(device).status} == {Status.BOOTED},
        "a device that was never armed must report BOOTED, even after a stop",
    )


def _check_arming(device: Device, robot: Robot) -> None:
    if robot.actuators:
        require(not _obeys(device), "a command must do nothing before the device is armed")
    device.arm()
    require(read_with_retries(device).status is Status.ARMED, "after arm, the status must be ARMED")
    if robot.actuators:
        require(_obeys(device), "an armed device must apply a command, and report it as applied")
    require(device.stop(), "stop must return True when the device confirms it")
    require(read_with_retries(device).status is not Status.ARMED, "stop must disarm the device")
    if robot.actuators:
        require(not _obeys(device), "a command must do nothing after a stop")
        device.arm()
        device.halt()
        require(read_with_retries(device).status is not Status.ARMED, "halt must disarm the device")
        device.stop()
        device.arm()
        _obeys(device)
        time.sleep(2 * robot.watchdog_timeout_s)
        with suppress(Fault):  # A driver may report the lapse as a fault instead.
            require(
                read_with_retries(device).status is not Status.ARMED,
                "the device must disarm itself when no command comes for the watchdog's time",
            )
        device.stop()


def _obeys(device: Device) -> bool:
    """Whether a small change of every command shows in the next reading."""
    for _ in range(_ATTEMPTS):
        reading = read_with_retries(device)
        command = _nudged(device, reading)
        device.write(reading, command)
        applied = read_with_retries(device).applied
        if all(math.isclose(a, b, abs_tol=1e-5) for a, b in zip(applied, command, strict=True)):
            return True
    return False


def _nudged(device: Device, reading: Reading) -> list[float]:
    """Each applied command, moved a little toward the middle of its range."""
    commands = []
    for actuator, applied in zip(device.describe().actuators, reading.applied, strict=True):
        step = _NUDGE_FRACTION * (actuator.high - actuator.low)
        commands.append(applied + math.copysign(step, (actuator.low + actuator.high) / 2 - applied))
    return commands


def _check_unplugged(device: Device) -> None:
    with suppress(Fault):
        require(device.read(0.1) is None, "with the device gone, read must not return a reading")
    try:
        device.halt()
        device.stop()
    except Exception as error:  # The plug-in's code may raise anything.
        require(False, f"halt and stop must never raise, but one raised {error!r}")
