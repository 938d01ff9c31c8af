"""Open a robot's ports, and check that what is on them is that robot."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from sim2wire.hardware.calibrated import CalibratedDevice
from sim2wire.hardware.composite import CompositeDevice
from sim2wire.hardware.device import Device
from sim2wire.hardware.link import SerialLink
from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.hardware.servo_bus.bus import ServoBus
from sim2wire.hardware.servo_bus.families import FAMILIES
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.runtime.handshake import check_match
from sim2wire.spec.calibration import Calibration, calibration_for, default_path
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot import BOARD, Robot

Ports = str | Path | Sequence[str | Path] | Mapping[str, str | Path]
"""One port; or for a robot with several devices, `NAME=PORT` for each, or a dict of them."""


def name_ports(ports: Ports, names: Sequence[str], spare: Sequence[str] = ()) -> dict[str, str]:
    """A port for each of `names`. Those in `spare` may be given too, and are left out."""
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
    if sorted(name for name, _ in pairs) != sorted(names) or len({x for _, x in pairs}) < len(
        pairs
    ):
        wanted = " ".join(f"--port {name}=PORT" for name in names) if names[1:] else "one --port"
        raise InputError(f"Give each of this robot's devices a port of its own: {wanted}.")
    return {name: dict(pairs)[name] for name in names}


def find_servos(robot: Robot, ports: Mapping[str, str], stack: ExitStack) -> dict[str, ServoFamily]:
    links = {
        name: stack.enter_context(closing(SerialLink(ports[name], bus.baud)))
        for name, bus in robot.buses.items()
    }
    parts = robot.parts()
    return {
        name: FAMILIES[bus.family](links[name], parts[name]) for name, bus in robot.buses.items()
    }


class Connection(NamedTuple):
    device: Device
    """The whole robot."""
    board: Device | None
    """Its microcontroller alone, if it has one."""
    calibration: Calibration
    calibration_path: Path | None
    """Where that is, or would be. None if there is none, and no home folder to keep one in."""
    holding: tuple[str, ...]
    """The servos that had torque already, as after a run that ended by holding them."""


def connect(
    robot: Robot,
    ports: Ports,
    calibration: str | Path | None,
    stack: ExitStack,
    on_text: Callable[[str], None] = lambda text: None,
) -> Connection:
    """`stack` closes the ports. Nothing is armed."""
    parts, path = robot.parts(), Path(calibration) if calibration else None
    named, found = name_ports(ports, list(parts)), None
    board: Device | None = None
    devices: list[Device] = []
    if buses := find_servos(robot, named, stack).values():
        fingerprints = {unit.name: unit.fingerprint for bus in buses for unit in bus.units}
        try:
            found = calibration_for(robot.name, fingerprints, path)
        except OSError as error:
            raise _unreadable(error) from error
        path = path or default_path(robot.name, fingerprints)
        devices += [ServoBus(bus, found) for bus in buses]
    elif path:
        found = Calibration.load(path)
        if found.joints:
            raise InputError(f"{path} is for bus servos, and {robot.name} has none.")
    if BOARD in parts:
        link = stack.enter_context(closing(SerialLink(named[BOARD], robot.baud)))
        board = Microcontroller(link, on_text=on_text)
        check_match(parts[BOARD], board.describe())
        identity = board.describe().identity
        if not path:
            path, found = _default_calibration(robot.name, identity)
        if corrections := found and found.board:
            if corrections.identity != identity:
                raise InputError(
                    f"{path} corrects the board {corrections.identity}, and this is {identity}; "
                    "delete its `board`, and run `sim2wire preflight`."
                )
            board = CalibratedDevice(board, corrections, str(path))
        devices.append(board)
    device = CompositeDevice(devices) if devices[1:] else devices[0]
    holding = tuple(unit.name for bus in buses for unit in bus.units if unit.settings["torque"])
    return Connection(device, board, found or Calibration(robot=robot.name), path, holding)


def _default_calibration(robot: str, identity: str) -> tuple[Path | None, Calibration | None]:
    """A board needs no calibration. But one that can't be read must not pass for none."""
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
        f"Can't look for this robot's calibration at {error.filename}: {error.strerror}. "
        "Run as the user who calibrated it, or name the file with --calibration."
    )
