"""Asynchronous advantage actor-critic (Mnih and others, 2016): A2C in several processes.

Each worker has its own environments. It copies the shared weights, collects a rollout, and applies
its gradient to the shared weights, which other workers may have changed in the meantime.

Unlike the paper, it uses Adam, and it updates the weights under a lock. The workers pause between
rounds, so that the trainer can evaluate and save.
"""

import math
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from sim2wire._util.workers import FORK, Workers
from sim2wire.controller.controller import Actor
from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError
from sim2wire.train.algorithms import a2c, on_policy
from sim2wire.train.capture.captured import copy_all
from sim2wire.train.capture.trees import leaves, mapped
from sim2wire.train.core.learner import LearnerContext

_ROLLOUTS_PER_WORKER = 8
"""A round has at most this many rollouts per worker. The workers take them as they are free."""

WorkerReport = tuple[int, list[float], list[float]]
"""A worker's results for one round: its steps, its finished episodes' returns, and its metrics."""


class Config(a2c.Config):
    workers: Annotated[int, Field(ge=1, le=256)] = 2


def check(config: Config, task: Task) -> None:
    """Raise InputError if the task is unsuitable, or if this process can't start workers."""
    task.observation_pipeline()
    if multiprocessing.current_process().daemon:
        raise InputError(
            "a3c can't start its workers from a daemon process, such as a worker of a process "
            "pool. Use a2c instead."
        )


class A3c:
    """The A3C learner. One `advance` is a round, in which the workers collect some rollouts."""

    metrics = on_policy.METRICS
    replay = None

    def __init__(self, config: Config, context: LearnerContext) -> None:
        self._config = config
        self._context = context
        self.nets, self.state = on_policy.initialise(config, context, bernoulli=True)
        self.compute_gradients = context.capturer.call(
            partial(a2c.compute_gradients, config, self.nets)
        )
        self.apply = context.capturer.call(partial(a2c.apply, config))
        self._rollouts_left = FORK.Value("q")  # Its lock also protects the shared state.
        self._workers: Workers | None = None

    def actor(self) -> Actor:
        return on_policy.make_actor(self.nets, self.state)

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        config = self._config
        monitor = self._context.collector.monitor
        workers = self._workers or self._start_workers(progress)
        wanted = (self._context.pause_at - monitor.steps) / (config.envs * config.rollout)
        self._rollouts_left.value = math.ceil(
            min(max(wanted, 1), _ROLLOUTS_PER_WORKER * config.workers)
        )
        workers.send([progress] * config.workers)
        reports: list[WorkerReport] = workers.receive()
        for steps, returns, _ in reports:
            monitor.steps += steps
            monitor.finished_returns += returns
        return tuple(torch.tensor(next(metrics for _, _, metrics in reports if metrics)))

    def _start_workers(self, progress: float) -> Workers:
        self.state = mapped(lambda each: each.clone().share_memory_(), self.state)
        self._own_state = mapped(torch.clone, self.state)
        self._learn_once(progress)  # Capture every graph now, so that the workers inherit them.
        seeds = torch.randint(
            2**31, (self._config.workers,), generator=self._context.generator
        ).tolist()
        self._workers = Workers([partial(self._as_worker, seed) for seed in seeds], "training A3C")
        self._context.cleanup.callback(self._workers.close)
        return self._workers

    @contextmanager
    def _as_worker(self, seed: int) -> Iterator[Callable[[float], WorkerReport]]:
        self._context.generator.manual_seed(seed)
        with closing(self._context.collector.open_env(seed)):
            yield self._work

    def _work(self, progress: float) -> WorkerReport:
        monitor = self._context.collector.monitor
        monitor.steps = 0
        monitor.finished_returns = []
        metrics = []
        while self._claim_rollout():
            metrics = self._learn_once(progress)
        return monitor.steps, monitor.finished_returns, metrics

    def _claim_rollout(self) -> bool:
        with self._rollouts_left.get_lock():
            self._rollouts_left.value -= 1
            return bool(self._rollouts_left.value >= 0)

    def _learn_once(self, progress: float) -> list[float]:
        config = self._config
        shared = self.state
        own = self._own_state
        with self._rollouts_left.get_lock():
            copy_all(leaves(own), leaves(shared))
        rollout = on_policy.collect(config, self.nets, own, self._context)
        gradient_batch = self.compute_gradients(own, rollout)
        learning_rate = config.learning_rate_at(progress)
        with self._rollouts_left.get_lock():
            copy_all(leaves(shared), leaves(self.apply(shared, learning_rate, gradient_batch)))
        return [float(each) for each in gradient_batch.metrics]
