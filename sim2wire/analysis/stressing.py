"""`stress`: find a policy file's tolerances, draw them, and store them in it."""

import math
from dataclasses import dataclass
from pathlib import Path

from sim2wire.analysis.evaluate import PolicyPlayer, task_of
from sim2wire.analysis.grid import check_picture_path
from sim2wire.analysis.policy_writing import serialise_policy, write_policy_file
from sim2wire.analysis.tolerating import NEARLY_AS_WELL, Sweep, sweep, trained_range
from sim2wire.envs.robot_task import RobotTask
from sim2wire.runtime.policy import MAX_BYTES, Policy
from sim2wire.spec.errors import InputError
from sim2wire.spec.files import prepare_output, read_bytes, replacing
from sim2wire.spec.validation import check_seed
from sim2wire.train.devices import torch_threads

MAX_EPISODES = 1000
_LEVELS, _COLUMNS = 8, 4


@dataclass(frozen=True)
class StressResult:
    policy: Path
    plot: Path | None
    success: float
    limits: dict[str, tuple[float, float]]
    """Empty if it mostly fails even with physics as in training."""
    tried: dict[str, tuple[float, float]]
    """The lowest and highest level that was tried."""
    chatter: dict[str, float]


def stress(
    policy: str | Path,
    *,
    episodes: int = 30,
    seed: int = 0,
    task: str | Path | None = None,
    plot: str | Path | None = None,
) -> StressResult:
    """The file's graph stays as it is. Only its metadata changes."""
    import onnx

    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"Episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    path, loaded = Path(policy), Policy.load(policy)
    model = onnx.load_from_string(read_bytes(path, MAX_BYTES))
    picture = check_picture_path(Path(plot or path.with_suffix(".stress.png")))
    prepare_output(path)
    robot = task_of(loaded.metadata, path, task)
    if not isinstance(robot, RobotTask):
        raise InputError(f"{robot.name} is no robot with a model, so it has no physics to vary.")
    with torch_threads():
        player = PolicyPlayer(loaded, loaded.metadata, robot)
        swept = sweep(player, robot, levels=_LEVELS, episodes=episodes, seed=check_seed(seed))
    found = swept.tolerances
    metadata = loaded.metadata.model_copy(update={"tolerances": found})
    write_policy_file(path, serialise_policy(model, metadata))
    if swept.curves:
        _draw(swept, robot, picture)
    tried = {name: (float(x[0]), float(x[-1])) for name, (x, _) in swept.curves.items()}
    drawn = picture if swept.curves else None
    return StressResult(path, drawn, found.success, found.limits, tried, found.chatter)


def _draw(swept: Sweep, task: RobotTask, path: Path) -> None:
    from matplotlib.figure import Figure

    rows, usual = math.ceil(len(swept.curves) / _COLUMNS), swept.tolerances.success
    figure = Figure(figsize=(3 * _COLUMNS, 2.4 * rows), layout="constrained")
    figure.suptitle(
        f"{task.robot.name}: success, within the limits (green) and training's range (grey)"
    )
    for index, (factor, (levels, shares)) in enumerate(swept.curves.items(), 1):
        axes, trained = figure.add_subplot(rows, _COLUMNS, index), trained_range(task, factor)
        axes.axvspan(*swept.tolerances.limits[factor], color="tab:green", alpha=0.15)
        axes.axvspan(*trained, color="grey", alpha=0.3)
        axes.axhline(NEARLY_AS_WELL * usual, color="grey", linestyle=":")
        points = sorted([*zip(levels, shares, strict=True), *((end, usual) for end in trained)])
        axes.plot(*zip(*points, strict=True), marker=".")
        axes.set(xlabel=factor, ylim=(-0.03, 1.03))
        if levels[0] < trained[0]:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("×{x:g}")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
