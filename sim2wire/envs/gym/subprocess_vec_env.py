"""Step slow Gymnasium environments in several processes.

Each environment has its own seed, so the results don't depend on the number of processes.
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

# With less stepping than this, the round trip through a pipe costs more than it saves.
_MIN_WORK_PER_PROCESS_S = 500e-6

MakeVecEnv = Callable[[Sequence[int]], GymVecEnv]


def worthwhile_process_count(num_envs: int, step_s: float) -> int:
    """Return how many processes to use, if one environment's step takes `step_s`.

    A result of 0 or 1 means that only this process should be used.
    """
    can_fork = sys.platform == "linux" and not torch.cuda.is_initialized()
    # A daemon, such as a pool's worker, can't have child processes.
    if not can_fork or multiprocessing.current_process().daemon:
        return 1
    return min(int(num_envs * step_s / _MIN_WORK_PER_PROCESS_S), num_envs, usable_cores())


class SubprocessVecEnv:
    """A `VecEnv` that divides its environments between this process and some workers."""

    def __init__(self, make_vec_env: MakeVecEnv, seeds: Sequence[int], processes: int) -> None:
        self.num_envs = len(seeds)
        own, *worker_seeds = (chunk.tolist() for chunk in np.array_split(seeds, processes))
        services = [partial(_worker_service, make_vec_env, chunk) for chunk in worker_seeds]
        self._workers = Workers(services, "stepping the environment")
        self._num_processes = processes
        self._own = make_vec_env(own)

    def reset(self) -> Tensor:
        (observation,) = self._run_in_all_processes([None] * self._num_processes)
        return observation

    def step(self, action: Tensor) -> Step:
        actions = np.array_split(action.numpy(), self._num_processes)
        step = Step(*self._run_in_all_processes(actions))
        ended = (step.terminated | step.truncated).any()
        return step if ended else step._replace(observation=step.next_observation)

    def render(self) -> NDArray[Any]:
        return self._own.render()

    def close(self) -> None:
        self._own.close()
        self._workers.close()

    def _run_in_all_processes(self, actions: Sequence[NDArray[Any] | None]) -> list[Tensor]:
        self._workers.send(actions[1:])
        answers = [_reset_or_step(self._own, actions[0]), *self._workers.receive()]
        return [torch.from_numpy(np.concatenate(parts)) for parts in zip(*answers, strict=True)]


def _reset_or_step(batch: GymVecEnv, action: NDArray[Any] | None) -> list[NDArray[Any]]:
    """Step with `action`, or reset if it is None. Return the results as arrays."""
    results = [batch.reset()] if action is None else batch.step(torch.from_numpy(action))
    return [each.numpy() for each in results if each is not None]


@contextmanager
def _worker_service(
    make_vec_env: MakeVecEnv, seeds: Sequence[int]
) -> Iterator[Callable[[Any], Any]]:
    with closing(make_vec_env(seeds)) as batch:
        yield partial(_reset_or_step, batch)
