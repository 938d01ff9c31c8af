"""`view`: show a robot, a training run or a policy file in MuJoCo's viewer."""

import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sim2wire.analysis.evaluate import open_player
from sim2wire.envs.loading import load_task
from sim2wire.envs.task import FolderTask
from sim2wire.spec.errors import InputError, Sim2WireError
from sim2wire.spec.validation import check_seed
from sim2wire.train.core.evaluation import Player, play
from sim2wire.train.devices import torch_threads
from sim2wire.train.runs.run_folder import RunFolder

if TYPE_CHECKING:
    from sim2wire.envs.robot.vec_env import RobotVecEnv


@dataclass(frozen=True)
class ViewResult:
    """The result of `view`: how many ticks were shown."""

    ticks: int


def view(
    subject: str | Path,
    *,
    task: str | Path | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> ViewResult:
    """Show `subject` until the window is closed or `seconds` have passed.

    A training run or a policy file drives its robot. A robot on its own follows the viewer's
    control sliders.
    """
    if seconds is not None and not seconds > 0:
        raise InputError(f"Seconds must be above 0, not {seconds:g}.")
    path = Path(subject)
    is_trained = path.suffix == ".onnx" or RunFolder.holds_a_run(path)
    player, loaded = open_player(path, task) if is_trained else (None, load_task(subject))
    if not isinstance(loaded, FolderTask):
        raise InputError(
            f"{loaded.name} is not a robot, so the viewer can't show it. Record a video with "
            "`sim2wire eval --video`."
        )
    _check_for_a_screen()
    import mujoco.viewer

    period_s = loaded.robot.period_s
    others = set(threading.enumerate())
    with closing(cast("RobotVecEnv", loaded.make_env(1, check_seed(seed)))) as env, torch_threads():
        moves = _policy_steps(player, env) if player else _passive_steps(env, period_s)
        with mujoco.viewer.launch_passive(env.scene.model, env.scene.data) as window:
            began_s = time.monotonic()
            ticks = 0
            while window.is_running() and ticks * period_s < (seconds or math.inf):
                with window.lock():
                    next(moves)
                window.sync()
                ticks += 1
                time.sleep(max(began_s + ticks * period_s - time.monotonic(), 0))
    for thread in set(threading.enumerate()) - others:
        thread.join(5)  # Exiting while the window is still closing crashes the process.
    return ViewResult(ticks)


def _check_for_a_screen() -> None:
    """Raise an error if there is no screen, because the viewer would then exit the process."""
    import glfw

    if sys.platform == "linux" and not (
        {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys() and glfw.init()
    ):
        raise Sim2WireError(
            "There is no screen for the viewer. To record a video instead, run "
            "`sim2wire eval --video`."
        )


def _policy_steps(player: Player, env: "RobotVecEnv") -> Iterator[None]:
    for _ in itertools.chain.from_iterable(play(player, env) for _ in itertools.count()):
        env.pose_scene()
        yield


def _passive_steps(env: "RobotVecEnv", period_s: float) -> Iterator[None]:
    import mujoco

    model = env.scene.model
    data = env.scene.data
    while True:
        mujoco.mj_step(model, data, max(round(period_s / model.opt.timestep), 1))
        yield
