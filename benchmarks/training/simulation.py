"""Measure steps per second in 256 environments: sim2wire, its physics alone, and EnvPool."""

import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch

from sim2wire.envs import load_task

NUM_ENVS = 256
STEPS = 100
ROUNDS = 3
ENVPOOL = """
import sys, time, envpool, numpy as np
env = envpool.make_gymnasium(sys.argv[1], num_envs={num_envs}, num_threads=int(sys.argv[2]))
actions = np.random.default_rng(0).uniform(-1, 1, ({steps}, {num_envs}, *env.action_space.shape))
env.reset()
began = time.perf_counter()
for action in actions:
    env.step(action)
print(time.perf_counter() - began)
""".format(num_envs=NUM_ENVS, steps=STEPS)  # noqa: UP032


def ours_and_bare(name: str) -> tuple[float, float, int]:
    """Return the seconds for sim2wire's steps and for the physics alone, and the thread count.

    Both take exactly the same steps, from the same states.
    """
    env = load_task(name).make_env(NUM_ENVS, 0, training=True)
    inner = gymnasium.make(name).unwrapped
    actions = (
        np.random.default_rng(0)
        .uniform(-1, 1, (STEPS, NUM_ENVS, inner.model.nu))
        .astype(np.float32)
    )
    env.reset()
    ours_s = bare_s = 0.0
    for action in actions:
        before = env.batch.state.copy()
        env.batch.ctrl = action
        began_s = time.perf_counter()
        env.batch.step(nstep=inner.frame_skip)
        bare_s += time.perf_counter() - began_s
        env.batch.state[:] = before
        began_s = time.perf_counter()
        env.step(torch.from_numpy(action))
        ours_s += time.perf_counter() - began_s
    return ours_s, bare_s, env.batch.nthread


def main() -> None:
    torch.set_num_threads(1)
    python = Path(__file__).parents[2] / ".venv-peers/bin/python"
    print("| Task | sim2wire | Bare physics | Share | EnvPool | Ratio |")
    for name in ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5"):
        times_s = []
        for _ in range(ROUNDS):
            ours_s, bare_s, threads = ours_and_bare(name)
            pool_s = float(subprocess.check_output([python, "-c", ENVPOOL, name, str(threads)]))
            times_s.append((ours_s, bare_s, pool_s))
        ours, bare, pool = NUM_ENVS * STEPS / np.median(times_s, axis=0)
        print(
            f"| {name} | {ours:,.0f} | {bare:,.0f} | {ours / bare:.0%} "
            f"| {pool:,.0f} | {ours / pool:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
