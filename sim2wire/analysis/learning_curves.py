"""Learning curves over several seeds, with confidence bands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sim2wire._util.files import atomic_replacement
from sim2wire.analysis.pictures import render_picture

_POINTS = 200


class Curve(NamedTuple):
    """One training run's learning curve. Each list has an entry for each evaluation."""

    steps: list[float]
    seconds: list[float]
    score: list[float]


def mean_and_margin(samples: ArrayLike) -> tuple[Any, Any]:
    """Return the mean over the first axis, and the half-width of its 95% confidence interval.

    The interval uses Student's t. For a single sample, the half-width is NaN.
    """
    from scipy.special import stdtrit

    values = np.asarray(samples, np.float64)
    count = len(values)
    mean = values.mean(0)
    if count == 1:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * values.std(0, ddof=1) / count**0.5


def draw_bands(curves: Mapping[str, Sequence[Curve]], title: str, path: Path) -> None:
    """Plot each method's mean score and its 95% band, against steps and against time.

    A run that stopped early keeps its last score for the rest of the plot.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for column, (axis, label) in enumerate(zip(axes, ("steps", "seconds"), strict=True)):
        last = max(run[column][-1] for runs in curves.values() for run in runs)
        for index, (method, runs) in enumerate(curves.items()):
            marks = np.linspace(max(run[column][0] for run in runs), last, _POINTS)
            mean, margin = mean_and_margin([np.interp(marks, r[column], r.score) for r in runs])
            colour = f"C{index}"
            dashes = ["-", "--", ":"][index // 10 % 3]
            axis.plot(marks, mean, dashes, color=colour, marker="o", markevery=[0], label=method)
            axis.fill_between(marks, mean - margin, mean + margin, fc=colour, alpha=0.2)
        axis.set(xlabel=label)
        axis.grid(alpha=0.3)
    scores = [score for runs in curves.values() for run in runs for score in run.score]
    # The scores set the limits, because a wide band from few seeds would flatten the curves.
    room = 0.1 * (max(scores) - min(scores)) or 1
    axes[0].set(ylabel="score", ylim=(min(scores) - room, max(scores) + room))
    for text in [*axes[0].legend().get_texts(), figure.suptitle(f"{title}: means, with 95% bands")]:
        text.set_parse_math(False)
    # No backup is kept: the folder is sim2wire's own, and a resumed sweep redraws the plot.
    with atomic_replacement(path) as scratch:
        render_picture(figure, scratch)
