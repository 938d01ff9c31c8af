"""Compare sim2wire's control loop, with its guard and recorder, with two hand-written loops."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from wheels import make_wheels

from sim2wire.envs import MockDevice
from sim2wire.runtime import Log

HERE = Path(__file__).parent
PEER_PYTHON = HERE.parents[1] / ".venv-peers/bin/python"
# Most users can't use real-time priority. Root can, so as root, one extra row runs without it.
WITHOUT_PRIORITY = ["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else None


def usage(pid: int) -> np.ndarray:
    """The CPU seconds and the peak resident megabytes of a process and its children, summed."""
    process = Path(f"/proc/{pid}")
    cpu_s = (
        sum(
            int((task / "schedstat").read_text().split()[0])
            for task in (process / "task").iterdir()
        )
        / 1e9
    )
    peak_mb = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    children = (process / f"task/{pid}/children").read_text().split()
    return np.array([cpu_s, peak_mb]) + sum(usage(int(child)) for child in children)


def ours(policy: Path, port: str, seconds: int, prefix: list[str]) -> dict:
    """Time `sim2wire run`. Return each tick's timings, its use of a core, and its peak memory."""
    log = policy.with_name(f"{time.time_ns()}.mcap")
    options = [
        f"--port={port}",
        f"--seconds={seconds}",
        f"--log={log}",
        "--yes",
        "--no-preflight",
        "--json",
    ]
    command = [*prefix, sys.executable, "-m", "sim2wire", "run", policy, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as host:
        time.sleep(2)
        before = usage(host.pid)
        began_s = time.monotonic()
        time.sleep(seconds - 2)
        after = usage(host.pid)
        core = (after[0] - before[0]) / (time.monotonic() - began_s)
        result = json.load(host.stdout)
    assert result["stopped_by"] == "time", result
    ticks = list(Log(log))
    timings = {key: [tick[key] for tick in ticks] for key in ("late_us", "latency_us")}
    return timings | {"core": [core], "mb": [after[1]]}


def peer(kind: str, policy: Path, port: str, *numbers: int) -> dict:
    """Time a hand-written loop in the peers' virtual environment. Return each tick's timings."""
    command = [PEER_PYTHON, HERE / "peer_loop.py", kind, policy, port, *map(str, numbers)]
    return json.loads(subprocess.check_output(command))


def main(seconds: int = 6, rounds: int = 3):
    """Print each loop's latency and lateness, for 1 and 24 actuators at 50 and 1,000 Hz."""
    print(
        "| Actuators | Hz | Loop | In to out, median µs | Late, p99 µs | Ticks made | Core | MB |"
    )
    for count, rate_hz in [(1, 1000), (24, 1000), (1, 50), (24, 50)]:
        with tempfile.TemporaryDirectory() as folder:
            robot, policy = make_wheels(Path(folder), count, rate_hz)
            results: dict[str, dict[str, list]] = {}
            with MockDevice(robot) as device:
                # The loops take turns, so that other load on the computer affects all of them
                # alike.
                for _ in range(rounds):
                    runs = {"sim2wire": ours(policy, device.port, seconds, [])}
                    if WITHOUT_PRIORITY:
                        runs["sim2wire, no priority"] = ours(
                            policy, device.port, seconds, WITHOUT_PRIORITY
                        )
                    for kind in ("onnx", "predict"):
                        runs[kind] = peer(kind, policy, device.port, count, rate_hz, seconds)
                    for name, timings in runs.items():
                        for key, values in timings.items():
                            results.setdefault(name, {}).setdefault(key, []).extend(values)
        for name, each in results.items():
            cost = f"{np.mean(each['core']):.1%} | {max(each['mb']):.0f}" if "mb" in each else " | "
            made = len(each["late_us"]) / (rounds * seconds * rate_hz)
            print(
                f"| {count} | {rate_hz} | {name} | {np.median(each['latency_us']):.0f} "
                f"| {np.percentile(np.abs(each['late_us']), 99):.0f} | {made:.1%} | {cost} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
