"""Measure the bundled robots: training time, success through a port, and simulation speed."""

import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer
from imageio_ffmpeg import get_ffmpeg_exe

from sim2wire.analysis import evaluate
from sim2wire.analysis.trial import trial
from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.runtime import Policy
from sim2wire.spec.robot import BOARD
from sim2wire.train import train
from sim2wire.train.capture import CheckedCall

ROBOTS = ["furuta", "balancer", "arm", "quadruped"]
POLICIES = Path("build/robots")
NUM_ENVS = 256
STEPS = 600
# Training draws its seeds from a SeedSequence, so it never used these.
FIRST_SEED = 9000
IN_LOCKSTEP = 40
IN_REAL_TIME = 10

app = typer.Typer()


@app.command()
def learn(robots: list[str] = typer.Argument(ROBOTS), seed: int = 0) -> None:  # noqa: B008
    """Train each robot with its preset, and export its policy to build/robots."""
    print("| Robot | Algorithm | Steps | Seconds | Success in simulation |")
    for robot in robots:
        with TemporaryDirectory() as folder:
            began_s = time.perf_counter()
            result = train(robot, seed=seed, out=folder, progress_bar=False)
            seconds = time.perf_counter() - began_s
            export(result.run, POLICIES / f"{robot}.onnx")
        print(
            f"| {robot} | {result.algorithm} | {result.steps:,} | {seconds:.0f} "
            f"| {result.success:.0%} |",
            flush=True,
        )


def one_trial(robot: str, real_time: bool, seed: int) -> tuple[bool, float | None, str]:
    """Return one trial's success, its error, and the reason that it stopped."""
    policy = POLICIES / f"{robot}.onnx"
    described = Policy.load(policy).metadata.robot
    # A mock bus always simulates its baud rate, but a mock microcontroller does so only on request.
    faults = (
        {"device": BOARD, "baud": described.baud} if BOARD in described.split_by_device() else {}
    )
    # An arm starts from wherever it has sagged to.
    if not described.gravity_sensors and described.integrated_actuators:
        faults["unheld"] = True
    with TemporaryDirectory() as folder:
        stem = Path(folder) / "trial"
        result = trial(policy, robot, stem, faults=faults, seed=seed, real_time=real_time)
    return bool(result.success), result.error, result.run.stopped_by


@app.command()
def trials(robots: list[str] = typer.Argument(ROBOTS)) -> None:  # noqa: B008
    """Run the policies from `learn` on mocks, through a port, for ten seconds per trial."""
    print("| Robot | In lockstep | In real time | Mean error | Faults |")
    seeds = range(FIRST_SEED, FIRST_SEED + IN_LOCKSTEP + IN_REAL_TIME)
    for robot in robots:
        with ProcessPoolExecutor(2, get_context("fork")) as pool:
            stepped = list(pool.map(partial(one_trial, robot, False), seeds[:IN_LOCKSTEP]))
        timed = [one_trial(robot, True, seed) for seed in seeds[IN_LOCKSTEP:]]
        errors = [error for _, error, _ in stepped + timed if error is not None]
        faults = [cause for _, _, cause in stepped + timed if cause != "time"]
        counts = (f"{sum(x[0] for x in each)} of {len(each)}" for each in (stepped, timed))
        error = f"{statistics.fmean(errors):.3g}" if errors else ""
        print(f"| {robot} | {' | '.join(counts)} | {error} | {faults or 'none'} |", flush=True)


@app.command()
def speed(robots: list[str] = typer.Argument(ROBOTS)) -> None:  # noqa: B008
    """Compare the training environment's speed with that of MuJoCo alone, on the same steps."""
    torch.set_num_threads(1)
    print("| Robot | Steps per second | MuJoCo alone | Ratio |")
    for robot in robots:
        task = load_task(robot)
        env = task.make_env(NUM_ENVS, 0, training=True, privileged=True, capture=CheckedCall)
        batch = env.physics.batch
        action_pipeline = task.action_pipeline()
        observation = env.reset()
        substeps = round(task.robot.period_s / batch.model.opt.timestep)
        actions = np.random.default_rng(0).normal(0, 0.4, (STEPS, NUM_ENVS, action_pipeline.size))
        ours_s = bare_s = 0.0
        for index, action in enumerate(torch.from_numpy(actions).float()):
            command = action_pipeline(action, observation[:, : len(task.inputs)])
            before = batch.state.copy()
            batch.ctrl[:, task.model.control_addresses] = command.numpy()
            began_s = time.perf_counter()
            batch.step(nstep=substeps)
            physics_s = time.perf_counter() - began_s
            batch.state[:] = before
            began_s = time.perf_counter()
            observation = env.step(command).observation
            if index > 0:  # The first step includes the time to capture it.
                ours_s += time.perf_counter() - began_s
                bare_s += physics_s
        ours, bare = (NUM_ENVS * (STEPS - 1) / each for each in (ours_s, bare_s))
        print(f"| {robot} | {ours:,.0f} | {bare:,.0f} | {ours / bare:.0%} |", flush=True)


@app.command()
def films(robots: list[str] = typer.Argument(ROBOTS[1:])) -> None:  # noqa: B008
    """Record the README's animations, with the policies from `learn`."""
    small = "fps=12.5,scale=240:-1,split[a][b];[a]palettegen=48[p];[b][p]paletteuse=dither=none"
    for robot in robots:
        evaluate(POLICIES / f"{robot}.onnx", episodes=1, video=(video := POLICIES / f"{robot}.mp4"))
        options = "-y", "-loglevel", "error", "-t", "6", "-i", video, "-vf", small
        subprocess.run([get_ffmpeg_exe(), *options, f"docs/images/{robot}.gif"], check=True)


if __name__ == "__main__":
    app()
