"""A function over buffers that stay in place, and an update that is repeated on them."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import torch
import torch._dynamo  # torch.func imports this at its first use, which would be mid-run.
from torch import Tensor

from sim2wire.train.capture.cuda_graph import capture_cuda_graph
from sim2wire.train.capture.onnx_graph import capture_onnx_graph
from sim2wire.train.capture.operators import Unsupported
from sim2wire.train.capture.trees import leaves, mapped, rebuild

_log = logging.getLogger(__name__)
State = TypeVar("State")


def _own_copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class Captured:
    """Write into `arguments`, call `run`, and read `result` before the next run."""

    def __init__(
        self, function: Callable[..., Any], *examples: Any, eager: bool, threads: int = 1
    ) -> None:
        self.arguments = mapped(_own_copy, examples)
        self.route = "eager"
        inputs = leaves(self.arguments)
        form: list[Any] = []

        def flat() -> list[Tensor]:
            form[:] = [function(*self.arguments)]
            return leaves(form[0])

        if inputs[0].is_cuda and not eager:
            self.run, outputs = capture_cuda_graph(flat)
            self.route = "cuda graph"
        elif not eager:
            try:
                self.run, outputs = capture_onnx_graph(flat, inputs, threads)
                self.route = "onnxruntime"
            except Unsupported as error:
                _log.warning("Running in eager torch, which is slower: %s", error)
        if self.route == "eager":
            outputs = [_own_copy(each) for each in flat()]
            self.run = lambda: copy_all(outputs, flat())
        self.result = rebuild(form[0], iter(outputs))

    def load(self, position: int, argument: Any) -> None:
        copy_all(leaves(self.arguments[position]), leaves(argument))


class Repeated(Generic[State]):
    """`update(state, shared, batch)` returns the next state and some metrics."""

    def __init__(self, update: Callable[..., tuple[State, Any]], *, eager: bool) -> None:
        self._update, self._eager = update, eager
        self.captured: Captured | None = None

    def __call__(self, state: State, shared: Any, batches: Any) -> tuple[State, tuple[Tensor, ...]]:
        """Update once for each row of `batches`. On a GPU, nothing here waits for it."""
        if self.captured is None:
            first = mapped(lambda rows: rows[0], batches)
            self.captured = Captured(
                self._update,
                state,
                shared,
                first,
                eager=self._eager,
                threads=torch.get_num_threads(),
            )
        captured = self.captured
        captured.load(1, shared)
        inputs = leaves(captured.arguments[0]) + leaves(captured.arguments[2])
        carried, next_state = leaves(state), leaves(captured.result[0])
        for batch in zip(*(rows.unbind() for rows in leaves(batches)), strict=True):
            copy_all(inputs, [*carried, *batch])
            captured.run()
            carried = next_state
        result: tuple[State, tuple[Tensor, ...]] = mapped(torch.clone, captured.result)
        return result


def copy_all(destinations: list[Tensor], sources: Sequence[Tensor]) -> None:
    torch._foreach_copy_(destinations, list(sources))
