"""Forked processes that answer requests, and end with this process however it ends.

Forking carries along what only this process has: its own environments, and its captured graphs.
"""

import multiprocessing
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from sim2wire.spec.errors import Sim2WireError, TrainingError

Service = Callable[[], AbstractContextManager[Callable[[Any], Any]]]
"""Called in a worker, to set up what answers its requests."""

FORK = multiprocessing.get_context("fork")
_GRACE_S = 1.0


class Workers:
    def __init__(self, services: Sequence[Service], job: str) -> None:
        """`job` ends the sentence "A process that was ..."."""
        self._job = job
        self._pipes: list[Connection] = []
        self._processes = []
        for service in services:
            ours, theirs = FORK.Pipe()
            self._pipes.append(ours)
            process = FORK.Process(target=_serve, args=(service, theirs, self._pipes), daemon=True)
            process.start()
            theirs.close()
            self._processes.append(process)

    def ask(self, requests: Sequence[Any]) -> None:
        for pipe, request in zip(self._pipes, requests, strict=True):
            with suppress(ConnectionError):  # `answers` finds out why.
                pipe.send(request)

    def answers(self) -> list[Any]:
        """Raise at the first failure, since the others may be waiting for the one that failed."""
        answers: dict[Any, Any] = {}
        while waiting := [pipe for pipe in self._pipes if pipe not in answers]:
            for pipe in wait(waiting) if len(waiting) > 1 else waiting:
                answers[pipe] = self._receive(pipe)
        return [answers[pipe] for pipe in self._pipes]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        wait_s = _GRACE_S
        for process in self._processes:
            process.join(wait_s)
            if process.is_alive():
                wait_s = 0
            process.kill()
            process.join()

    def _receive(self, pipe: Any) -> Any:
        try:
            answer = pipe.recv()
        except (EOFError, ConnectionError) as error:
            raise TrainingError(
                f"A process that was {self._job} died; look for a crash, or a lack of memory."
            ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(service: Service, pipe: Connection, parents: list[Connection]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # The parent winds up, and then closes the pipe.
    torch.set_num_threads(1)
    for end in parents:
        end.close()  # Or the parent's death would go unnoticed.
    with suppress(EOFError, ConnectionError), service() as answer:
        while True:
            request = pipe.recv()
            try:
                reply = answer(request)
            except Sim2WireError as error:
                reply = error
            except Exception:  # It may not survive pickling, so send its text.
                reply = RuntimeError(f"A worker process failed:\n{traceback.format_exc()}")
            pipe.send(reply)
