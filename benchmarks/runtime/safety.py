"""Check that the runtime stays safe under faults, judged by the mock's own trace."""

import collections
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from wheels import make_wheels

from sim2wire.envs import MockDevice
from sim2wire.export import export
from sim2wire.runtime import Log, Policy, run
from sim2wire.train import train

app = typer.Typer(help=__doc__, add_completion=False)

MIXED_FAULTS = {
    "drop": 0.003,
    "corrupt": 0.01,
    "duplicate": 0.02,
    "split": 0.05,
    "stray": 0.02,
    "jitter_s": 0.002,
    "baud": 500_000,
    "receive_buffer": 63,
    "drift": 0.005,
    "chatter": True,
    "near_wrap": True,
    "backlog_at_s": 30,
    "backlog_s": 0.05,
}
COUNT_RAD = 2 * np.pi / 2048


def train_pendulum_policy(folder: Path) -> Path:
    return export(train("furuta", out=folder / "run", progress_bar=False).run).policy


def resident_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def host_command(policy: Path, port: str, *options: str) -> list:
    return [
        sys.executable,
        "-m",
        "sim2wire",
        "run",
        policy,
        "--port",
        port,
        "--yes",
        "--no-preflight",
        "--json",
        *options,
    ]


def audit(trace: Path, logs: list[Path]) -> collections.Counter:
    """Compare the mock's trace with the host's logs, and count each kind of disagreement.

    Readings are matched by their numbers, in order.
    """
    found = collections.Counter(dict.fromkeys(["unsent", "out_of_range", "damaged", "matched"], 0))
    ticks = (tick for log in logs for tick in Log(log))
    tick = next(ticks)
    previous = [0.0]
    with trace.open() as lines:
        periods = map(json.loads, lines)
        for period in periods:
            # A reading's number wraps after 65,536 readings, which is too many to cause a false
            # match.
            answered = tick and period["reading"] == tick["reading"]
            allowed = [previous] if period["armed"] else [[0.0]]
            if answered:
                found["matched"] += 1
                read = np.array(list(tick["sensors"].values())) * np.float32(COUNT_RAD).item()
                found["damaged"] += read.tolist() != period["sensors"]
                if tick["sent"]:
                    allowed.append([float(np.float32(tick["action"]["motor"]))])
                    found["lost_commands"] += period["command"] != allowed[-1]
                tick = next(ticks, None)
            found["unsent"] += period["command"] not in allowed
            found["out_of_range"] += not abs(period["command"][0]) <= 4
            previous = period["command"]
    found["unmatched"] = sum(1 for _ in ticks) + (tick is not None)
    return found


@app.command()
def soak(ticks: int = 1_000_000):
    """Run many ticks in lockstep under mixed faults. If a fault ends a run, start another."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        done = 0
        logs = []
        policy = train_pendulum_policy(folder)
        trace = folder / "trace.jsonl"
        endings = collections.Counter()
        longest = []
        with MockDevice("furuta", lockstep=True, faults=MIXED_FAULTS, trace=trace) as device:
            while done < ticks:
                logs.append(folder / f"{len(logs)}.mcap")
                options = f"--log={logs[-1]}", f"--seconds={(ticks - done) / 50 * 1.05 + 1}"
                memory = []
                with subprocess.Popen(
                    host_command(policy, device.port, *options),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                ) as host:
                    time.sleep(2)
                    while host.poll() is None:
                        children = Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text()
                        memory += [
                            (resident_mb(host.pid), resident_mb(int(each)))
                            for each in children.split()
                        ]
                        time.sleep(1)
                    result = json.load(host.stdout)
                assert result["log_problem"] is None, result
                done += result["ticks"]
                endings[result["stopped_by"]] += 1
                longest = max(longest, [result["ticks"], memory] if memory else [])
            device.finish()
        print(f"{done:,} ticks in runs that ended by {dict(endings)}")
        print(dict(audit(trace, logs)))
        loop_first, writer_first = longest[1][0]
        loop_last, writer_last = longest[1][-1]
        print(
            f"In the longest run, of {longest[0]:,} ticks, the loop went from {loop_first:.1f} to "
            f"{loop_last:.1f} MB and the recorder from {writer_first:.1f} to {writer_last:.1f} MB"
        )


@app.command()
def damage(trials: int = 30):
    """Count how often the pendulum swings up and stays up, with 2% of frames corrupted each way."""
    with tempfile.TemporaryDirectory() as folder:
        policy = Policy.load(train_pendulum_policy(Path(folder)))
        balanced = missed = 0
        for seed in range(trials):
            with MockDevice("furuta", lockstep=True, seed=seed, faults={"corrupt": 0.02}) as device:
                result = run(policy, device.port, seconds=60, yes=True, log=False, preflight=False)
                balanced += result.stopped_by == "time" and device.finish().episodes[0].held_s >= 55
                missed += result.missed / (result.ticks + result.missed) / trials
    print(
        f"Up for the last 55 s of 60 in {balanced} of {trials}, with {missed:.1%} of ticks missed"
    )


@app.command()
def stopping(trials: int = 100):
    """Measure how long the motor keeps running after the host is killed, frozen or unplugged."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        robot, policy = make_wheels(Path(name), 1, 50)
        for case in ("kill", "freeze", "unplug"):
            trace = Path(name, f"{case}.jsonl")
            link = Path(name, "port")
            faults = {"unplug_at_s": 0.31, "lasts_s": 0.2} if case == "unplug" else {}
            with MockDevice(robot, link=link, trace=trace, faults=faults) as device:
                port = device.port
                with trace.open() as lines:
                    results = [
                        stop_once(case, policy, Path(port), lines, rng) for _ in range(trials)
                    ]
            safe_ms, volts = np.array(results).T
            print(
                f"| {case} | {trials} | {np.median(safe_ms):.0f} | {safe_ms.max():.0f} "
                f"| {volts.min():.1f} |",
                flush=True,
            )


def stop_once(case, policy, link, lines, rng) -> tuple[float, float]:
    """Return the milliseconds until the trace showed a safe output, and the volts before that."""

    def next_period() -> dict:
        line = ""
        while not (line := line + lines.readline()).endswith("\n"):
            time.sleep(0.001)
        return json.loads(line)

    while not link.exists():
        time.sleep(0.01)
    command = host_command(policy, str(link), "--no-log")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as host:
        while not (period := next_period())["command"][0]:
            pass
        if case == "unplug":
            while link.exists():
                time.sleep(0.0005)
            fault_time = time.time()
        else:
            time.sleep(rng.uniform(0.1, 0.2))
            fault_time = time.time()
            host.send_signal(signal.SIGKILL if case == "kill" else signal.SIGSTOP)
        while period["armed"] or period["command"][0]:
            volts, period = abs(period["command"][0]), next_period()
        host.kill()
    assert period["t"] > fault_time, "it had stopped already"
    return (period["t"] - fault_time) * 1000, volts


if __name__ == "__main__":
    app()
