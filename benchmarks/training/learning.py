"""Check that training works: train, export, and score the policy on a simulated device."""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time

import typer

from sim2wire.analysis import evaluate
from sim2wire.envs import MockDevice, load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.export import export
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.hardware.mock.server import serve
from sim2wire.runtime import Policy, run
from sim2wire.spec.interrupts import StopRequest
from sim2wire.train import train

app = typer.Typer(help=__doc__, add_completion=False)

# The task, the algorithm, and the seconds that hold 20 whole episodes (40 of Pendulum).
GYMNASIUM_CASES = [
    ("CartPole-v1", "ppo", 200),
    ("CartPole-v1", "dqn", 200),
    ("Pendulum-v1", "ddpg", 400),
    ("InvertedPendulum-v5", "ddpg", 800),
    ("InvertedPendulum-v5", "ppo", 800),
]
LEGGED_CASES = [
    ("Hopper-v5", "ppo", 2700),
    ("Walker2d-v5", "ppo", 3800),
    ("HalfCheetah-v5", "sac", 6200),
]
UNTUNED_CASES = [
    ("MountainCar-v0", "dqn"),
    ("InvertedDoublePendulum-v5", "ddpg"),
    ("InvertedDoublePendulum-v5", "ppo"),
    ("Reacher-v5", "td3"),
    ("Reacher-v5", "sac"),
]
FURUTA_CASES = [
    ("ddpg", False),
    ("td3", False),
    ("sac", False),
    ("ppo", False),
    ("ppo", True),
    ("dqn", True),
]
# The fraction of frames that a link loses, in each direction.
LINK_LOSSES = (0.0, 0.02)


def through_the_port(task, algo, seed, seconds, settings=None):
    with tempfile.TemporaryDirectory() as out, MockDevice(task, lockstep=True, seed=seed) as device:
        trained = train(task, algo=algo, seed=seed, settings=settings, out=out, progress_bar=False)
        run(export(out).policy, device.port, seconds=seconds, yes=True, log=False, preflight=False)
        return trained, device.finish()


@app.command()
def gymnasium(seeds: int = 5):
    """Measure the scores on Gymnasium's tasks, with the default settings."""
    for task, algo, seconds in GYMNASIUM_CASES:
        results = [through_the_port(task, algo, seed, seconds) for seed in range(seeds)]
        scores = [report.score for _, report in results]
        train_s = statistics.median(trained.train_seconds for trained, _ in results)
        print(
            f"| {task} | {algo} | {statistics.median(scores):.0f} "
            f"| {min(scores):.0f} to {max(scores):.0f} | {train_s:.1f} |",
            flush=True,
        )


@app.command()
def furuta(seeds: int = 5):
    """Count the seeds that balance the pendulum, for each algorithm with its default settings."""
    for algo, discrete in FURUTA_CASES:
        settings = {"discrete": discrete}
        results = [through_the_port("furuta", algo, seed, 10, settings) for seed in range(seeds)]
        balanced = sum(report.episodes[0].success for _, report in results)
        train_s = statistics.median(trained.train_seconds for trained, _ in results)
        actions = "levels" if discrete else "continuous"
        print(f"| {algo} | {actions} | {balanced} of {seeds} | {train_s:.1f} |", flush=True)


def balances(policy, task, loss, seed):
    """Return whether the policy balances in one lockstep run through a pty.

    The mock runs in a thread, which starts faster than a process.
    """
    plant, simulated_robot = make_simulated_robot(task, {"drop": loss}, seed, lockstep=True)
    outlet = choose_mock_port(None, None, 0)
    stop = StopRequest()
    outlet.plug_in()
    thread = threading.Thread(target=serve, args=({simulated_robot.devices["board"]: outlet}, stop))
    thread.start()
    try:
        result = run(policy, outlet.name, seconds=10, yes=True, log=False, preflight=False)
    finally:
        stop.request()
        thread.join()
        outlet.unplug()
    return result.stopped_by == "time" and bool(plant.episodes[0].success)


@app.command()
def links(algos: str = "ddpg,ppo,dqn", seeds: int = 5, first_seed: int = 0, trials: int = 20):
    """Count how often the pendulum balances over a perfect link and one that loses 2% of frames.

    Each trial draws new physical parameters. A trial that the guard stops counts as a failure.
    """
    task = load_task("furuta")
    for algo in algos.split(","):
        counts = {loss: [] for loss in LINK_LOSSES}
        times_s = []
        for seed in range(first_seed, first_seed + seeds):
            with tempfile.TemporaryDirectory() as out:
                trained = train("furuta", algo=algo, seed=seed, out=out, progress_bar=False)
                policy = Policy.load(export(out).policy)
            times_s.append(trained.train_seconds)
            physics_seeds = range(10_000 + seed * trials, 10_000 + (seed + 1) * trials)
            for loss, balanced in counts.items():
                balanced.append(sum(balances(policy, task, loss, x) for x in physics_seeds))
        cells = [f"{sum(x)} of {seeds * trials} (by seed: {x})" for x in counts.values()]
        print(f"| {algo} | {' | '.join(cells)} | {statistics.median(times_s):.1f} |", flush=True)


def scored_from_the_file(task, algo, until=None):
    with tempfile.TemporaryDirectory() as out:
        settings = {"eval_episodes": 10}
        trained = train(
            task, algo=algo, until=until, settings=settings, out=out, progress_bar=False
        )
        scored = evaluate(export(out).policy, seed=1)
    print(
        f"| {task} | {algo} | {scored.score:.1f} ± {scored.std:.1f} | {trained.steps:,} "
        f"| {trained.train_seconds:.0f} |",
        flush=True,
    )


@app.command()
def legged():
    """Train each legged task once, up to a target score, and score it on 20 new episodes."""
    for case in LEGGED_CASES:
        scored_from_the_file(*case)


@app.command()
def untuned():
    """Train once with the general defaults on each of some tasks that have no preset."""
    for case in UNTUNED_CASES:
        scored_from_the_file(*case)


@app.command()
def demo(seeds: int = 10):
    """Run the whole demo in real time, and measure its wall-clock time."""
    balanced = 0
    times_s = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as out:
            began_s = time.perf_counter()
            command = [sys.executable, "-m", "sim2wire", "demo", f"--seed={seed}", "--json"]
            finished = subprocess.run([*command, f"--out={out}"], capture_output=True)
        times_s.append(time.perf_counter() - began_s)
        balanced += json.loads(finished.stdout)["balanced"]
    print(
        f"{balanced} of {seeds} balanced, in a median of {statistics.median(times_s):.1f} s "
        f"({min(times_s):.1f} to {max(times_s):.1f})"
    )


if __name__ == "__main__":
    app()
