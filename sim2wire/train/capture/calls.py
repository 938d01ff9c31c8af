"""Wrappers that capture a function at its first call, and are then called like the function."""

import itertools
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from sim2wire.train.capture.captured import CPU, Captured, copy_all
from sim2wire.train.capture.trees import leaves, mapped

_CHECK_FIRST = 8  # `CheckedCall` checks this many calls at the start,
_CHECK_EVERY = 64  # and then one call in this many.
_log = logging.getLogger(__name__)
Result = TypeVar("Result")
State = TypeVar("State")


class Call(Generic[Result]):
    """A captured function. Its arguments may be on any device. Each call overwrites the result."""

    def __init__(
        self,
        function: Callable[..., Result],
        *,
        eager: bool,
        device: torch.device = CPU,
        threads: int = 1,
    ) -> None:
        self.function = function
        self._capture = partial(Captured, function, eager=eager, device=device, threads=threads)
        self.captured: Captured | None = None
        self._inputs: list[Tensor] = []

    def __call__(self, *arguments: Any) -> Result:
        captured = self.captured or self.capture(*arguments)
        copy_all(self._inputs, leaves(arguments))
        captured.run()
        result: Result = captured.result
        return result

    def capture(self, *examples: Any) -> Captured:
        """Capture the function now, for arguments with the shapes of `examples`."""
        self.captured = self._capture(*examples)
        self._inputs = leaves(self.captured.arguments)
        return self.captured


class CheckedCall(Generic[Result]):
    """A captured function that is checked against the original from time to time.

    Use it for a task's code, which may depend on things that a graph can't record, such as a clock
    or numpy's random numbers. If the results ever differ, the original is used from then on.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self.call: Call[Result] | None = Call(function, eager=False)
        self._function = function
        self._calls = itertools.count()

    def __call__(self, *arguments: Any) -> Result:
        if self.call is None:
            return self._function(*arguments)
        number = next(self._calls)
        if number >= _CHECK_FIRST and number % _CHECK_EVERY:
            return self.call(*arguments)
        expected = self._function(*arguments)
        pairs = zip(leaves(self.call(*arguments)), leaves(expected), strict=True)
        if not all(torch.allclose(ours, theirs, rtol=1e-3, atol=1e-5) for ours, theirs in pairs):
            _log.info(
                "A function in task.py gives different results for the same arguments, perhaps "
                "because it uses a clock or random numbers. So it can't be captured, and training "
                "is slower."
            )
            self.call = None
        return expected


class Repeated(Generic[State]):
    """Runs a captured update once for each of a stack of batches.

    The update is a function `update(state, shared, batch)` that returns the next state and some
    metrics. `shared` is the same for all the batches.
    """

    def __init__(self, update: Call[tuple[State, Any]]) -> None:
        self.call = update

    def __call__(self, state: State, shared: Any, batches: Any) -> tuple[State, tuple[Tensor, ...]]:
        """Update once per row of `batches`, and return the final state and some metrics.

        The metrics are those of the last update. On a GPU, this queues the work and doesn't wait
        for it.
        """
        captured = self.call.captured or self._capture(state, shared, batches)
        copy_all(self._state_and_shared, leaves((state, shared)))
        device = self._batch[0].device
        count = 0
        stacks = [rows.to(device, non_blocking=True).unbind() for rows in leaves(batches)]
        for count, batch in enumerate(zip(*stacks, strict=True), 1):
            copy_all(self._batch, batch)
            if count % 2 == 0 and self._run_swapped:
                self._run_swapped()
                continue
            if count > 1 and not self._run_swapped:
                copy_all(self._state, self._next_state)
            captured.run()
        if count == 0 or (count % 2 == 0 and self._run_swapped):
            copy_all(self._next_state, self._state)
        result: tuple[State, tuple[Tensor, ...]] = captured.result
        return result

    def _capture(self, state: State, shared: Any, batches: Any) -> Captured:
        captured = self.call.capture(state, shared, mapped(lambda rows: rows[0], batches))
        self._state = leaves(captured.arguments[0])
        self._next_state = leaves(captured.result[0])
        self._state_and_shared = leaves(captured.arguments[:2])
        self._batch = leaves(captured.arguments[2])
        # On a CPU, every second update swaps the state's input and output buffers. That saves
        # copying the state back after each update.
        self._run_swapped = captured.graph.runner(len(self._state)) if captured.graph else None
        return captured
