"""Measure how well `preflight` separates miswired robots from healthy ones."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer
from bundled import POLICIES, ROBOTS
from sim_to_real import device, policy_for, wear, wiring_mistake

from sim2wire.export import export
from sim2wire.runtime import preflight, run
from sim2wire.runtime.bringup.preflight.diagnosis import diagnose
from sim2wire.runtime.bringup.preflight.nudges import Responses
from sim2wire.scaffold import new
from sim2wire.spec.channels import ACCELERATION, ANGULAR_VELOCITY
from sim2wire.spec.policy_file.reference_responses import Nudge, ReferenceResponses
from sim2wire.spec.robot import Robot
from sim2wire.train import train

app = typer.Typer()
Robots = typer.Argument(ROBOTS, help="Bundled robots, or the folders that `prepare` made.")


@app.command()
def prepare(folder: Path, model: Path | None = None) -> None:
    """Export an untrained policy for a robot. With --model, first make an arm from that model."""
    if model and not folder.exists():
        new(folder, model, servos="STS3215")
    with TemporaryDirectory() as scratch:
        settings = {"envs": 2, "eval_episodes": 1}
        trained = train(folder, steps=1, settings=settings, out=scratch, progress_bar=False)
        export(trained.run, POLICIES / f"{folder.name}.onnx")


def tally(one_case: Callable[..., tuple[str, str]], cases: Iterable, usual: set[str]) -> dict:
    """Run the cases, count each verdict, and print the cases whose verdict is not in `usual`."""
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        results = list(pool.map(one_case, cases))
    for verdict, detail in results:
        if verdict not in usual:
            print(f"  {verdict}: {detail}")
    return dict(Counter(verdict for verdict, _ in results))


def one_preflight(robot: str, loss: float, faulty: bool, seed: int) -> tuple[str, str]:
    """Run a preflight on one random robot. Return the verdict, and details for printing."""
    rng = np.random.default_rng(seed)
    faults, kind, names = wiring_mistake(robot, rng) if faulty else ({}, "", set())
    link = {"drop" if seed % 2 else "corrupt": loss}
    with device(robot, faults | wear(rng) | link, seed) as (options, _):
        result = preflight(policy_for(robot), log=False, **options)
    summary = result.fault or " ".join(each.problem for each in result.findings)
    detail = f"seed {seed}, {faults} {summary}"
    if result.stopped_by:
        return f"stopped by {result.stopped_by}", detail
    if result.passed:
        return "missed" if faulty else "passed", detail
    if not result.findings:
        admitted = any(name in each for each in result.unchecked for name in names)
        return "not checked" if admitted else "not checked, for another reason", detail
    if not faulty:
        return "false alarm", detail
    first = result.findings[0]
    is_motor = any(key.endswith(("motor", "motors")) for key in faults)
    parts = "servo", "motor" if is_motor else "sensor"
    is_right = (first.kind, set(first.names)) == (kind, names) and first.part in parts
    return "named" if is_right else "named another mistake", detail


@app.command()
def mistakes(
    robots: list[str] = Robots, cases: int = 50, loss: float = 0, first_seed: int = 0
) -> None:
    """Count the verdicts on healthy and on miswired robots, each with random physics and wear.

    With --loss, half of the cases drop that fraction of frames, and the other half corrupt it.
    """
    for robot, faulty in itertools.product(robots, (False, True)):
        seeds = range(first_seed + cases * faulty, first_seed + cases * (faulty + 1))
        one_case = partial(one_preflight, robot, loss, faulty)
        counts = tally(one_case, seeds, {"named", "passed", "not checked"})
        print(f"{robot}, {'miswired' if faulty else 'healthy'}: {counts}", flush=True)


def one_unattended_run(robot: str, case: tuple[dict, int]) -> tuple[str, str]:
    faults, seed = case
    policy = policy_for(robot)
    setpoints = {
        name: [np.mean(each) for each in setpoint.columns(name).values()]
        for name, setpoint in policy.metadata.robot.setpoints.items()
    }
    with device(robot, faults | wear(np.random.default_rng(seed)), seed) as (options, _):
        result = run(policy, seconds=0.1, setpoints=setpoints, log=False, **options)
    return "RAN" if result.ticks else result.stopped_by, f"seed {seed}, {faults} {result.fault}"


@app.command()
def unattended(robots: list[str] = Robots, draws: int = 2, first_seed: int = 0) -> None:
    """Check that `run --yes` refuses every reversed channel and every swapped pair."""
    for robot in robots:
        described = policy_for(robot).metadata.robot
        sensors = [
            name for name in described.sensor_channels if name not in described.integrated_actuators
        ]
        motors = [
            name for name in described.actuators if name not in described.integrated_actuators
        ]
        kinds = [
            [x for x in sensors if described.sensor_channels[x].quantity == quantity]
            for quantity in (ANGULAR_VELOCITY, ACCELERATION)
        ]
        kinds += [
            [x for x in sensors if x in described.joint_channels],
            list(described.integrated_actuators),
        ]
        faults = [{"flip": name} for name in described.sensor_channels]
        faults += [{"flip_motor": name} for name in motors]
        faults += [{"swap": x} for names in kinds for x in itertools.combinations(names, 2)]
        faults += [{"swap_motors": x} for x in itertools.combinations(motors, 2)]
        cases = zip(faults * draws, itertools.count(first_seed))
        counts = tally(partial(one_unattended_run, robot), cases, {"preflight", "not-checked"})
        print(f"{robot}: {counts}", flush=True)


@app.command()
def diagnosis() -> None:
    """Time the diagnosis of two swapped motors, on robots with up to 128 coupled joints."""
    encoder = {"kind": "encoder", "joint": "", "unit": "rad", "counts_per_turn": 4096}
    motor = {"unit": "V", "range": (-1, 1), "safe": "off"}
    for count in (8, 40, 128):
        robot = Robot(
            name="many",
            rate_hz=50,
            sensors={f"e{x}": encoder | {"range": (-1, 1)} for x in range(count)},
            actuators={f"m{x}": motor for x in range(count)},
        )
        rng = np.random.default_rng(0)
        answers = 0.3 * np.eye(count)[..., None] + rng.normal(0, 0.02, (count, count, 8))
        expected = ReferenceResponses(
            topples=False,
            nudges=dict.fromkeys(robot.actuators, Nudge(size=1, ticks=2)),
            rest=np.zeros((24, count)).tolist(),
            answers=(rng.uniform(0.8, 1.2, (24, 1, 1, 1)) * answers).tolist(),
        )
        answers[[1, 5]] = answers[[5, 1]]
        began_s = time.perf_counter()
        found = diagnose(robot, expected, Responses(np.zeros(count), np.zeros(count), answers))
        print(f"{count} motors: {time.perf_counter() - began_s:.1f} s, {found.mistakes}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    app()
