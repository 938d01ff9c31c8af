"""Run trials in worker processes on this computer.

Each worker is a new interpreter that runs `serve`. The pools in `multiprocessing` don't fit: a
spawned worker imports the caller's script again, and a forked one can hang if the caller has
already used torch's threads or CUDA.
"""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

from sim2wire.spec.errors import one_line
from sim2wire.sweep.early_stopping import EarlyStopping
from sim2wire.sweep.journal import Journal, Plan, Trial, read_sent_files
from sim2wire.sweep.pool import LostTrial
from sim2wire.sweep.worker import run_trial

_WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


class _Request(NamedTuple):
    plan: Plan
    sweep_folder: Path
    point: Mapping[str, Any]


class _StageReached(NamedTuple):
    """A worker's report at each stage. It then waits for the reply: whether to stop its trial."""

    stage: int
    score: float


class ProcessPool:
    """A `TrialPool` whose workers start when they are needed, and never outlive this process."""

    def __init__(self, journal: Journal, workers: int) -> None:
        self.workers = workers
        self._journal = journal
        self._early_stopping = EarlyStopping()
        self._idle: list[_Worker] = []
        self._busy: dict[int, _Worker] = {}

    def submit(self, number: int, point: Mapping[str, Any]) -> None:
        self._busy[number] = self._idle.pop() if self._idle else _Worker()
        self._busy[number].send(_Request(self._journal.plan, self._journal.folder, point))

    def collect(self, timeout_s: float) -> dict[int, Trial | LostTrial]:
        ready = wait([worker.pipe for worker in self._busy.values()], timeout_s)
        ended: dict[int, Trial | LostTrial] = {}
        for number, worker in list(self._busy.items()):
            if worker.pipe not in ready and worker.is_alive():
                continue
            message = worker.receive()
            if isinstance(message, _StageReached):
                worker.send(self._early_stopping.should_stop(number, *message))
                continue
            ended[number] = message
            del self._busy[number]
            if isinstance(message, LostTrial):
                worker.close()
            else:
                self._idle.append(worker)
        return ended

    def close(self) -> None:
        for worker in [*self._idle, *self._busy.values()]:
            worker.close()


class _Worker:
    """The sweep's handle on one worker process."""

    def __init__(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="sim2wire-sweep-"))
        self._stderr = self._scratch / "stderr"
        self.pipe, their_end = multiprocessing.Pipe()
        call = f"serve({their_end.fileno()}, {str(self._scratch)!r})"
        import_path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        # Ctrl-C goes to every process on the terminal, but only the sweep should handle it. The
        # worker inherits this signal mask, so SIGINT is blocked even while it is still importing.
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with their_end, self._stderr.open("wb") as stderr:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"from {__name__} import serve; {call}"],
                    env=os.environ | _WORKER_ENVIRONMENT | import_path,
                    pass_fds=[their_end.fileno()],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: _Request | bool) -> None:
        with suppress(ConnectionError):  # If the worker has died, `receive` reports that.
            self.pipe.send(message)

    def receive(self) -> _StageReached | Trial | LostTrial:
        # A dead worker's pipe stays open for as long as any process that it forked is alive.
        with suppress(EOFError, ConnectionError):
            if self.pipe.poll():
                message: _StageReached | Trial | LostTrial = self.pipe.recv()
                return message
        return LostTrial(self._cause_of_death())

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self.pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        status = self._process.returncode or 0
        if status < 0:
            return f"Its worker was ended by signal {-status} ({signal.strsignal(-status)})"
        last_line = self._stderr.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"Its worker exited with status {status} ({last_line or 'it printed no error'})"


def serve(pipe_descriptor: int, scratch: str) -> None:
    """A worker's main function: run the trials that the sweep sends, one after another."""
    threading.Thread(target=_exit_with_the_sweep, args=(scratch,), daemon=True).start()
    pipe = Connection(pipe_descriptor)

    def should_stop(stage: int, score: float) -> bool:
        pipe.send(_StageReached(stage, score))
        return bool(pipe.recv())

    try:
        while True:
            plan, sweep_folder, point = pipe.recv()
            result: Trial | LostTrial
            try:
                files = read_sent_files(sweep_folder)
                result = run_trial(plan, files, point, should_stop, Path(scratch))
            except Exception as error:
                result = LostTrial(one_line(error))
            pipe.send(result)
    except (EOFError, ConnectionError):
        _exit_with_the_sweep(scratch)


def _exit_with_the_sweep(scratch: str) -> None:
    """Exit when standard input closes, which happens even if the sweep is killed."""
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
