"""Forked worker processes that handle requests, and exit when their parent does, even if it dies.

The workers are forked, not spawned, so that they inherit what exists only in the parent, such as
its registered environments and captured graphs.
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
"""A function that a worker calls once. Its context manager yields the handler for each request."""

FORK = multiprocessing.get_context("fork")
_EXIT_TIMEOUT_S = 1.0  # How long `close` waits for a worker to exit before killing it.


class Workers:
    """A group of worker processes, one for each service, each with a pipe to this process."""

    def __init__(self, services: Sequence[Service], job: str) -> None:
        """Start the workers. `job` describes their work in errors, as in "training A3C"."""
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

    def send(self, requests: Sequence[Any]) -> None:
        """Send each worker its request, without waiting for a reply."""
        for pipe, request in zip(self._pipes, requests, strict=True):
            with suppress(ConnectionError):  # `receive` reports a worker that has died.
                pipe.send(request)

    def receive(self) -> list[Any]:
        """Wait for a reply from every worker, and return the replies in the workers' order.

        Raise as soon as one fails, because the others may be blocked waiting for it.
        """
        answers: dict[Any, Any] = {}
        while waiting := [pipe for pipe in self._pipes if pipe not in answers]:
            for pipe in wait(waiting) if len(waiting) > 1 else waiting:
                answers[pipe] = self._receive(pipe)
        return [answers[pipe] for pipe in self._pipes]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        wait_s = _EXIT_TIMEOUT_S
        for process in self._processes:
            process.join(wait_s)
            if process.is_alive():
                wait_s = 0  # One has timed out already, so don't wait for the rest.
            process.kill()
            process.join()

    def _receive(self, pipe: Any) -> Any:
        try:
            answer = pipe.recv()
        except (EOFError, ConnectionError) as error:
            raise TrainingError(
                f"A worker process that was {self._job} died. "
                "Check whether it crashed or the computer ran out of memory."
            ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(service: Service, pipe: Connection, parent_ends: list[Connection]) -> None:
    # The parent handles these signals. It shuts down, and then closes the pipe to end this worker.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    torch.set_num_threads(1)
    # Close the inherited copies of the parent's ends, or the pipes would stay open after it died.
    for end in parent_ends:
        end.close()
    with suppress(EOFError, ConnectionError), service() as handle:
        while True:
            request = pipe.recv()
            try:
                reply = handle(request)
            except Sim2WireError as error:
                reply = error
            except Exception:  # The exception may not be picklable, so send its text.
                reply = RuntimeError(f"A worker process failed:\n{traceback.format_exc()}")
            pipe.send(reply)
