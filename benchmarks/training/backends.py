"""Compare MuJoCo Warp with the CPU back end: steps per second, and seconds to reach a score.

Warp runs on a CUDA GPU if there is one, and otherwise on one CPU core.
"""

import time
from contextlib import closing
from tempfile import TemporaryDirectory

import torch
import typer

from sim2wire.envs import load_task
from sim2wire.train import train

WARP = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_A_GPU = WARP.type == "cuda"
TASKS = ["furuta", "balancer", "arm", "quadruped", "Hopper-v5", "Ant-v5"]
NUM_ENVS = [256, 4096] if ON_A_GPU else [256]
SCORES = {"furuta": 400} | ({"balancer": 830, "arm": 330, "quadruped": 400} if ON_A_GPU else {})
WARM_UP = 3
TICKS = 30


def steps_per_second(name: str, num_envs: int, warp: torch.device | None) -> float:
    task = load_task(name)
    low, high = torch.tensor([each.range for each in task.robot.actuators.values()]).T
    commands = (low + high) / 2 + (high - low) / 10 * torch.randn(
        WARM_UP + TICKS, num_envs, len(low)
    )
    with closing(task.make_env(num_envs, 0, training=True, warp=warp)) as env:
        times_s = []
        for command in commands.to(env.reset().device):
            float(env.step(command).reward[0])  # Reading a value waits for the GPU.
            times_s.append(time.perf_counter())
    return num_envs * TICKS / (times_s[-1] - times_s[WARM_UP - 1])


def seconds_to(score: float, name: str, backend: str) -> str:
    with TemporaryDirectory() as out:
        result = train(name, until=score, backend=backend, out=out, progress_bar=False)
    return f"{result.train_seconds:.1f}" if result.reached else f"a miss, at {result.score:.0f}"


def main() -> None:
    print(f"Warp is on {torch.cuda.get_device_name() if ON_A_GPU else 'the CPU'}.")
    print("| Task | Environments | Steps per second: CPU | Warp |")
    torch.set_num_threads(1)
    for name in TASKS:
        for num_envs in NUM_ENVS:
            rates = (f"{steps_per_second(name, num_envs, warp):,.0f}" for warp in (None, WARP))
            print(f"| {name} | {num_envs} | {' | '.join(rates)} |", flush=True)
    print("| Task | Score | Seconds, once compiled: CPU | Warp |")
    for name, score in SCORES.items():
        times = (seconds_to(score, name, backend) for backend in ("cpu", "warp"))
        print(f"| {name} | {score} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
