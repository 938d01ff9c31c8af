"""Run trials on a Ray cluster. Ray is imported only when a sweep connects to one."""

import logging
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from sim2wire.spec.errors import InputError, one_line, require_extra
from sim2wire.sweep.early_stopping import EarlyStopping
from sim2wire.sweep.journal import Journal, Plan, Trial, read_sent_files
from sim2wire.sweep.pool import LostTrial
from sim2wire.sweep.worker import run_trial

_CONNECT_TIMEOUT_S = 3


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect this process to the cluster whose head is at `address`."""
    _check_reachable(address)
    require_extra("sweep", "ray")
    import ray

    if ray.is_initialized():
        raise InputError("This process is already using Ray. Call ray.shutdown() first.")
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Can't join the cluster ({one_line(error):.300}). Run the sweep on one of its nodes."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens at `address`. Ray would keep retrying for minutes."""
    try:
        place = urlsplit(f"//{address}")
        if not (place.hostname and place.port) or place.path:
            raise InputError(
                "--address must be the head node's HOST:PORT, such as 10.0.0.5:6379, not "
                f"{address}."
            )
        socket.create_connection((place.hostname, place.port), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Ray cluster responds at {address} ({one_line(error)}). Run `ray status` on that "
            "computer."
        ) from error


class ClusterPool:
    """A `TrialPool` on the cluster that this process has joined. Each trial is a Ray task."""

    def __init__(self, journal: Journal, workers: int | None) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.workers = workers or max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._plan = journal.plan
        self._files = ray.put(read_sent_files(journal.folder))
        # Ray's own retries are off, because `search` retries lost trials for both kinds of pool.
        self._task = ray.remote(num_cpus=1, max_retries=0)(_run_trial_on_a_node)
        self._running: dict[Any, int] = {}
        # The early-stopping actor runs on this node, so its scores survive the loss of any other.
        this_node = ray.get_runtime_context().get_node_id()
        actor = ray.remote(
            num_cpus=0,
            max_restarts=-1,
            max_task_retries=-1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(this_node, soft=False),
        )(EarlyStopping)
        self._early_stopping = actor.remote()

    def submit(self, number: int, point: Mapping[str, Any]) -> None:
        task = self._task.remote(self._plan, self._files, point, number, self._early_stopping)
        self._running[task] = number

    def collect(self, timeout_s: float) -> dict[int, Trial | LostTrial]:
        import ray

        ready, _ = ray.wait(list(self._running), timeout=timeout_s)
        ended: dict[int, Trial | LostTrial] = {}
        for task in ready:
            number = self._running.pop(task)
            try:
                ended[number] = ray.get(task)
            except ray.exceptions.RayTaskError as error:
                ended[number] = LostTrial(one_line(error.cause))
            except ray.exceptions.RayError as error:
                ended[number] = LostTrial(one_line(error))
        return ended

    def close(self) -> None:
        import ray

        for task in self._running:
            ray.cancel(task, force=True)
        ray.kill(self._early_stopping)


def _run_trial_on_a_node(
    plan: Plan,
    files: Mapping[str, bytes],
    point: Mapping[str, Any],
    number: int,
    early_stopping: Any,
) -> Trial:
    import ray

    def should_stop(stage: int, score: float) -> bool:
        try:
            return bool(ray.get(early_stopping.should_stop.remote(number, stage, score)))
        except ray.exceptions.RayError as error:
            raise ConnectionError(one_line(error)) from error  # So that the trial is retried.

    return run_trial(plan, files, point, should_stop)
