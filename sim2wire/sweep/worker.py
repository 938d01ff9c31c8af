"""Run one trial, in a local worker or on a Ray node: train its settings with each seed in turn."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from sim2wire._util import cores
from sim2wire.spec.errors import Sim2WireError
from sim2wire.sweep.early_stopping import stage_reached
from sim2wire.sweep.journal import Plan, Trial
from sim2wire.sweep.space import settings_at
from sim2wire.train import train
from sim2wire.train.errors import TrainingStoppedError
from sim2wire.train.runs.checkpoint import Progress

ShouldStop = Callable[[int, float], bool]
"""Takes a trial's stage and its score so far, and returns whether to stop the trial."""


class _StoppedEarly(Exception):
    def __init__(self, scores: list[float]) -> None:
        self.scores = scores


def run_trial(
    plan: Plan,
    files: Mapping[str, bytes],
    point: Mapping[str, Any],
    should_stop: ShouldStop,
    scratch_parent: Path | None = None,
) -> Trial:
    """Train the settings at `point`. `files` are a robot's folder, or a Gymnasium task's module.

    A failure that would happen on any computer is recorded in the result. A failure of this
    computer, such as a full disk, is raised, so that the trial can be retried.
    """
    torch.set_num_threads(1)
    os.environ[cores.CORES_VARIABLE] = "1"
    start_s = time.monotonic()
    seeds = range(plan.seed, plan.seed + plan.seeds) if plan.space else [point["seed"]]
    scores: list[float] = []
    last_stage = 0
    failure = None

    def check_early_stopping(scores_so_far: list[float], seeds_done: float) -> None:
        nonlocal last_stage
        if plan.space and seeds_done < len(seeds) and stage_reached(seeds_done) > last_stage:
            last_stage = stage_reached(seeds_done)
            if should_stop(last_stage, statistics.fmean(scores_so_far)):
                raise _StoppedEarly(scores_so_far)

    def after_evaluation(fraction_of_seed: float, best: Progress) -> None:
        if fraction_of_seed < 1:
            check_early_stopping([*scores, best.score or 0.0], len(scores) + fraction_of_seed)

    with _unpacked(files, scratch_parent) as scratch:
        # `train` records each task as trusted. Keep this temporary copy out of the user's records.
        os.environ["XDG_STATE_HOME"] = str(scratch / ".state")
        try:
            for seed in seeds:
                result = train(
                    scratch / plan.robot_folder if plan.robot_folder else plan.task,
                    algo=plan.algo,
                    seed=seed,
                    settings=plan.settings | settings_at(plan.space, point),
                    out=scratch / f".run-{seed}",
                    device="cpu",
                    progress_bar=False,
                    watch=after_evaluation,
                )
                if result.interrupted:
                    raise InterruptedError("A signal interrupted its training")
                scores.append(result.score or 0.0)
                check_early_stopping(scores, len(scores))
            complete = True
        except _StoppedEarly as stopped:
            scores = stopped.scores
            complete = False
        except Exception as error:
            if _is_retryable(error):
                raise
            failure = f"seed {seeds[len(scores)]}: {_explain(error)}"
            complete = False
    seconds = time.monotonic() - start_s
    return Trial(
        point=dict(point), scores=scores, complete=complete, failure=failure, seconds=seconds
    )


@contextmanager
def _unpacked(files: Mapping[str, bytes], parent: Path | None) -> Iterator[Path]:
    """Write `files` to a temporary folder, put that first on the import path, and yield it."""
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        for name, content in files.items():
            path = Path(scratch, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        sys.path.insert(0, scratch)
        try:
            yield Path(scratch)
        finally:
            sys.path.remove(scratch)


def _is_retryable(error: BaseException | None) -> bool:
    """Whether the error, or one that caused it, came from a file or from a lack of memory."""
    if isinstance(error, MemoryError):
        return True
    while error is not None:
        if isinstance(error, OSError | SafetensorError):
            return True
        error = error.__cause__
    return False


def _explain(error: Exception) -> str:
    if isinstance(error, TrainingStoppedError):
        return f"Training stopped after {error.steps:,} steps. {error.reason}"
    return str(error) if isinstance(error, Sim2WireError) else repr(error)
