"""On a GPU, compare captured updates with eager ones, and find the size at which it beats a CPU."""

import statistics
import tempfile
import time

import torch
import typer

from sim2wire.envs import load_task
from sim2wire.train import train
from sim2wire.train.algorithms.registry import ALGORITHMS
from sim2wire.train.capture import Capturer
from sim2wire.train.capture.trees import mapped
from sim2wire.train.core.collector import Collector
from sim2wire.train.core.learner import LearnerContext

TASK = "Pendulum-v1"
SETTINGS = {"hidden": (256, 256), "batch_size": 256, "learning_starts": 0}


def updates_per_second(algo: str, device: str, eager: bool, updates: int) -> float:
    task = load_task(TASK)
    config = ALGORITHMS[algo].config(**SETTINGS)
    collector = Collector(task, config.envs, 0, eager=eager)
    context = LearnerContext(collector, Capturer(torch.device(device), eager), torch.Generator())
    learner = ALGORITHMS[algo].learner(config, context)
    learner.advance(0)
    weights, scaler, batch = mapped(torch.clone, learner.update.call.captured.arguments)
    batches = mapped(lambda each: each.expand(updates, *each.shape), batch)
    began_s = time.perf_counter()
    _, metrics = learner.update(weights, scaler, batches)
    float(metrics[0])  # Waits for the GPU.
    return updates / (time.perf_counter() - began_s)


def score(algo: str, device: str, eager: bool, seed: int, steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        options = {
            "seed": seed,
            "steps": steps,
            "device": device,
            "out": out,
            "progress_bar": False,
        }
        return train(TASK, algo=algo, settings=SETTINGS | {"eager": eager}, **options).score


def seconds(device: str, width: int, batch_size: int) -> float:
    """Return the time for 2,000 DDPG updates, including set-up."""
    settings = SETTINGS | {"hidden": (width, width), "batch_size": batch_size, "eval_every": 4000}
    with tempfile.TemporaryDirectory() as out:
        options = {"steps": 4000, "device": device, "out": out, "progress_bar": False}
        return train(TASK, algo="ddpg", settings=settings, **options).train_seconds


def main(device: str = "cuda", updates: int = 1000, seeds: int = 3, steps: int = 6000):
    print("| Algorithm | Captured | Eager | Ratio | Median score, captured | Eager |")
    for algo in ("ddpg", "sac"):
        fast, slow = (updates_per_second(algo, device, eager, updates) for eager in (False, True))
        runs = (
            [score(algo, device, e, seed, steps) for seed in range(seeds)] for e in (False, True)
        )
        scores = (f"{statistics.median(each):.0f}" for each in runs)
        print(f"| {algo} | {fast:.0f} | {slow:.0f} | {fast / slow:.1f} | {' | '.join(scores)} |")
    print("| Width | Batch | Seconds on the CPU | On the GPU |")
    for width, batch_size in [(64, 64), (64, 256), (128, 128), (256, 64), (256, 256), (512, 1024)]:
        times = (f"{seconds(each, width, batch_size):.2f}" for each in ("cpu", device))
        print(f"| {width} | {batch_size} | {' | '.join(times)} |")


if __name__ == "__main__":
    typer.run(main)
