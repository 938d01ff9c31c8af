"""Copies of a slow Gymnasium environment, shared among processes.

Each copy has its own seed, so the results are the same however they are shared out.
"""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire._util.cores import usable_cores
from sim2wire._util.workers import Workers
from sim2wire.envs.gym.vec_env import GymVecEnv
from sim2wire.envs.task import Step

_WORTH_A_PROCESS_S = 500e-6  # Of stepping, against a round trip through a pipe.

MakeBatch = Callable[[Sequence[int]], GymVecEnv]


def worthwhile_process_count(num_envs: int, step_s: float) -> int:
    can_fork = sys.platform == "linux" and not torch.cuda.is_initialized()
    can_fork &= not multiprocessing.current_process().daemon  # As in a pool's worker.
    return (
        min(int(num_envs * step_s / _WORTH_A_PROCESS_S), num_envs, usable_cores())
        if can_fork
        else 1
    )


class SubprocessVecEnv:
    """This process steps the first share itself."""

    def __init__(self, make_batch: MakeBatch, seeds: Sequence[int], processes: int) -> None:
        self.num_envs = len(seeds)
        own, *shares = (share.tolist() for share in np.array_split(seeds, processes))
        services = [partial(_stepping, make_batch, share) for share in shares]
        self._workers, self._shares = Workers(services, "stepping the environment"), processes
        self._own = make_batch(own)

    def reset(self) -> Tensor:
        (observation,) = self._everywhere([None] * self._shares)
        return observation

    def step(self, action: Tensor) -> Step:
        step = Step(*self._everywhere(np.array_split(action.numpy(), self._shares)))
        ended = (step.terminated | step.truncated).any()
        return step if ended else step._replace(observation=step.next_observation)

    def render(self) -> NDArray[Any]:
        return self._own.render()

    def close(self) -> None:
        self._own.close()
        self._workers.close()

    def _everywhere(self, actions: Sequence[NDArray[Any] | None]) -> list[Tensor]:
        self._workers.ask(actions[1:])
        answers = [_answer(self._own, actions[0]), *self._workers.answers()]
        return [torch.from_numpy(np.concatenate(parts)) for parts in zip(*answers, strict=True)]


def _answer(batch: GymVecEnv, action: NDArray[Any] | None) -> list[NDArray[Any]]:
    results = [batch.reset()] if action is None else batch.step(torch.from_numpy(action))
    return [each.numpy() for each in results if each is not None]


@contextmanager
def _stepping(make_batch: MakeBatch, seeds: Sequence[int]) -> Iterator[Callable[[Any], Any]]:
    with closing(make_batch(seeds)) as batch:
        yield partial(_answer, batch)
