"""Open a robot's ports, and check that the devices on them match the robot."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from sim2wire.hardware.calibrated import apply_corrections
from sim2wire.hardware.checked import CheckedDevice
from sim2wire.hardware.composite import as_one_device
from sim2wire.hardware.device import Device, DeviceDescription
from sim2wire.runtime.handshake import check_match
from sim2wire.spec.calibration import BoardCalibration, Calibration, calibration_for, default_path
from sim2wire.spec.driver import GENERIC_MOCK_PREFIX, Driver, IntegratedDriver
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot import BOARD, Robot

Ports = str | Path | Sequence[str | Path] | Mapping[str, str | Path]
"""One port or, for a robot with several devices, a list of `NAME=PORT` or a dict."""


def name_ports(ports: Ports, names: Sequence[str], spare: Sequence[str] = ()) -> dict[str, str]:
    """Return the port of each device in `names`. Ports for devices in `spare` are ignored."""
    if isinstance(ports, Mapping):
        pairs = [(name, str(port)) for name, port in ports.items()]
    else:
        texts = [str(each) for each in ([ports] if isinstance(ports, str | Path) else ports)]
        matches = ((text, re.fullmatch(r"(\w+)=(.+)", text)) for text in texts)
        pairs = [(match[1], match[2]) if match else ("", text) for text, match in matches]
    if len(names) == 1:
        pairs = [(name or names[0], port) for name, port in pairs]
    for name, _ in pairs:
        if name and name not in (*names, *spare):
            raise InputError(f"This robot has no device '{name}'; {suggest(name, names)}")
    pairs = [(name, port) for name, port in pairs if name not in spare]
    shares_a_port = len({port for _, port in pairs}) < len(pairs)
    if sorted(name for name, _ in pairs) != sorted(names) or shares_a_port:
        wanted = " ".join(f"--port {name}=PORT" for name in names) if names[1:] else "one --port"
        raise InputError(f"Give each of this robot's devices a port of its own: {wanted}.")
    return {name: dict(pairs)[name] for name in names}


class Connection(NamedTuple):
    """A robot's open devices, and the calibration that is applied to them."""

    device: Device
    """All of the robot's devices, as one."""
    corrected_devices: dict[str, Device]
    """The devices that the calibration's `board` corrects, by name: all except servo buses."""
    calibration: Calibration
    calibration_path: Path | None
    """Where the calibration is, or would be saved. None if the user has no home folder."""
    holding: tuple[str, ...]
    """The servos whose torque was on already, as after a run that ended by holding them."""

    @property
    def board(self) -> DeviceDescription | None:
        """The description of `corrected_devices` as one device, or None if there are none."""
        return _describe_together(self.corrected_devices) if self.corrected_devices else None


def connect(
    robot: Robot,
    ports: Ports,
    calibration: str | Path | None,
    stack: ExitStack,
    on_text: Callable[[str], None] = lambda text: None,
) -> Connection:
    """Open every device and apply the calibration. `stack` closes the ports. Nothing is armed."""
    parts = robot.split_by_device()
    named_ports = name_ports(ports, list(parts))
    path = Path(calibration) if calibration else None
    found = None

    integrated = [
        driver.find_actuators(parts[name], named_ports[name], stack)
        for name, driver in robot.drivers.items()
        if isinstance(driver, IntegratedDriver)
    ]
    devices: list[Device] = []
    if integrated:
        fingerprints = {name: x for each in integrated for name, x in each.fingerprints.items()}
        try:
            found = calibration_for(robot.name, fingerprints, path)
        except OSError as error:
            raise _unreadable(error) from error
        path = path or default_path(robot.name, fingerprints)
        devices += [each.device(found) for each in integrated]
    elif path:
        found = Calibration.load(path)
        if found.joints:
            raise InputError(f"{path} is a calibration for bus servos, but {robot.name} has none.")

    others = {
        name: open_device(driver, parts[name], named_ports[name], stack, on_text)
        for name, driver in robot.drivers.items()
        if isinstance(driver, Driver)
    }
    if others:
        identity = _describe_together(others).identity
        if not path:
            path, found = _default_calibration(robot.name, identity)
        if found and found.board:
            _check_identity(found.board, identity, str(path))
            others = apply_corrections(others, found.board, str(path))
        devices += others.values()

    holding = tuple(name for each in integrated for name in each.holding)
    found = found or Calibration(robot=robot.name)
    return Connection(as_one_device(devices), others, found, path, holding)


def open_device(
    driver: Driver, robot: Robot, port: str, stack: ExitStack, on_text: Callable[[str], None]
) -> Device:
    """Open one device, or its generic mock, and check that it has the channels of `robot`."""
    if port.startswith(GENERIC_MOCK_PREFIX):
        mock_port = port.removeprefix(GENERIC_MOCK_PREFIX)
        device = robot.mcu_driver(driver.channels).open(robot, mock_port, stack, on_text)
        if not device.describe().simulated:
            raise InputError(f"{port} names a mock, but the device on {mock_port} is a real one.")
    elif robot.devices:
        (name,) = robot.devices
        device = CheckedDevice(name, lambda: driver.open(robot, port, stack, on_text))
    else:
        device = driver.open(robot, port, stack, on_text)
    check_match(robot, device.describe())
    return device


def _describe_together(devices: Mapping[str, Device]) -> DeviceDescription:
    return as_one_device(list(devices.values())).describe()


def _check_identity(corrections: BoardCalibration, identity: str, path: str) -> None:
    if corrections.identity != identity:
        raise InputError(
            f"{path} holds corrections for the device {corrections.identity}, but the connected "
            f"device is {identity}. Delete `board` from that file, and run `sim2wire preflight`."
        )


def _default_calibration(robot: str, identity: str) -> tuple[Path | None, Calibration | None]:
    """Return the default calibration's path, and its contents if the file exists.

    A microcontroller needs no calibration. But one that can't be read is an error, because it may
    reverse a motor.
    """
    try:
        path = default_path(robot, {BOARD: identity})
    except OSError:
        return None, None
    try:
        return path, Calibration.load(path) if path.exists() else None
    except OSError as error:
        raise _unreadable(error) from error


def _unreadable(error: OSError) -> InputError:
    return InputError(
        f"Can't look for this robot's calibration at {error.filename}: {error.strerror}. Run as "
        "the user who calibrated it, or name the file with --calibration."
    )
