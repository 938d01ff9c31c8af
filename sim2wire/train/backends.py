"""Choose what steps the physics: MuJoCo on the CPU, or MuJoCo Warp."""

import importlib.util
import logging
import time
from contextlib import closing

import torch

from sim2wire.envs.task import Task
from sim2wire.spec.errors import (
    InputError,
    Sim2WireError,
    TrainingError,
    one_line,
    require_extra,
    suggest,
)
from sim2wire.train.algorithms.registry import find_algorithm
from sim2wire.train.config import RunConfig
from sim2wire.train.errors import TrainingStoppedError

_log = logging.getLogger(__name__)
_NAMES = ("auto", "cpu", "warp")
# Warp compiles for half a minute, which a smaller job would not win back.
_MIN_ENVS_FOR_WARP, _MIN_STEPS_FOR_WARP = 256, 2_000_000
_WARM_UP_TICKS, _TIMED_TICKS = 3, 20


def choose_backend(name: str, device: str, config: RunConfig, task: Task) -> torch.device | None:
    """Where Warp is to run, or None for the CPU back end."""
    if name not in _NAMES:
        raise InputError(f"There is no back end '{name}'; {suggest(name, _NAMES)}")
    fits = task.is_batched and not find_algorithm(config.algorithm).cpu_only
    where = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
    if name == "warp":
        require_extra("warp", "mujoco_warp")
        if not fits:
            raise InputError(
                "Warp steps robots and the batched MuJoCo tasks, for a learner that can use a GPU; "
                f"for {config.algorithm} on {task.name}, leave out --backend."
            )
        _check_warp_starts(task, where)
        return where
    num_envs = config.learner_config().envs
    worth_it = num_envs >= _MIN_ENVS_FOR_WARP and config.schedule.steps >= _MIN_STEPS_FOR_WARP
    possible = fits and where.type == "cuda" and importlib.util.find_spec("mujoco_warp")
    return (
        where
        if name == "auto" and worth_it and possible and warp_wins(task, num_envs, where)
        else None
    )


def warp_wins(task: Task, num_envs: int, where: torch.device) -> bool:
    """Whether Warp works, and is quicker than the CPU."""
    _log.info("Timing MuJoCo Warp against the CPU, which takes a while the first time.")
    try:
        warp_s = _time_ticks_s(task, num_envs, where)
    except Exception as error:  # Its import, its compiler and the GPU's driver may raise anything.
        report_fallback(error)
        return False
    return warp_s < _time_ticks_s(task, num_envs, None)


def report_fallback(error: Exception) -> None:
    cause = error.reason if isinstance(error, TrainingStoppedError) else one_line(error)
    _log.warning(
        "MuJoCo Warp failed, so training uses the CPU's physics. The cause: %s.", cause.rstrip(".")
    )


def _check_warp_starts(task: Task, where: torch.device) -> None:
    """So that a GPU or a model that Warp can't use is named before a run's folder is made."""
    try:
        task.make_env(1, 0, training=True, warp=where).close()
    except Sim2WireError:
        raise
    except Exception as error:
        raise TrainingError(
            f"MuJoCo Warp failed to start ({one_line(error)}); use --backend cpu."
        ) from error


def _time_ticks_s(task: Task, num_envs: int, warp: torch.device | None) -> float:
    with closing(task.make_env(num_envs, 0, training=True, warp=warp)) as env:
        command = torch.zeros((num_envs, len(task.robot.actuators)), device=env.reset().device)
        times_s = []
        for _ in range(_WARM_UP_TICKS + _TIMED_TICKS):
            float(env.step(command).reward[0])  # That waits for a GPU.
            times_s.append(time.perf_counter())
    return times_s[-1] - times_s[_WARM_UP_TICKS - 1]
