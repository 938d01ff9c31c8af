"""Rank a sweep's trials, and make its summary files: a table, a plot and the best settings."""

import csv
import io
import json
import math
from dataclasses import dataclass
from typing import Any

from sim2wire.analysis.learning_curves import mean_and_margin
from sim2wire.sweep.journal import Journal, Plan, Trial
from sim2wire.sweep.space import Span, settings_at
from sim2wire.train.config import NULL, SETTINGS_FORMAT

TABLE = "table.csv"
PLOT = "scores.png"
BEST_SETTINGS = "best.toml"
_PLOT_COLUMNS = 3


@dataclass(frozen=True)
class TrialResult:
    """One row of a sweep's ranking: the settings that were tried, and their scores."""

    settings: dict[str, Any]
    score: float | None
    """The mean score over the seeds. None if the trial failed."""
    margin: float | None
    """Half the width of the mean's 95% confidence interval. None if it is not known."""
    scores: list[float]
    outcome: str
    """`complete`, `stopped early`, `unfinished`, or why it failed."""


def ranked(journal: Journal) -> list[TrialResult]:
    """Return the trials, best first.

    Trials that finished every seed come before all others, so that one lucky seed can't win.
    """
    plan, trials = journal.plan, journal.trials
    if not plan.space and trials:  # Each trial was one seed of the same settings, so combine them.
        successful = sorted((x for x in trials if not x.failure), key=lambda x: x.point["seed"])
        scores = [score for each in successful for score in each.scores]
        combined = Trial(point={}, scores=scores, complete=len(scores) == plan.seeds, seconds=0)
        trials = ([combined] if successful else []) + [each for each in trials if each.failure]
    order = sorted(trials, key=lambda x: (not x.complete, x.score is None, -(x.score or 0)))
    return [_trial_result(plan, each) for each in order]


def _trial_result(plan: Plan, trial: Trial) -> TrialResult:
    margin = float(mean_and_margin(trial.scores)[1]) if trial.complete else math.nan
    cut_short = "stopped early" if plan.space else "unfinished"
    outcome = trial.failure or ("complete" if trial.complete else cut_short)
    settings = settings_at(plan.space, trial.point)
    return TrialResult(
        settings, trial.score, None if math.isnan(margin) else margin, trial.scores, outcome
    )


def summary_files(journal: Journal) -> dict[str, bytes]:
    """Return the content of each summary file for the trials so far, by file name."""
    if not journal.trials:
        return {}
    results = ranked(journal)
    files = {TABLE: _table(results), PLOT: _plot(journal.plan, results)}
    if results[0].outcome == "complete":
        files[BEST_SETTINGS] = _settings_file(journal.plan, results[0])
    return files


def _table(results: list[TrialResult]) -> bytes:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["rank", *results[0].settings, "score", "margin", "seeds", "outcome"])
    for rank, each in enumerate(results, 1):
        values = (x if isinstance(x, str) else json.dumps(x) for x in each.settings.values())
        table.writerow([rank, *values, each.score, each.margin, len(each.scores), each.outcome])
    return text.getvalue().encode()


def _settings_file(plan: Plan, best: TrialResult) -> bytes:
    settings = {"algo": plan.algo} | plan.settings | best.settings
    # Only a null needs the newer format. Otherwise use format 1, which older versions can read.
    version = SETTINGS_FORMAT if _has_none(list(settings.values())) else 1
    lines = ["# For `sim2wire train --config`.", f"format = {version}"]
    lines += [f"{key} = {_as_toml(value)}" for key, value in settings.items()]
    return "\n".join([*lines, ""]).encode()


def _has_none(value: Any) -> bool:
    return any(map(_has_none, value)) if isinstance(value, list) else value is None


def _as_toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(NULL if value is None else value)  # TOML writes these as JSON does.


def _plot(plan: Plan, results: list[TrialResult]) -> bytes:
    """Return a PNG of score against each varied setting."""
    from matplotlib.figure import Figure

    keys = list(plan.space) or [""]
    scored = [x for x in results if x.score is not None]
    columns = min(len(keys), _PLOT_COLUMNS)
    rows = math.ceil(len(keys) / _PLOT_COLUMNS)
    figure = Figure(figsize=(1.5 + 4 * columns, 3.6 * rows), layout="constrained")
    for index, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, index)
        dimension = plan.space.get(key, [None])
        for result in scored:
            value = result.settings.get(key)
            complete = result.outcome == "complete"
            x: Any = value if isinstance(dimension, Span) else dimension.index(value)
            colour = "C1" if result is results[0] else "C0" if complete else "silver"
            axes.plot([x] * len(result.scores), result.scores, ".", color=colour, alpha=0.6)
            axes.plot(x, result.score or 0, "o" if complete else "x", color=colour)
        if not isinstance(dimension, Span):
            labels = [str(each) if key else "" for each in dimension]
            axes.set_xticks(range(len(dimension)), labels, parse_math=False)
        elif dimension.is_logarithmic:
            axes.set(xscale="log", xlim=(dimension.low / 1.2, dimension.high * 1.2))
            axes.tick_params(which="minor", labelbottom=False)
        axes.set(xlabel=key, ylabel="score")
    figure.suptitle(
        "Small dots: seeds. Large dots: trial means. Orange: best. ×: stopped early", fontsize=10
    )
    figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    return image.getvalue()
