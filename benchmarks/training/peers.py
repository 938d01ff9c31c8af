"""Compare sim2wire with Stable-Baselines3 and SBX, one run at a time, each in its own process."""

import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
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
    "final_learning_rate_share": 1,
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
    ("Pendulum-v1", "sac", -200, 20_000, _SB3_OFF_POLICY | {"initial_temperature": 1.0}),
]
ZOO_A2C = {
    "envs": 8,
    "rollout": 5,
    "hidden": [64, 64],
    "gamma": 0.99,
    "learning_rate": 7e-4,
    "final_learning_rate_share": 1,
    "gae_lambda": 1,
    "entropy_bonus": 0,
}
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
    "final_learning_rate_share": 1,
    "relu": True,
    "normalise": True,
}


def launch(library, task, algo, seed, *rest) -> dict:
    with trainer(library, task, algo, *rest) as run:
        return run(seed)


@contextmanager
def trainer(library, task, algo, steps, until, settings, eval_every, limit_s=math.inf):
    """Start a training process, and yield a function that runs the job with a given seed.

    Only the first seed's time includes the process's one-off set-up.
    """
    job = {
        "library": library,
        "task": task,
        "algo": algo,
        "steps": steps,
        "until": until,
        "settings": settings,
        "eval_every": eval_every,
        "limit_s": limit_s,
    }
    program = (
        [HERE.parents[1] / ".venv-peers/bin/python", HERE / "peer_train.py"]
        if library in PEERS
        else [sys.executable, HERE / "own_train.py"]
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*program, json.dumps(job)], **pipes) as process:

        def run(seed: int) -> dict:
            print(seed, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


def seconds_to_score(runs: list[dict]) -> list[float]:
    """Return the runs' times to reach the score, sorted. A miss counts as infinity."""
    return sorted(run["curve"][-1][1] if run["reached"] else math.inf for run in runs)


def summary(runs: list[dict]) -> str:
    times = seconds_to_score(runs)
    return f"{statistics.median(times):.3g} ({times[0]:.3g} to {times[-1]:.3g})".replace(
        "inf", "miss"
    )


def median_s(runs: list[dict], *, peer: bool) -> float:
    """Return the median time to the score.

    A miss counts as infinity for sim2wire. For a peer it counts as the time used, which favours the
    peer.
    """
    times = [run["curve"][-1][1] for run in runs] if peer else seconds_to_score(runs)
    return statistics.median(times)


@app.command()
def score(
    seeds: int = 5, limit_s: float = 25, plot: Path = Path("score-against-time.png"), only: str = ""
):
    """Measure the seconds to a score, with both the peers' usual settings and our presets."""
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    print("| Case | Settings | sim2wire | SB3 | SBX | Ratio |")
    out_of_the_box = []
    for axis, (task, algo, until, steps, usual) in zip(axes.flat, CASES, strict=True):
        if only not in ("", algo):
            continue
        preset = new_config(load_task(task), algo, 0, {})
        tuned = preset.learner_config().model_dump()
        runs = {
            (library, kind): [] for kind in ("usual", "preset") for library in ("sim2wire", *PEERS)
        }
        for seed in range(seeds):
            for (library, kind), each in runs.items():
                settings = usual if kind == "usual" else tuned
                settings = settings | ({"normalise": kind == "preset"} if library in PEERS else {})
                every = preset.schedule.eval_every
                each.append(
                    launch(library, task, algo, seed, steps, until, settings, every, limit_s)
                )
        own_s = {}
        peer_s = {}
        for kind in ("usual", "preset"):
            own_s[kind] = median_s(runs["sim2wire", kind], peer=False)
            peer_s[kind] = min(median_s(runs[peer, kind], peer=True) for peer in PEERS)
            cells = " | ".join(summary(runs[library, kind]) for library in ("sim2wire", *PEERS))
            print(
                f"| {algo}, {task} | {kind} | {cells} | {peer_s[kind] / own_s[kind]:.1f} |",
                flush=True,
            )
        out_of_the_box.append(peer_s["usual"] / own_s["preset"])
        for colour, (name, each) in enumerate(runs.items()):
            for index, run in enumerate(each):
                _, times_s, scores = zip(*run["curve"], strict=True)
                axis.plot(
                    times_s,
                    scores,
                    f"C{colour}.-",
                    alpha=0.6,
                    label=None if index else ", ".join(name),
                )
        axis.axhline(until, color="grey", linestyle=":")
        axis.legend(fontsize="x-small")
        axis.set(title=f"{algo}, {task}", xscale="log", xlabel="seconds", ylabel="score")
    figure.savefig(plot, dpi=80)
    mean = math.prod(out_of_the_box) ** (1 / len(out_of_the_box))
    ratios = ", ".join(f"{each:.1f}" for each in out_of_the_box)
    print(f"Our presets against their usual settings: {ratios}; geometric mean {mean:.1f}")


@app.command()
def hopper(seeds: int = 3):
    """Train Hopper-v5 to a score of 2400. The zoo's PPO gets four times our median time."""
    runs = [
        launch("sim2wire", "Hopper-v5", "ppo", seed, None, 2400, {}, 50_000)
        for seed in range(seeds)
    ]
    print(f"sim2wire: {summary(runs)}", flush=True)
    limit_s = 4 * median_s(runs, peer=True)
    for peer in PEERS:
        run = launch(peer, "Hopper-v5", "ppo", 0, 1_000_000, 2400, ZOO_HOPPER, 25_000, limit_s)
        steps, time_s, _ = run["curve"][-1]
        best = max(score for _, _, score in run["curve"])
        print(
            f"{peer}: at best {best:.0f} in {steps:,} steps, {time_s:.0f} s of {limit_s:.0f}",
            flush=True,
        )


@app.command()
def a2c(seeds: int = 15, limit_s: float = 20):
    """Train CartPole-v1 to 475 against SB3, with the zoo's settings and ours. SBX has no A2C."""
    preset = new_config(load_task("CartPole-v1"), "a2c", 0, {})
    tuned = preset.learner_config().model_dump()
    for kind, settings in {"usual": ZOO_A2C, "preset": tuned}.items():
        ours = []
        theirs = []
        for seed in range(seeds):
            job = "CartPole-v1", "a2c", seed, 200_000, 475
            ours.append(launch("sim2wire", *job, settings, preset.schedule.eval_every))
            normalised = settings | {"normalise": kind == "preset"}
            theirs.append(launch("sb3", *job, normalised, preset.schedule.eval_every, limit_s))
        ratio = median_s(theirs, peer=True) / median_s(ours, peer=False)
        print(f"| a2c | {kind} | {summary(ours)} | {summary(theirs)} | {ratio:.1f} |", flush=True)


def steps_per_second(run: dict) -> float:
    """Return the rate after the first evaluation point, which leaves out compiling and warm-up."""
    first_steps, first_s, _ = run["curve"][0]
    last_steps, last_s, _ = run["curve"][-1]
    return (last_steps - first_steps) / (last_s - first_s)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


@app.command()
def same_work(seeds: int = 5, only: str = ""):
    """Measure steps per second and peak memory, with the same networks, batches and update rate.

    SB3 is much slower here, so it runs only once. Where the usual rollout is one step, a second row
    uses 16, because SBX then compiles its updates as one loop.
    """
    os.environ["JAX_COMPILATION_CACHE_DIR"] = (cache := tempfile.TemporaryDirectory()).name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"  # Compiling isn't timed here.
    print("| Case | sim2wire | SB3 | SBX | Ratio | Peak MB: sim2wire | SB3 | SBX |")
    for (task, algo, _, _, usual), width in itertools.product(CASES, (64, 256)):
        if only not in ("", algo):
            continue
        for rollout in sorted({usual["rollout"], max(usual["rollout"], 16)}):
            settings = usual | {"hidden": [width] * 2, "rollout": rollout}
            if algo != "ppo":
                settings["learning_starts"] = 64
            every = (512 if algo in ("ppo", "dqn") else 64) * (4 if width == 64 else 2)
            steps = 5 * every
            job = task, algo, steps, None, settings, every
            runs = {library: [] for library in ("sim2wire", *PEERS)}
            runs["sb3"].append(launch("sb3", task, algo, 0, *job[2:]))
            with trainer("sim2wire", *job) as own, trainer("sbx", *job) as theirs:
                for seed in range(seeds):
                    runs["sbx"].append(theirs(seed))
                    runs["sim2wire"].append(own(seed))
            rates = [list(map(steps_per_second, each)) for each in runs.values()]
            ours, sb3, sbx = map(statistics.median, rates)
            peaks = (f"{each[0]['peak_mb']:.0f}" for each in runs.values())
            cells = spread(rates[0]), f"{sb3:,.0f}", spread(rates[2]), f"{ours / max(sb3, sbx):.2f}"
            case = f"{algo}, {width}×{width}, rollout {rollout}"
            print(f"| {case} | {' | '.join([*cells, *peaks])} |", flush=True)
    cache.cleanup()


@app.command()
def growth():
    """Measure how time and memory grow with ten times the steps, the environments or the buffer."""
    base = {"envs": 16, "updates_per_step": 1 / 16, "buffer_size": 20_000}
    for name, steps, changes in [
        ("20,000 steps, 16 environments, a buffer of 20,000", 20_000, {}),
        ("10× the steps", 200_000, {}),
        ("10× the steps and the environments", 200_000, {"envs": 160}),
        ("10× the steps and the buffer", 200_000, {"buffer_size": 200_000}),
    ]:
        run = launch("sim2wire", "Pendulum-v1", "ddpg", 0, steps, None, base | changes, steps)
        print(f"| {name} | {run['curve'][-1][1]:.2f} s | {run['peak_mb']:.0f} MB |", flush=True)


if __name__ == "__main__":
    app()
