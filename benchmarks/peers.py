"""sim2wire beside Stable-Baselines3 and SBX. Each run is a process of its own, one at a time."""

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import typer

from sim2wire.envs import load_task
from sim2wire.train.config import new_config

HERE = Path(__file__).parent
PEERS = ("sb3", "sbx")
app = typer.Typer(help=__doc__, add_completion=False)

_SB3_OFF_POLICY = {
    "envs": 1,
    "rollout": 1,
    "updates_per_step": 1,
    "n_step": 1,
    "hidden": [64, 64],
    "batch_size": 256,
    "gamma": 0.99,
    "learning_rate": 1e-3,
    "tau": 0.005,
    "learning_starts": 100,
    "buffer_size": 1_000_000,
}
_SB3_PPO = {
    "hidden": [64, 64],
    "clip": 0.2,
    "entropy_bonus": 0,
    "max_gradient_norm": 0.5,
    "initial_std": 1,
}
# The task, the algorithm, the score, the steps allowed, and the peers' usual settings.
CASES = [
    (
        "CartPole-v1",
        "ppo",
        475,
        100_000,
        _SB3_PPO
        | {
            "envs": 8,
            "rollout": 32,
            "batch_size": 256,
            "gae_lambda": 0.8,
            "gamma": 0.98,
            "epochs": 20,
            "learning_rate": 1e-3,
        },
    ),
    (
        "CartPole-v1",
        "dqn",
        475,
        100_000,
        _SB3_OFF_POLICY
        | {
            "rollout": 256,
            "updates_per_step": 0.5,
            "hidden": [256, 256],
            "batch_size": 64,
            "learning_rate": 2.3e-3,
            "learning_starts": 1000,
            "target_every": 10,
            "final_epsilon": 0.04,
            "exploration_share": 0.08,
        },
    ),
    (
        "Pendulum-v1",
        "ddpg",
        -200,
        20_000,
        _SB3_OFF_POLICY | {"gamma": 0.98, "learning_starts": 1000, "noise_std": 0.1},
    ),
    ("Pendulum-v1", "sac", -200, 20_000, _SB3_OFF_POLICY),
]
# rl-baselines3-zoo's PPO for Hopper.
ZOO_HOPPER = {
    "envs": 1,
    "rollout": 512,
    "batch_size": 32,
    "gamma": 0.999,
    "learning_rate": 9.80828e-05,
    "entropy_bonus": 0.00229519,
    "clip": 0.2,
    "epochs": 5,
    "gae_lambda": 0.99,
    "max_gradient_norm": 0.7,
    "value_weight": 0.835671,
    "initial_std": math.exp(-2),
    "hidden": [256, 256],
    "relu": True,
    "normalise": True,
}


def launch(
    library, task, algo, seed, steps, until, settings, eval_every, limit_s=math.inf, **more
) -> dict:
    job = {
        "library": library,
        "task": task,
        "algo": algo,
        "seed": seed,
        "steps": steps,
        "until": until,
        "settings": settings,
        "eval_every": eval_every,
        "limit_s": limit_s,
        **more,
    }
    program = (
        [HERE.parent / ".venv-peers/bin/python", HERE / "peer_train.py"]
        if library in PEERS
        else [sys.executable, HERE / "own_train.py"]
    )
    finished = subprocess.run([*program, json.dumps(job)], capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr)
    return json.loads(finished.stdout.splitlines()[-1])


def seconds_to_score(runs: list[dict]) -> list[float]:
    """A run that misses the score never gets there."""
    return sorted(run["curve"][-1][1] if run["reached"] else math.inf for run in runs)


def summary(runs: list[dict]) -> str:
    times = seconds_to_score(runs)
    return f"{statistics.median(times):.3g} ({times[0]:.3g} to {times[-1]:.3g})".replace(
        "inf", "miss"
    )


@app.command()
def score(seeds: int = 5, limit_s: float = 30, plot: Path = Path("score-against-time.png")):
    """Seconds to a score. The peers run their own settings, and then ours."""
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    print("| Case | sim2wire | SB3 | SBX | Ratio | SB3, our settings | SBX, our settings | Ratio |")
    ratios = []
    for axis, (task, algo, until, steps, theirs) in zip(axes.flat, CASES, strict=True):
        preset = new_config(load_task(task), algo, 0, {})
        ours = preset.learner_config().model_dump() | {"normalise": False}
        entrants = {"sim2wire": ("sim2wire", {})}
        entrants |= {peer: (peer, theirs) for peer in PEERS}
        entrants |= {f"{peer}, our settings": (peer, ours) for peer in PEERS}
        runs = {name: [] for name in entrants}
        for seed in range(seeds):
            for name, (library, settings) in entrants.items():
                every = preset.schedule.eval_every
                runs[name].append(
                    launch(library, task, algo, seed, steps, until, settings, every, limit_s)
                )
        own, *others = (statistics.median(seconds_to_score(each)) for each in runs.values())
        # A peer that missed took at least the limit, or all its steps: count no more than that.
        spent = [
            statistics.median(run["curve"][-1][1] for run in each)
            for each in list(runs.values())[1:]
        ]
        others = [
            spent_s if math.isinf(time_s) else time_s
            for time_s, spent_s in zip(others, spent, strict=True)
        ]
        ratios.append((min(others[:2]) / own, min(others[2:]) / own))
        cells = [summary(each) for each in runs.values()]
        row = [
            f"{algo}, {task}",
            *cells[:3],
            f"{ratios[-1][0]:.1f}",
            *cells[3:],
            f"{ratios[-1][1]:.1f}",
        ]
        print(f"| {' | '.join(row)} |", flush=True)
        for colour, (name, each) in enumerate(runs.items()):
            for index, run in enumerate(each):
                _, times_s, scores = zip(*run["curve"], strict=True)
                axis.plot(times_s, scores, f"C{colour}.-", alpha=0.6, label=None if index else name)
        axis.axhline(until, color="grey", linestyle=":")
        axis.set(title=f"{algo}, {task}", xscale="log", xlabel="seconds", ylabel="score")
    axes[0, 0].legend()
    figure.savefig(plot, dpi=80)
    print(
        "Geometric means:",
        *(f"{statistics.geometric_mean(each):.1f}" for each in zip(*ratios, strict=True)),
    )


@app.command()
def hopper(seeds: int = 3):
    """Hopper-v5 to 2400, against the zoo's PPO, which is cut off at four times our median."""
    runs = [
        launch("sim2wire", "Hopper-v5", "ppo", seed, None, 2400, {}, 50_000)
        for seed in range(seeds)
    ]
    print(f"sim2wire: {summary(runs)}", flush=True)
    limit_s = 4 * statistics.median(seconds_to_score(runs))
    for peer in PEERS:
        run = launch(peer, "Hopper-v5", "ppo", 0, 1_000_000, 2400, ZOO_HOPPER, 25_000, limit_s)
        steps, time_s, _ = run["curve"][-1]
        best = max(score for _, _, score in run["curve"])
        print(
            f"{peer}: at best {best:.0f} in {steps:,} steps, {time_s:.0f} s of {limit_s:.0f}",
            flush=True,
        )


def steps_a_second(run: dict) -> float:
    """From the second mark on, when compiling and warming up are over."""
    (first_steps, first_s, _), (last_steps, last_s, _) = run["curve"][1], run["curve"][-1]
    return (last_steps - first_steps) / (last_s - first_s)


@app.command()
def same_work(seeds: int = 1):
    """Steps a second with the same networks, batch and updates a step, and the peak memory."""
    print("| Case | sim2wire | SB3 | SBX | Ratio | Peak MB: sim2wire | SB3 | SBX |")
    for task, algo, _, _, theirs in CASES:
        for width in (64, 256):
            settings = (
                theirs
                | {"hidden": [width] * 2}
                | ({} if algo == "ppo" else {"learning_starts": 100})
            )
            settings["rollout"] = max(settings["rollout"], 16)
            every = 1024 if algo in ("ppo", "dqn") else 256
            steps, rates, peaks = every * (12 if width == 64 else 6), [], []
            for library in ("sim2wire", *PEERS):
                runs = [
                    launch(library, task, algo, seed, steps, None, settings, every)
                    for seed in range(seeds)
                ]
                rates.append(statistics.median(map(steps_a_second, runs)))
                peaks.append(max(run["peak_mb"] for run in runs))
            cells = [
                *(f"{rate:.0f}" for rate in rates),
                f"{rates[0] / max(rates[1:]):.2f}",
                *(f"{peak:.0f}" for peak in peaks),
            ]
            print(f"| {algo}, {width}×{width} | {' | '.join(cells)} |", flush=True)


@app.command()
def growth():
    """Time at ten times the steps, the copies and the buffer."""
    base = {"envs": 16, "updates_per_step": 1 / 16, "buffer_size": 20_000}
    for name, steps, changes in [
        ("20,000 steps, 16 copies, a buffer of 20,000", 20_000, {}),
        ("10× the steps", 200_000, {}),
        ("10× the steps and the copies", 200_000, {"envs": 160}),
        ("10× the steps and the buffer", 200_000, {"buffer_size": 200_000}),
    ]:
        run = launch("sim2wire", "Pendulum-v1", "ddpg", 0, steps, None, base | changes, steps)
        print(f"| {name} | {run['curve'][-1][1]:.2f} s | {run['peak_mb']:.0f} MB |", flush=True)


@app.command()
def gpu():
    """Updates a second with CUDA graphs and in eager torch, and the scores that they reach."""
    for algo in ("ddpg", "sac"):
        settings = {
            "hidden": [256, 256],
            "batch_size": 256,
            "updates_per_step": 1,
            "learning_rate": 1e-3,
        }
        runs = [
            launch(
                "sim2wire",
                "Pendulum-v1",
                algo,
                0,
                12_000,
                1,
                settings | {"eager": eager},
                1000,
                device="cuda",
            )
            for eager in (False, True)
        ]
        rates, scores = [steps_a_second(run) for run in runs], [run["curve"][-1][2] for run in runs]
        print(
            f"| {algo} | {rates[0]:.0f} | {rates[1]:.0f} | {rates[0] / rates[1]:.1f} "
            f"| {scores[0]:.0f} | {scores[1]:.0f} |"
        )


if __name__ == "__main__":
    app()
