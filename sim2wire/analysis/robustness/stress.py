"""`stress`: measure a policy's tolerances, plot them, and store them in its file."""

import math
from dataclasses import dataclass
from pathlib import Path

import onnx

from sim2wire._util.files import atomic_replacement, check_output_path
from sim2wire.analysis.evaluate import PolicyPlayer, task_for_policy
from sim2wire.analysis.pictures import check_picture_path, render_picture
from sim2wire.analysis.robustness.tolerances import (
    MIN_RELATIVE_SUCCESS,
    ToleranceSearch,
    find_tolerances,
)
from sim2wire.controller.policy_file import serialise_policy, write_policy_file
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.policy import Policy, read_policy_file
from sim2wire.spec.errors import InputError
from sim2wire.spec.policy_file.tolerances import FACTORS
from sim2wire.spec.validation import check_seed
from sim2wire.train.devices import torch_threads

MAX_EPISODES = 1000
_LEVELS = 8
_COLUMNS = 4


@dataclass(frozen=True)
class StressResult:
    """What `stress` measured. The fields that `Tolerances` also has are explained there."""

    policy: Path
    plot: Path | None
    success: float
    """The fraction of episodes that succeed without stress."""
    judged_by: str | None
    """`task` if the task defines `success`, and otherwise `completion`."""
    limits: dict[str, tuple[float, float]]
    """Each factor's lowest and highest tolerated level. If the policy mostly fails even without
    stress, this is empty and no file was changed.
    """
    success_at_limits: dict[str, tuple[float | None, float]]
    episodes_at_limits: int
    tried: dict[str, tuple[float, float]]
    """The lowest and highest level at which each factor was tested."""
    chatter: dict[str, float]


def stress(
    policy: str | Path,
    *,
    episodes: int = 30,
    seed: int = 0,
    task: str | Path | None = None,
    plot: str | Path | None = None,
) -> StressResult:
    """Find how much delay, noise and model error a policy tolerates, and store that in its file.

    `episodes` are played at each level of each factor. Only the file's metadata changes, and the
    earlier file is kept as a backup.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"Episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    path = Path(policy)
    content = read_policy_file(path)
    loaded = Policy(content, str(path))
    robot = task_for_policy(loaded.metadata, path, task)
    if not isinstance(robot, RobotTask):
        raise InputError(
            f"{robot.name} is not a robot with a MuJoCo model, so `stress` has no physics to "
            "vary. To score the policy, use `sim2wire eval`."
        )
    picture = check_picture_path(Path(plot or path.with_suffix(".stress.png")))
    check_output_path(path)
    robot.log_notes()
    with torch_threads():
        player = PolicyPlayer(loaded, loaded.metadata, robot)
        search = find_tolerances(
            player, robot, levels=_LEVELS, episodes=episodes, seed=check_seed(seed)
        )
    found = search.tolerances
    if found.limits:
        metadata = loaded.metadata.model_copy(update={"tolerances": found})
        updated = serialise_policy(onnx.load_from_string(content), metadata)
        # The plot is put in place only if the policy file is written too.
        with atomic_replacement(picture, keep_previous=True) as scratch:
            _draw(search, robot.robot.name, scratch)
            write_policy_file(path, updated, made_from=content)
    return StressResult(
        policy=path,
        plot=picture if found.limits else None,
        success=found.success,
        judged_by=found.judged_by,
        limits=found.limits,
        success_at_limits=found.success_at_limits,
        episodes_at_limits=found.episodes_at_limits,
        tried={
            factor: (down[0].series.end if down else 0.0, up.series.end)
            for factor, (*down, up) in search.curves.items()
        },
        chatter=found.chatter,
    )


def _draw(search: ToleranceSearch, robot: str, path: Path) -> None:
    """Plot the success rate against the level of each factor."""
    from matplotlib.figure import Figure

    rows = math.ceil(len(search.curves) / _COLUMNS)
    figure = Figure(figsize=(3 * _COLUMNS, 2.4 * rows), layout="constrained")
    figure.suptitle(
        f"{robot}: success rate, with the tolerated range in green and training's range in grey"
    )
    for index, (factor, curves) in enumerate(search.curves.items(), 1):
        axes = figure.add_subplot(rows, _COLUMNS, index)
        scales = FACTORS[factor].is_multiplier
        axes.axvspan(*search.tolerances.limits[factor], color="tab:green", alpha=0.15)
        trained = curves[0].series.start if scales else 0, curves[-1].series.start
        axes.axvspan(*trained, color="grey", alpha=0.3)
        axes.axhline(MIN_RELATIVE_SUCCESS * search.unstressed, color="grey", linestyle=":")
        points = [(end, search.unstressed) for end in trained]
        for curve in curves:
            points += zip(curve.series.levels, curve.success_rates, strict=True)
            axes.plot(curve.limit, curve.success_at_limit, "o", color="tab:green")
        axes.plot(*zip(*sorted(points), strict=True), marker=".")
        axes.set(xlabel=f"{factor} ({FACTORS[factor].unit})", ylim=(-0.03, 1.03))
        if scales:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("×{x:g}")
    render_picture(figure, path)
