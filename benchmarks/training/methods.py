"""Measure the score and the time of each method on CartPole, and the speed of the tabular ones."""

import resource
import statistics
import tempfile
import time

import gymnasium
import numpy as np
import typer
from scipy import sparse

from sim2wire.analysis import evaluate
from sim2wire.export import export
from sim2wire.train import train
from sim2wire.train.tabular import prediction
from sim2wire.train.tabular.bandits import Testbed
from sim2wire.train.tabular.planning import Model, policy_iteration, value_iteration

app = typer.Typer(help=__doc__, add_completion=False)

NEURAL = ("reinforce", "actor-critic", "a2c", "a3c", "acer", "dqn", "ppo")
TABULAR = ("q-learning", "sarsa", "sarsa-lambda")


def timed(work):
    began_s = time.perf_counter()
    return work(), time.perf_counter() - began_s


@app.command()
def cartpole(seeds: int = 5):
    """Train until an evaluation scores 500, and score the exported file on fresh episodes."""
    print("| Method | Median score | Lowest | Steps | Seconds | Steps per second |")
    for algo in (*NEURAL, *TABULAR):
        scores = []
        runs = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as out:
                options = {"seed": seed, "until": 500, "out": out, "progress_bar": False}
                runs.append(train("CartPole-v1", algo=algo, device="cpu", **options))
                scores.append(evaluate(export(out).policy, seed=100).score)
        steps, seconds = ([getattr(run, key) for run in runs] for key in ("steps", "train_seconds"))
        print(
            f"| {algo} | {statistics.median(scores):.0f} | {min(scores):.0f} "
            f"| {statistics.median(steps):,} | {statistics.median(seconds):.2f} "
            f"| {sum(steps) / sum(seconds):,.0f} |",
            flush=True,
        )


def slippery_grid(side: int) -> Model:
    """Return a grid in which 80% of moves go as intended, and the rest slip to either side.

    One cell in each 50 × 50 block gives a reward.
    """
    row, column = np.divmod(np.arange(side**2, dtype=np.int32), side)
    moves = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    near = [(row + y).clip(0, side - 1) * side + (column + x).clip(0, side - 1) for y, x in moves]
    reached = np.stack(near, 1)[:, (np.arange(4)[:, None] + [-1, 0, 1]) % 4].ravel()
    odds = np.tile([0.1, 0.8, 0.1], 4 * side**2)
    starts = np.arange(0, len(reached) + 1, 3, np.int32)
    rewards = np.zeros((side**2, 4))
    rewards[(row % 50 == 0) & (column % 50 == 0)] = 1
    return Model(sparse.csr_array((odds, reached, starts)), rewards)


@app.command()
def planning(gamma: float = 0.9):
    """Time value iteration on sparse grids of increasing size."""
    print("| States | Transitions | Sweeps | Seconds | ns per transition and sweep | Peak MB |")
    for side in (100, 316, 1000):
        model = slippery_grid(side)
        plan, seconds = timed(lambda model=model: value_iteration(model, gamma))
        count = model.transitions.nnz
        peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(
            f"| {model.states:,} | {count:,} | {plan.iterations} | {seconds:.2f} "
            f"| {seconds / plan.iterations / count * 1e9:.2f} | {peak_kb * 1024 / 1e6:.0f} |",
            flush=True,
        )


@app.command()
def others():
    """Time bandits, planners and prediction, each on a small job and on one ten times as large."""
    taxi = Model.from_gymnasium("Taxi-v4")
    lake = gymnasium.make("FrozenLake8x8-v1")
    episodes = list(prediction.play_episodes(lake, np.full((64, 4), 0.25), 10_000))
    grids = {1: slippery_grid(32), 10: slippery_grid(101)}
    jobs = {
        "ε-greedy: 2,000 runs of 1,000 steps": lambda x: Testbed(runs=2000 * x).play(epsilon=0.1),
        "UCB: the same": lambda x: Testbed(runs=2000 * x).play(ucb=2),
        "Value iteration: 1,024 states": lambda x: value_iteration(grids[x], 0.99),
        "Policy iteration: 1,024 states": lambda x: policy_iteration(grids[x], 0.99),
        "Monte Carlo: 1,000 episodes": lambda x: prediction.monte_carlo(
            episodes[: 1000 * x], 64, 1
        ),
        "TD(λ): the same": lambda x: prediction.temporal_difference(
            episodes[: 1000 * x], 64, 1, lam=0.8
        ),
    }
    for name, job in jobs.items():
        times = (f"{timed(lambda x=x, job=job: job(x))[1]:.2f}" for x in (1, 10))
        print(f"| {name} | {' | '.join(times)} |", flush=True)
    for planner in (value_iteration, policy_iteration):
        print(f"{planner.__name__} on Taxi: {timed(lambda p=planner: p(taxi, 0.99))[1]:.3f} s")


if __name__ == "__main__":
    app()
