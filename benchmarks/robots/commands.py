"""Time each command, including start-up, on the smallest bundled robot and on the largest.

Run `bundled.py learn` first, to make the policies.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from bundled import POLICIES

from sim2wire.envs import MockDevice
from sim2wire.spec.robot_file import BUNDLED

COMMANDS = [
    "--help",
    "new made --from {model}",
    "check {robot}",
    "train {robot} --steps 1 --out run",
    "export run -o untrained.onnx",
    "inspect policy.onnx",
    "eval policy.onnx",
    "stress policy.onnx",
    "firmware {robot}",
    "doctor policy.onnx {device}",
    "preflight policy.onnx {device} --yes",
    "run policy.onnx {device} --yes --seconds 10 --log run.mcap",
    "replay run.mcap policy.onnx",
    "report run.mcap",
    "excite policy.onnx {device} --yes --log waves.mcap",
    "identify waves.mcap",
]


def timings(robot: str, folder: Path) -> list[str]:
    """Return a table cell for each command: its seconds, and its error if it failed."""
    shutil.copy(POLICIES / f"{robot}.onnx", folder / "policy.onnx")
    environment = os.environ | {"XDG_STATE_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    calibration = {"calibration": folder / "servos.json"} if robot == "quadruped" else {}
    with MockDevice(robot, lockstep=True, **calibration) as mock:
        ports = [*map("=".join, mock.port.items())] if isinstance(mock.port, dict) else [mock.port]
        device = " ".join(f"--port {each}" for each in ports)
        if calibration:
            device += " --calibration servos.json"
        names = {"robot": robot, "model": BUNDLED[robot] / f"{robot}.xml", "device": device}
        cells = []
        for command in COMMANDS:
            words = [sys.executable, "-m", "sim2wire", *shlex.split(command.format(**names))]
            began_s = time.perf_counter()
            ended = subprocess.run(words, cwd=folder, env=environment, capture_output=True)
            seconds = time.perf_counter() - began_s
            error = f" ({ended.stderr[-200:]!r})" if ended.returncode else ""
            cells.append(f"{seconds:.1f}{error}")
    return cells


def main() -> None:
    """Print the seconds that each command takes. Run `bundled.py learn` first."""
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        columns = timings("furuta", Path(small)), timings("quadruped", Path(large))
    print("| Command | furuta | quadruped |")
    for command, *cells in zip(COMMANDS, *columns, strict=True):
        print(f"| {command.split()[0]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
