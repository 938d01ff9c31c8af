"""The training loop, which is the same for every algorithm: learn, evaluate, record and save."""

import math
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from sim2wire.controller.controller import Controller
from sim2wire.envs.task import Task
from sim2wire.spec.differences import describe_differences, find_differences
from sim2wire.spec.errors import TrainingError
from sim2wire.spec.interrupts import StopRequest
from sim2wire.train import devices
from sim2wire.train.algorithms.registry import find_algorithm
from sim2wire.train.capture import Capturer
from sim2wire.train.core.collector import WEIGHTS_BLEW_UP, Collector
from sim2wire.train.core.evaluation import score
from sim2wire.train.core.learner import LearnerContext
from sim2wire.train.errors import TrainingStoppedError
from sim2wire.train.runs import checkpoint
from sim2wire.train.runs.checkpoint import Progress
from sim2wire.train.runs.curves import Curves
from sim2wire.train.runs.run_folder import RunFolder

_OUT_OF_MEMORY = "Memory ran out. To use less, lower buffer_size, batch_size, envs or rollout."
_ALLOCATION_FAILED = re.compile(r"MemoryError|allocate memory|Failed to allocate")
_SAVE_EVERY_S = 30.0
_MIN_TRAINING_TO_SAVING_RATIO = 20
"""After a save, train at least this many times as long as it took before saving again."""

EvaluationCallback = Callable[[float, Progress], None]
"""Called after each evaluation, with the fraction of the run that is done and the best result."""


@dataclass(frozen=True)
class TrainResult:
    """What `train` returns."""

    run: Path
    algorithm: str
    device: str
    backend: str
    steps: int
    diverged: int
    """How many times Warp reset an environment whose physics diverged, during this call."""
    score: float | None
    """The best evaluation's mean return. None if the run stopped before any evaluation."""
    success: float | None
    reached: bool
    """Whether the run had a target (`until` or `until_success`) and met it."""
    interrupted: bool
    train_seconds: float
    """The time spent in the whole run, including before any resume, but not in evaluations."""


class Trainer:
    """Trains one run, starting from its last checkpoint if it has one."""

    def __init__(
        self,
        run: RunFolder,
        task: Task,
        device: str,
        started_s: float,
        warp: torch.device | None = None,
    ) -> None:
        """`started_s` is a `perf_counter` time. `warp` is MuJoCo Warp's device, if it is used."""
        self._run = run
        self._task = task
        self._schedule = run.config.schedule
        config = run.config.learner_config()
        self._best = run.controller(task)[0] if run.best.exists() else None
        saved = run.controller(task, last=True)[0] if run.last.exists() else None
        self._origin_s = started_s - (saved.train_seconds if saved else 0.0)
        steps = saved.steps if saved else 0

        # A resumed run gets new random streams, so that it doesn't repeat its earlier draws. The
        # evaluation seed stays the same, so that scores remain comparable.
        self._evaluation_seed = int(np.random.SeedSequence(run.config.seed).generate_state(1)[0])
        seeds = np.random.SeedSequence([run.config.seed, steps, 1]).generate_state(2).tolist()
        algorithm = find_algorithm(run.config.algorithm)
        algorithm.check(config, task)
        size = devices.update_size(
            config, task.observation_pipeline(one_hot=not algorithm.tabular).feature_size
        )
        threads = 1 if algorithm.cpu_only else devices.threads_for(size)
        self._torch_threads = threads if self._schedule.eager else 1
        self._device = warp or devices.choose_device("cpu" if algorithm.cpu_only else device, size)
        self._collector = Collector(
            task,
            config.envs,
            seeds[0],
            discrete=run.config.discrete,
            one_hot=not algorithm.tabular,
            privileged=algorithm.separate_critic,
            warp=warp,
            eager=self._schedule.eager,
        )
        self._collector.monitor.steps = steps
        self._backend = "warp" if warp else "cpu"
        generator = torch.Generator().manual_seed(seeds[1])
        capturer = Capturer(self._device, self._schedule.eager, threads)
        self._context = LearnerContext(self._collector, capturer, generator)
        with ExitStack() as on_failure:
            on_failure.callback(self._context.close)
            self.learner = algorithm.learner(config, self._context)
            if saved:
                self._restore_learner(run.last)
                self._restore_replay(run.last)
            elif run.config.init:
                self._restore_learner(RunFolder.open(Path(run.config.init)).last)
            self._curves = Curves(run.path, self._curve_columns(), steps)
            on_failure.pop_all()
        self._saved_steps = steps
        self._saved_at_s = perf_counter()
        self._saving_s = 0.0

    @property
    def steps(self) -> int:
        return self._collector.monitor.steps

    def run(
        self, stop: StopRequest, progress_bar: bool, watch: EvaluationCallback | None = None
    ) -> TrainResult:
        """Train until the run is finished or a stop is requested, and then save a checkpoint."""
        schedule = self._schedule
        bar = tqdm(
            desc=f"{self._task.robot.name}, {self._run.config.algorithm}",
            total=schedule.steps,
            initial=min(self.steps, schedule.steps),
            unit="step",
            unit_scale=True,
            mininterval=0.1 if sys.stderr.isatty() else 5,
            disable=not progress_bar,
        )
        with (
            bar,
            closing(self._context),
            devices.torch_threads(self._torch_threads),
            self._reporting_failures(),
            self._curves,
        ):
            self._run.save_config()
            evaluated: Progress | None = None
            while not (self._finished() or stop.requested):
                before = self.steps
                every = schedule.eval_every
                self._context.pause_at = min((before // every + 1) * every, schedule.steps)
                metrics = self.learner.advance(before / schedule.steps)
                bar.update(min(self.steps, schedule.steps) - bar.n)
                due = self.steps >= self._context.pause_at
                evaluated = self._evaluate(metrics) if due or self._finished() else None
                if evaluated:
                    bar.set_postfix(score=evaluated.score, refresh=False)
                    if watch and self._best:
                        watch(self.steps / schedule.steps, self._best)
                since_s = perf_counter() - self._saved_at_s
                affordable = since_s > _MIN_TRAINING_TO_SAVING_RATIO * self._saving_s
                if affordable and (evaluated or since_s > _SAVE_EVERY_S):
                    self._save_last(evaluated)
            self._save_last(evaluated)
        return TrainResult(
            run=self._run.path,
            algorithm=self._run.config.algorithm,
            device=self._device.type,
            backend=self._backend,
            steps=self.steps,
            diverged=self._collector.diverged,
            score=self._best.score if self._best else None,
            success=self._best.success if self._best else None,
            reached=self._meets_target(self._best),
            interrupted=not self._finished(),
            train_seconds=perf_counter() - self._origin_s,
        )

    def _curve_columns(self) -> list[str]:
        columns = ["train_seconds", "score", "success", "training_return", *self.learner.metrics]
        return columns + [f"reward/{name}" for name in self._task.reward_terms]

    def _finished(self) -> bool:
        return self.steps >= self._schedule.steps or self._meets_target(self._best)

    def _meets_target(self, progress: Progress | None) -> bool:
        if progress is None:
            return False
        pairs = (
            (progress.score, self._schedule.until),
            (progress.success, self._schedule.until_success),
        )
        met = [
            value is not None and value >= target for value, target in pairs if target is not None
        ]
        return bool(met) and all(met)

    def _rank(self, progress: Progress) -> tuple[bool, float, float]:
        """Return a sort key: meeting the target counts most, then success, then the score."""
        score = -math.inf if progress.score is None else progress.score
        return self._meets_target(progress), progress.success or 0.0, score

    @contextmanager
    def _reporting_failures(self) -> Iterator[None]:
        """Turn a training error, or running out of memory, into a `TrainingStoppedError`."""
        try:
            yield
        except (TrainingError, MemoryError, RuntimeError) as error:
            if not isinstance(error, TrainingError) and not _ALLOCATION_FAILED.search(repr(error)):
                raise
            reason = str(error) if isinstance(error, TrainingError) else _OUT_OF_MEMORY
            raise TrainingStoppedError(reason, self.steps, self._run.path) from error

    def _check_finite(self) -> None:
        if not checkpoint.all_finite(self.learner.state):
            raise TrainingError(WEIGHTS_BLEW_UP)

    def _evaluate(self, metrics: tuple[Tensor, ...]) -> Progress:
        """Score the actor, add a row to the curves, and save the actor if it is the best."""
        self._check_finite()
        began_s = perf_counter()
        pipelines = self._collector.pipelines
        actor = self.learner.actor().cpu()
        controller = Controller(pipelines.observation, actor, pipelines.action)
        result = score(controller, self._task, self._schedule.eval_episodes, self._evaluation_seed)
        self._origin_s += perf_counter() - began_s

        progress = self._progress().model_copy(
            update={"score": result.score, "success": result.success}
        )
        returns = self._collector.monitor.finished_returns
        row = progress.model_dump(include={"train_seconds", "score", "success"})
        row["training_return"] = statistics.fmean(returns) if returns else None
        row |= {f"reward/{name}": total for name, total in result.terms.items()}
        returns.clear()
        if not self._run.last.exists():
            self._save_last(progress)  # Save first, so that a run with any result can be resumed.
        self._curves.add(
            progress.steps, row | dict(zip(self.learner.metrics, map(float, metrics), strict=False))
        )
        if self._best is None or self._rank(progress) >= self._rank(self._best):
            checkpoint.save(self._run.best, progress, actor, {}, self._run.config)
            self._best = progress
        return progress

    def _progress(self) -> Progress:
        return Progress(
            network=checkpoint.describe_actor(self.learner.actor(), self._run.config),
            steps=self.steps,
            train_seconds=perf_counter() - self._origin_s,
            score=None,
            success=None,
        )

    def _save_last(self, evaluated: Progress | None) -> None:
        """Save everything that resuming needs. `evaluated` is the evaluation of these weights."""
        if self.steps == self._saved_steps:
            return
        self._check_finite()
        began_s = perf_counter()
        learner = self.learner
        tensors = dict(checkpoint.named_tensors("learner", learner.state))
        if learner.replay is not None:
            tensors |= checkpoint.named_tensors("replay", learner.replay.contents())
        progress = evaluated or self._progress()
        checkpoint.save(self._run.last, progress, learner.actor(), tensors, self._run.config)
        self._saved_steps = self.steps
        self._saved_at_s = perf_counter()
        self._saving_s = self._saved_at_s - began_s

    def _restore_learner(self, path: Path) -> None:
        progress, tensors = checkpoint.load(path, "learner.")
        expected = checkpoint.describe_actor(self.learner.actor(), self._run.config)
        if progress.network != expected:
            changes = list(find_differences(asdict(expected), asdict(progress.network)))
            problem = describe_differences(changes, "by config.json", "in the checkpoint")
            raise checkpoint.mismatch_error(path, f"the actor's {problem}")
        self.learner.state = checkpoint.restore_tree(path, "learner", self.learner.state, tensors)

    def _restore_replay(self, path: Path) -> None:
        if (replay := self.learner.replay) is None:
            return
        tensors = checkpoint.load(path, "replay.")[1]
        rows = (
            checkpoint.require_tensor(path, tensors, f"replay.{x}") for x in replay.kind._fields
        )
        replay.add(replay.kind(*(row.to(self._device) for row in rows)))
