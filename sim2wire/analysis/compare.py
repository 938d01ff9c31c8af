"""`compare`: train several methods over several seeds on one task, and tabulate and plot them."""

import csv
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sim2wire._util.files import atomic_replacement
from sim2wire._util.key_value import parse_pairs
from sim2wire.analysis.learning_curves import Curve, draw_bands, mean_and_margin
from sim2wire.envs.loading import load_task
from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError, TrainingError, suggest
from sim2wire.spec.validation import check_seed
from sim2wire.train import train
from sim2wire.train.config import new_config, setting_names
from sim2wire.train.devices import check_device
from sim2wire.train.runs.curves import read_curves
from sim2wire.train.runs.run_folder import make_empty_folder, plain_folder_name

MAX_RUNS = 1000


@dataclass(frozen=True)
class MethodSummary:
    """One method's results over all of its seeds: a row of the table."""

    method: str
    runs: int
    """The number of training runs that finished."""
    score: float
    """The mean over seeds of each run's last evaluation."""
    margin: float | None
    """Half the width of that mean's 95% confidence interval. None for a single seed."""
    best_score: float
    """The mean over seeds of each run's best evaluation. `export` takes that checkpoint."""
    reached: int
    """How many seeds met `until`."""
    steps: float
    """The median number of environment steps in a run."""
    train_seconds: float
    """The median training time of a run."""


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`: a summary of each method, and the files that were written."""

    methods: list[MethodSummary]
    failures: list[str]
    """One message for each training run that failed."""
    seeds: int
    folder: Path
    table: Path
    plot: Path


def compare(
    task: str | Path,
    algos: Sequence[str],
    *,
    seeds: int = 5,
    seed: int = 0,
    steps: int | None = None,
    until: float | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    progress_bar: bool = True,
) -> Comparison:
    """Train each of `algos` on `task` with several seeds, and write a table and a plot.

    Each of `algos` is an algorithm's name, optionally followed by its own settings, as in
    `dqn:double=false:n_step=1`. Each of `settings` applies to every method that has that setting.
    The runs are trained one at a time, so that their times are comparable.
    """
    algos = [algos] if isinstance(algos, str) else list(dict.fromkeys(algos))
    if not (seeds > 0 and 0 < len(algos) * seeds <= MAX_RUNS):
        raise InputError(
            "A comparison needs at least one method and at least one seed. It can have at most "
            f"{MAX_RUNS} training runs. Change --algo or --seeds."
        )
    check_seed(seed)
    check_seed(seed + seeds - 1)
    given = {key: value for key, value in (("steps", steps), ("until", until)) if value is not None}
    loaded = load_task(task)
    plans = _plans(loaded, algos, {**(settings or {}), **given}, device)
    folder = make_empty_folder(Path(out) if out else None, f"{loaded.robot.name}-compare")

    results: dict[str, list[Any]] = {method: [] for method in plans}
    comparison = Comparison([], [], seeds, folder, folder / "table.csv", folder / "scores.png")
    jobs = [(method, each) for each in range(seed, seed + seeds) for method in plans]
    try:
        for method, run_seed in tqdm(jobs, desc="compare", unit="run", disable=not progress_bar):
            algo, own = plans[method]
            name = f"{algos.index(method) + 1}-{plain_folder_name(method)[:80]}"
            options: dict[str, Any] = {"seed": run_seed, "device": device, "progress_bar": False}
            try:
                run = folder / name / f"seed-{run_seed}"
                results[method].append(train(task, algo=algo, settings=own, out=run, **options))
            except TrainingError as error:
                comparison.failures.append(f"{method}, seed {run_seed}: {error}")
    finally:  # Summarise the runs that finished, even after Ctrl-C.
        if finished := {method: runs for method, runs in results.items() if runs}:
            _write_summary(finished, loaded.robot.name, comparison)
    if not finished:
        raise TrainingError(f"Every run failed. {comparison.failures[0]}")
    return comparison


def _write_summary(results: dict[str, list[Any]], title: str, comparison: Comparison) -> None:
    """Fill in `comparison.methods`, and write the table and the plot."""
    curves = {method: [_curve(each.run) for each in runs] for method, runs in results.items()}
    comparison.methods.extend(_summarise_method(x, results[x], curves[x]) for x in results)
    with (
        atomic_replacement(comparison.table) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.DictWriter(file, list(asdict(comparison.methods[0])))
        table.writeheader()
        table.writerows(map(asdict, comparison.methods))
    draw_bands(curves, title, comparison.plot)


def _plans(
    task: Task, methods: list[str], shared: dict[str, Any], device: str
) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return each method's algorithm and settings, so that mistakes show before any training."""
    plans = {}
    known = set()
    for method in methods:
        algo, *pairs = method.split(":")
        names = setting_names(algo)
        known.update(names)
        applicable = {key: value for key, value in shared.items() if key in names}
        plans[method] = algo, applicable | parse_pairs(f"After '{algo}:', --algo", pairs)
        new_config(task, algo, 0, plans[method][1])
        check_device(device, algo)
    if unknown := shared.keys() - known:
        key = min(unknown)
        raise InputError(f"None of these methods has a setting '{key}'; {suggest(key, known)}")
    return plans


def _curve(run: Path) -> Curve:
    columns = read_curves(run)
    return Curve(columns["steps"], columns["train_seconds"], columns["score"])


def _summarise_method(method: str, results: list[Any], curves: list[Curve]) -> MethodSummary:
    score, margin = map(float, mean_and_margin([curve.score[-1] for curve in curves]))
    return MethodSummary(
        method=method,
        runs=len(results),
        score=score,
        margin=None if math.isnan(margin) else margin,
        best_score=statistics.fmean(each.score for each in results),
        reached=sum(each.reached for each in results),
        steps=statistics.median(each.steps for each in results),
        train_seconds=statistics.median(each.train_seconds for each in results),
    )
