"""Choose the physics back end: MuJoCo on the CPU, or MuJoCo Warp."""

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
# Warp takes half a minute to compile. A job smaller than this would not recover that time.
_MIN_ENVS_FOR_WARP = 256
_MIN_STEPS_FOR_WARP = 2_000_000
_WARM_UP_TICKS = 3
_TIMED_TICKS = 20


def choose_backend(name: str, device: str, config: RunConfig, task: Task) -> torch.device | None:
    """Return the device for MuJoCo Warp, or None to use MuJoCo on the CPU.

    For a large job, "auto" times both back ends and picks the faster.
    """
    if name not in _NAMES:
        raise InputError(f"There is no back end '{name}'; {suggest(name, _NAMES)}")
    fits = task.is_batched and not find_algorithm(config.algorithm).cpu_only
    where = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
    if name == "warp":
        require_extra("warp", "mujoco_warp")
        if not fits:
            raise InputError(
                f"MuJoCo Warp can't train {config.algorithm} on {task.name}. It needs a robot or a "
                "batched MuJoCo task, and an algorithm that can use a GPU. To train on the CPU, "
                "leave out --backend."
            )
        _check_warp_starts(task, where)
        return where
    num_envs = config.learner_config().envs
    worth_it = num_envs >= _MIN_ENVS_FOR_WARP and config.schedule.steps >= _MIN_STEPS_FOR_WARP
    possible = fits and where.type == "cuda" and importlib.util.find_spec("mujoco_warp")
    if name == "auto" and worth_it and possible and warp_is_faster(task, num_envs, where):
        return where
    return None


def warp_is_faster(task: Task, num_envs: int, where: torch.device) -> bool:
    """Return whether Warp works on this task and is faster than the CPU."""
    _log.info("Measuring whether MuJoCo Warp is faster than the CPU. This is slow the first time.")
    try:
        warp_s = _time_ticks_s(task, num_envs, where)
    except Exception as error:  # Warp, its compiler or the GPU driver may raise anything.
        report_fallback(error)
        return False
    return warp_s < _time_ticks_s(task, num_envs, None)


def report_fallback(error: Exception) -> None:
    """Warn that Warp failed with `error`, and that training continues on the CPU."""
    cause = error.reason if isinstance(error, TrainingStoppedError) else one_line(error)
    _log.warning(
        "MuJoCo Warp failed, so training uses the CPU's physics. The cause: %s.", cause.rstrip(".")
    )


def _check_warp_starts(task: Task, where: torch.device) -> None:
    """Report a GPU or a model that Warp can't use, before the run's folder is made."""
    try:
        task.make_env(1, 0, training=True, warp=where).close()
    except Sim2WireError:
        raise
    except Exception as error:
        raise TrainingError(
            f"MuJoCo Warp failed to start ({one_line(error)}). Use --backend cpu."
        ) from error


def _time_ticks_s(task: Task, num_envs: int, warp: torch.device | None) -> float:
    """Return the seconds that `_TIMED_TICKS` steps take, after a warm-up."""
    with closing(task.make_env(num_envs, 0, training=True, warp=warp)) as env:
        command = torch.zeros((num_envs, len(task.robot.actuators)), device=env.reset().device)
        times_s = []
        for _ in range(_WARM_UP_TICKS + _TIMED_TICKS):
            float(env.step(command).reward[0])  # Reading a value waits for the GPU.
            times_s.append(time.perf_counter())
    return times_s[-1] - times_s[_WARM_UP_TICKS - 1]
