"""Measure `report` and `identify` on mocks with backlash, stiction and a sagging supply."""

import itertools
import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer
from bundled import POLICIES, ROBOTS
from mcap.writer import Writer

from sim2wire.analysis import identify, report
from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.envs.robot.command_sampler import sample_setpoints
from sim2wire.export import export
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.hardware.mock.server import serve
from sim2wire.runtime import Log, Policy, excite, run
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.robot_file import BUNDLED
from sim2wire.train import train

app = typer.Typer()
RETRAINING_STEPS = 3_000_000
# A child's peak memory starts from its parent's size, so measure it from a small helper process.
PEAK_KB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
cached_task = cache(load_task)


@cache
def policy_for(robot: str) -> Policy:
    return Policy.load(POLICIES / f"{Path(robot).name}.onnx")


def wear(rng: np.random.Generator) -> dict:
    """Draw random amounts of wear, as a mock's faults."""
    return {
        "backlash": rng.uniform(0.002, 0.015),
        "stiction": rng.uniform(0.005, 0.03),
        "sag": rng.uniform(0.03, 0.15),
    }


@contextmanager
def device(robot: str, faults: dict, seed: int) -> Iterator[tuple[dict, object]]:
    """Serve a mock on ptys, in lockstep. Yield the options for `run`, and the plant."""
    plant, simulated_robot = make_simulated_robot(cached_task(robot), faults, seed, lockstep=True)
    outlets = {name: choose_mock_port(None, None, 0) for name in simulated_robot.devices}
    for outlet in outlets.values():
        outlet.plug_in()
    stop = StopRequest()
    served = {simulated_robot.devices[name]: outlet for name, outlet in outlets.items()}
    thread = threading.Thread(target=serve, args=(served, stop))
    thread.start()
    with TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = folder
        options = {"port": {name: outlet.name for name, outlet in outlets.items()}, "yes": True}
        if plant.robot.buses:
            simulated_robot.calibration().save(path := Path(folder) / "calibration.json")
            options["calibration"] = path
        try:
            yield options, plant
        finally:
            stop.request()
            thread.join()
            for outlet in outlets.values():
                outlet.unplug()


def wiring_mistake(robot: str, rng: np.random.Generator) -> tuple[dict, str, set[str]]:
    """Draw a wiring mistake. Return the mock's faults, the mistake's kind and its channels."""
    described = policy_for(robot).metadata.robot
    servos = list(described.integrated_actuators)
    channels = list(described.sensor_channels)
    motors = [name for name in described.actuators if name not in servos]
    encoders = [name for name in described.joint_channels if name not in servos]
    imu_vectors = {x: [y for y in channels if y.startswith(x)] for x in ("imu.gyro", "imu.accel")}
    groups = [each for each in (servos, encoders, *imu_vectors.values()) if each]
    scales = [(name, [name], by) for name in encoders for by in (0.25, 0.5, 2, 4)]
    if described.gravity_sensors:
        scales += [
            ("imu.gyro", imu_vectors["imu.gyro"], 57.3),
            ("imu.accel", imu_vectors["imu.accel"], 0.102),
        ]
    sign = rng.choice([-1, 1])
    offsets = [(x, sign * rng.uniform(0.3, 0.7)) for x in servos]
    offsets += [(x, sign * rng.uniform(2.5, 4)) for x in imu_vectors["imu.accel"]]

    def pairs(names: list[str]) -> list[tuple[str, str]]:
        return [(a, b) for a in names for b in names if a < b]

    kinds = {
        "flipped": [({"flip": x}, [x]) for x in channels]
        + [({"flip_motor": x}, [x]) for x in motors],
        "swapped": [({"swap": x}, x) for each in groups for x in pairs(each)]
        + [({"swap_motors": x}, x) for x in pairs(motors)],
        "scale": [({"scale": x, "scale_by": by}, names) for x, names, by in scales],
        "offset": [({"offset": x, "offset_by": by}, [x]) for x, by in offsets],
        "dead": [({"dead": x}, [x]) for x in channels]
        + [({"dead_motor": x}, [x]) for x in described.actuators],
    }
    kind = str(rng.choice([kind for kind, cases in kinds.items() if cases]))
    faults, names = kinds[kind][rng.integers(len(kinds[kind]))]
    return faults, kind, set(names)


def random_cause(robot: str, rng: np.random.Generator) -> tuple[dict, str, set[str]]:
    """Draw a cause of failure. Return the mock's faults, the cause's kind and its channels."""
    described = policy_for(robot).metadata.robot
    at_s = rng.uniform(1, 4)
    sensor = str(
        rng.choice(
            [x for x in described.joint_channels if x not in described.integrated_actuators] or [""]
        )
    )
    match rng.choice(["wiring", "wiring", "delay", "weak", "friction", "sensor", "device"]):
        case "delay":
            return {"lag_s": rng.uniform(0.03, 0.1)}, "delay", set()
        case "weak":
            return {"motor_gain": rng.uniform(0.15, 0.55)}, "weak", set()
        case "friction":
            return {"friction": rng.uniform(5, 15)}, "friction", set()
        case "sensor" if sensor:
            kind = str(rng.choice(["stuck", "jump"]))
            return {kind: sensor, "sensor_at_s": at_s}, kind.replace("stuck", "dead"), {sensor}
        case "device":
            cases = [({"drop": 0.2}, "link"), ({"reset_at_s": at_s}, "reset")]
            if described.integrated_actuators:
                cases.append(({"servo_fault": "overheat"}, "heat"))
            return *cases[rng.integers(len(cases))], set()
    return wiring_mistake(robot, rng)


def one_report(seed: int) -> tuple[str, bool, str] | None:
    """Inject a cause. Return its kind, whether `report` ranked it first, and details.

    Returns None if the run didn't fail, or never started.
    """
    rng = np.random.default_rng(seed)
    robot = ROBOTS[seed % len(ROBOTS)]
    faults, kind, names = random_cause(robot, rng)
    task = cached_task(robot)
    ticks = list(
        itertools.islice(sample_setpoints(task.file, seed), round(10 * task.robot.rate_hz))
    )
    steer = bool(task.robot.setpoints) and (
        lambda t: ticks[min(round(t * task.robot.rate_hz), len(ticks) - 1)]
    )
    with device(robot, faults | wear(rng), seed) as (options, plant):
        plant.setpoints = [[x for each in tick.values() for x in each] for tick in ticks]
        try:
            ran = run(policy_for(robot), seconds=10, steer=steer, preflight=False, **options)
        except InputError:
            return None
        if not ran.ticks or (not ran.fault and plant.episodes[-1].success):
            return None
        causes = report(ran.log, ran.log.with_suffix(".html"), task=robot).causes
    right = bool(causes) and (causes[0].kind, set(causes[0].names)) == (kind, names)
    summary = [(each.kind, *each.names, round(each.strength, 2)) for each in causes[:3]]
    return kind, right, f"{robot}, {ran.ticks} ticks, {faults}: {summary}"


@app.command()
def reports(cases: int = 50, first_seed: int = 0) -> None:
    """Count how often `report` ranks the injected cause first, over this many failed runs."""
    results = []
    seeds = itertools.count(first_seed)
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        while len(results) < cases:
            results += filter(
                None, pool.map(one_report, itertools.islice(seeds, cases - len(results)))
            )
    for _, right, detail in results:
        if not right:
            print(f"  {detail}")
    counts = Counter((kind, right) for kind, right, _ in results)
    print({x: f"{counts[x, True]} of {counts[x, True] + counts[x, False]}" for x, _ in counts})
    print(f"The injected cause came first in {sum(x[1] for x in results)} of {cases}.")


RIG = {"lag_s": 0.03, "friction": 5, "motor_gain": 0.75}
RIG |= {"backlash": 0.005, "stiction": 0.01, "sag": 0.05}


def successes(policy: Path, seed: int, trials: int) -> int:
    """Count the successes in consecutive runs on one mock, whose link drops a few frames."""
    loaded = Policy.load(policy)
    verdicts = []
    with device("furuta", RIG | {"drop": 0.002}, seed) as (options, plant):
        for _ in range(trials):
            plant.physics.batch.qpos[0, 0] = 0  # As its operator would turn the arm back.
            ran = run(loaded, seconds=10, log=False, **options)
            verdicts.append(bool(plant.episodes[-1].success) and ran.stopped_by == "time")
    return sum(verdicts)


@app.command()
def rigs(count: int = 5, first_seed: int = 0, trials: int = 20, retrain: bool = True) -> None:
    """Repeat the sim-to-real tutorial on several mocks, each with different physics."""
    with TemporaryDirectory() as folder:
        stock = train("furuta", algo="ppo", out=Path(folder) / "stock", progress_bar=False).run
        policy = export(stock).policy
        for seed in range(first_seed, first_seed + count):
            with device("furuta", RIG, seed) as (options, plant):
                found = identify(policy, out=Path(folder) / f"rig-{seed}", **options)
            batch = plant.physics.batch
            drawn = plant.full_supply_gain[0, 0]
            truth = {"delay_s": batch.expand("actuator_delay")[0, 0], "motor.gain": drawn}
            truth |= {
                f"{x}.damping": batch.expand("dof_damping")[0, i]
                for i, x in enumerate(("arm", "pendulum"))
            }
            truth |= {
                f"{x}.inertia": 1 / batch.expanded("dof_invweight0")[0, i]
                for i, x in enumerate(("arm", "pendulum"))
            }
            errors = []
            for each in found.parameters:
                if each.name == "delay_s":
                    errors.append(f"delay {1000 * (each.value - truth[each.name]):+.1f} ms")
                elif each.name in truth:
                    error = f"{each.name} {each.value / truth[each.name] - 1:+.0%}"
                    errors.append(error if each.pinned else f"({error})")
            print(f"| {seed} | {', '.join(errors)} |", end="", flush=True)
            if retrain:
                out = Path(folder) / f"tuned-{seed}"
                tuned = train(
                    found.folder, init=stock, steps=RETRAINING_STEPS, out=out, progress_bar=False
                )
                before, after = (
                    successes(x, seed, trials) for x in (policy, export(tuned.run).policy)
                )
                print(f" {before} of {trials} | {after} of {trials} | {tuned.success}", end="")
            print(flush=True)


@app.command("long-log")
def long_log() -> None:
    """Time `report` on a six-minute log at 200 Hz, and on the same log repeated ten times."""
    with TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(BUNDLED["furuta"], Path(scratch) / "fast"))
        text = (folder / "robot.toml").read_text().replace("rate_hz = 50", "rate_hz = 200")
        (folder / "robot.toml").write_text(text)
        policy = export(train(folder, steps=1, out=folder / "run", progress_bar=False).run).policy
        short = folder / "short.mcap"
        long = folder / "long.mcap"
        with device(str(folder), {}, 0) as (options, _):
            ticks = excite(policy, seconds=360, log=short, **options).ticks
        with long.open("wb") as file:
            (writer := Writer(file)).start()
            writer.add_metadata("sim2wire", {"header": json.dumps(Log(short).header)})
            channel = writer.register_channel("/tick", "json", 0)
            rows = list(Log(short))
            for lap, row in itertools.product(range(10), rows):
                message = json.dumps(row | {"tick": row["tick"] + lap * ticks}).encode()
                writer.add_message(channel, 0, message, 0)
            writer.finish()
        del rows
        print("| Ticks | Seconds | Peak MB | The page, MB |")
        for log, count in ((short, ticks), (long, 10 * ticks)):
            page = POLICIES / f"{log.stem}.html"
            command = [sys.executable, "-m", "sim2wire", "report", log, "-o", page]
            began_s = time.perf_counter()
            peak_mb = int(subprocess.check_output([sys.executable, "-c", PEAK_KB, *command])) / 1024
            seconds = time.perf_counter() - began_s
            size_mb = page.stat().st_size / 1e6
            print(f"| {count:,} | {seconds:.1f} | {peak_mb:.0f} | {size_mb:.1f} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    app()
