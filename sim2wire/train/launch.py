"""The `train` function: validate the request, open or create the run's folder, and train."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from sim2wire.envs.loading import canonical_task_name, load_task, trust_task
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest, stop_on_signals
from sim2wire.spec.validation import check_seed
from sim2wire.train.algorithms.registry import algorithm_name
from sim2wire.train.backends import choose_backend, report_fallback
from sim2wire.train.config import new_config, read_settings, resumed_config
from sim2wire.train.devices import check_device, gpu_works
from sim2wire.train.runs.fine_tuning import fine_tuning_config
from sim2wire.train.runs.run_folder import RunFolder
from sim2wire.train.trainer import EvaluationCallback, Trainer, TrainResult

__all__ = ["TrainResult", "train"]


def train(
    task: str | Path,
    *,
    algo: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    until: float | None = None,
    device: str = "auto",
    backend: str = "auto",
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    init: str | Path | None = None,
    resume: bool = False,
    progress_bar: bool = True,
    stop: StopRequest | None = None,
    watch: EvaluationCallback | None = None,
) -> TrainResult:
    """Train a policy on `task` for `steps` steps, or until an evaluation scores `until`.

    `init` is a run whose weights to start from. `resume` continues an existing run instead. `watch`
    is called after each evaluation.

    Ctrl-C saves a checkpoint and then raises KeyboardInterrupt. If you pass `stop`, Ctrl-C sets it
    instead of raising, and the result says that the run was interrupted.
    """
    started_s = perf_counter()
    folder = Path(out) if out else None
    algo = algorithm_name(algo) if algo else None
    given = read_settings(Path(config)) if config else {}
    if algo and given.get("algo", algo) != algo:
        raise InputError(f"{config} is for {given['algo']}, not {algo}. Leave out --algo.")
    algo = given.pop("algo", algo)
    given = given | dict(settings or {})
    given |= {
        key: value for key, value in (("steps", steps), ("until", until)) if value is not None
    }
    if resume and init:
        raise InputError(
            "--resume continues a run, and --init starts a new one. Give only one of them."
        )
    if resume:
        run = (
            RunFolder.open(folder)
            if folder
            else RunFolder.latest(canonical_task_name(task), algo, seed)
        )
        trust_task(task)
        loaded = run.task()
        run.check_resumable_as(canonical_task_name(task), loaded)
        run.check_has_last_checkpoint()
        check_device(device, run.config.algorithm)
        planned = run.config.schedule.steps
        run.config = resumed_config(run.config, loaded, algo, seed, given)
        if run.config.schedule.steps < min(planned, taken := run.steps_taken()):
            raise InputError(
                f"{run.path} has already taken {taken:,} steps. Ask for more than that, because "
                "--steps is the total for the run."
            )
        warp = choose_backend(backend, device, run.config, loaded)
    else:
        loaded = load_task(task)
        if init:
            plan = fine_tuning_config(
                RunFolder.open(Path(init)), loaded, algo, check_seed(seed or 0), given
            )
        else:
            plan = new_config(loaded, algo, check_seed(seed or 0), given)
        check_device(device, plan.algorithm)
        warp = choose_backend(backend, device, plan, loaded)
        run = RunFolder.create(folder, plan, loaded)
    loaded.log_notes()
    cleanup = nullcontext() if resume else run.discarded_on_early_failure()
    with run.locked(), stop_on_signals(stop) as stop, cleanup:
        if warp:
            try:
                return Trainer(run, loaded, device, started_s, warp).run(stop, progress_bar, watch)
            except Exception as error:
                if backend != "auto":
                    raise
                report_fallback(error)
            started_s = perf_counter()  # The last checkpoint already counts the time so far.
        if device == "auto" and torch.cuda.is_initialized() and not gpu_works():
            device = "cpu"  # Warp's failure has left the GPU unusable.
        return Trainer(run, loaded, device, started_s).run(stop, progress_bar, watch)
