"""Write a sketch folder, or update one without overwriting the user's edits."""

import dataclasses
import hashlib
import json
import re
import secrets
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sim2wire._util.files import atomic_replacement, check_output_path, read_json
from sim2wire.firmware import source
from sim2wire.hardware.device import DeviceDescription, describe_robot
from sim2wire.runtime.bringup.doctor.known_problems import baud_problems
from sim2wire.runtime.robot_lookup import find_robot
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import BOARD, Robot
from sim2wire.spec.validation import Record, check_format, validate

FORMAT = 1
_MANIFEST = ".sim2wire.json"
_HERE = Path(__file__).parent
LIBRARY = _HERE / "library" if (_HERE / "library").is_dir() else _HERE.parent.parent / "firmware"
"""The C library's folder. It is inside the package in a wheel, and beside it in a git clone."""


class _Manifest(Record):
    """The record, kept in a sketch folder, of what `firmware` wrote there."""

    format: Literal[1] = 1
    identity: str
    """A random id that the board reports, which distinguishes it from others of its kind."""
    written: dict[str, str]
    """Each file's digest when it was last written. A file with another digest has been edited."""


@dataclass(frozen=True)
class FirmwareResult:
    """What `firmware` did in the sketch folder."""

    sketch: Path
    written: list[str]
    """The files that were created or updated."""
    kept: list[str]
    """The files that were not overwritten, because the user has edited them.

    For each one except the sketch, the current version is written beside it as NAME.new.
    """
    advice: list[str]
    """Warnings about the robot's baud rate, each with its fix."""


def firmware(task: str | Path, out: str | Path | None = None) -> FirmwareResult:
    """Write or update the Arduino sketch for a robot, in the folder `out`.

    `task` is a robot's folder, a bundled robot's name, a Gymnasium id or a policy file. The default
    for `out` is NAME_firmware, where NAME is the robot's name.
    """
    robot = _load(task)
    if BOARD not in robot.drivers:
        raise InputError(
            f"{robot.name} has no channel on a microcontroller, so it needs no firmware."
        )
    folder = Path(out or f"{source.c_name(robot.name)}_firmware")
    before = _read_manifest(folder / _MANIFEST)
    device = dataclasses.replace(
        describe_robot(robot.split_by_device()[BOARD]), identity=before.identity
    )
    # The Arduino IDE expects a sketch to be named after its folder. If the folder has sketches
    # already, use one of them: preferably the one written before, and then the one with that name.
    named = folder / (re.sub(r"[^\w.-]", "_", folder.resolve().name, flags=re.ASCII) + ".ino")
    sketches = sorted(
        folder.glob("*.ino"), key=lambda x: (x.name not in before.written, x != named)
    )
    sketch = sketches[0] if sketches else named
    files = {
        sketch.name: _sketch_for(device),
        "robot.h": source.header(device, robot.baud).encode(),
        **{
            x.name: x.read_bytes() for part in ("src", "sketch") for x in (LIBRARY / part).iterdir()
        },
    }
    advice = [f"{each.problem} {each.cure}" for each in baud_problems(robot.baud)]
    result = FirmwareResult(sketch, written=[], kept=[], advice=advice)
    digests = dict(before.written)
    to_write: dict[str, bytes] = {}

    def write_unless_edited(name: str, content: bytes) -> bool:
        """Queue a file for writing if it is out of date. Return False if the user edited it."""
        path = folder / name
        present = _digest(path.read_bytes()) if path.exists() else None
        if present not in (None, _digest(content), digests.get(name)):
            result.kept.append(name)
            return False
        if present != _digest(content):
            to_write[name] = content
            result.written.append(name)
        digests[name] = _digest(content)
        return True

    for name, content in sorted(files.items()):
        if not write_unless_edited(name, content) and name != sketch.name:
            write_unless_edited(f"{name}.new", content)
    manifest = _Manifest(identity=before.identity, written=digests)
    to_write[_MANIFEST] = json.dumps(manifest.model_dump(), indent=2).encode()
    _write_all_or_none(folder, to_write)
    return result


def _write_all_or_none(folder: Path, files: dict[str, bytes]) -> None:
    """Replace no file until all are written, so that a full disk can't mix two versions."""
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        check_output_path(folder / _MANIFEST)
        with ExitStack() as stack:
            for name, content in reversed(files.items()):  # The stack unwinds in reverse order.
                stack.enter_context(atomic_replacement(folder / name)).write_bytes(content)
    except BaseException:
        for each in new_folders:
            with suppress(OSError):
                each.rmdir()
        raise


def _load(task: str | Path) -> Robot:
    if robot := find_robot(task):
        return robot
    from sim2wire.envs import load_task

    return load_task(task).robot


def _read_manifest(path: Path) -> _Manifest:
    if not path.exists():
        return _Manifest(identity=secrets.token_hex(6), written={})
    check_format(data := read_json(path), FORMAT, str(path))
    return validate(_Manifest, data, str(path))


def _sketch_for(device: DeviceDescription) -> bytes:
    """Return the example sketch that has exactly this device's channels, or else a blank one."""
    for example in (LIBRARY / "examples").iterdir():
        robot = find_robot(example.name)
        if robot and _wiring(describe_robot(robot)) == _wiring(device):
            return (example / f"{example.name}.ino").read_bytes()
    return source.blank_sketch(device).encode()


def _wiring(device: DeviceDescription) -> set[tuple[str, ...]]:
    return {(x.name, x.kind, x.unit, x.safe) for x in device.sensors + device.actuators}


def _digest(content: bytes) -> str:
    # An editor or git may change the line endings, which is not an edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
