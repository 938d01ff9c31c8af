"""`firmware`: write a sketch folder, or bring one up to date around the user's edits."""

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
from sim2wire.runtime.bringup.doctor.known_problems import baud_traps
from sim2wire.runtime.robot_lookup import find_robot
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import BOARD, Robot
from sim2wire.spec.validation import Record, check_format, validate

FORMAT = 1
_MANIFEST = ".sim2wire.json"
_HERE = Path(__file__).parent
LIBRARY = _HERE / "library" if (_HERE / "library").is_dir() else _HERE.parent.parent / "firmware"
"""In the package when it was installed from a wheel, and beside it in a clone."""


class _Manifest(Record):
    format: Literal[1] = 1
    identity: str
    written: dict[str, str]
    """The digest of each file as we last wrote it. One that now differs has been edited."""


@dataclass(frozen=True)
class FirmwareResult:
    sketch: Path
    written: list[str]
    kept: list[str]
    """Files with edits. Beside each, but for the sketch, NAME.new has our version."""
    advice: list[str]


def firmware(task: str | Path, out: str | Path | None = None) -> FirmwareResult:
    """`task` may also be a policy file. Without `out`, the folder is NAME_firmware."""
    robot = _load(task)
    if BOARD not in robot.parts():
        raise InputError(f"All of {robot.name} is on servo buses, so it needs no firmware.")
    folder = Path(out or f"{source.c_name(robot.name)}_firmware")
    before = _read_manifest(folder / _MANIFEST)
    device = dataclasses.replace(describe_robot(robot.parts()[BOARD]), identity=before.identity)
    # The Arduino IDE wants the sketch named after its folder. One that is there already is the one.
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
    advice = [f"{each.problem} {each.cure}" for each in baud_traps(robot.baud)]
    result, digests = FirmwareResult(sketch, [], [], advice), dict(before.written)
    to_write: dict[str, bytes] = {}

    def write_unless_edited(name: str, content: bytes) -> bool:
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
            for name, content in reversed(files.items()):  # The stack replaces the last first.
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
    """A complete example if one has these very channels, and otherwise one to fill in."""
    for example in (LIBRARY / "examples").iterdir():
        robot = find_robot(example.name)
        if robot and _wiring(describe_robot(robot)) == _wiring(device):
            return (example / f"{example.name}.ino").read_bytes()
    return source.blank_sketch(device).encode()


def _wiring(device: DeviceDescription) -> set[tuple[str, ...]]:
    return {(x.name, x.kind, x.unit, x.safe) for x in device.sensors + device.actuators}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
