"""A captured function, with fixed buffers for its arguments and its result."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sim2wire.train.capture.cuda_graph import capture_cuda_graph
from sim2wire.train.capture.onnx_graph import OnnxGraph
from sim2wire.train.capture.operators import Unsupported
from sim2wire.train.capture.trees import leaves, mapped, rebuild

CPU = torch.device("cpu")
_log = logging.getLogger(__name__)


class Captured:
    """A function that has been captured, or that runs in eager torch if it can't be.

    Write into `arguments`, call `run`, and read `result` before the next run overwrites it.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *examples: Any,
        eager: bool,
        device: torch.device = CPU,
        threads: int = 1,
    ) -> None:
        def own_copy(tensor: Tensor) -> Tensor:
            return tensor.to(device, copy=True, memory_format=torch.contiguous_format).contiguous()

        self.arguments = mapped(own_copy, examples)
        self.route = "eager"
        self.problem: str | None = None
        """Why the function could not be captured, if it could not."""
        self.graph: OnnxGraph | None = None
        self._inputs = [leaves(each) for each in self.arguments]
        form: list[Any] = []

        def flat() -> list[Tensor]:
            form[:] = [function(*self.arguments)]
            return leaves(form[0])

        try:
            if not eager and device.type == "cuda":
                self.run, outputs = capture_cuda_graph(flat)
                self.route = "cuda graph"
            elif not eager:
                self.graph = OnnxGraph(flat, leaves(self.arguments), threads)
                self.run = self.graph.runner()
                outputs = self.graph.outputs
                self.route = "onnxruntime"
        except Unsupported as error:
            self.problem = str(error)
            _log.warning(
                "Part of the training step can't be captured as a graph (%s). It runs in eager "
                "torch, which is slower.",
                error,
            )
        if self.route == "eager":
            outputs = [own_copy(each) for each in flat()]
            self.run = lambda: copy_all(outputs, flat())
        self.result = rebuild(form[0], iter(outputs))

    def load(self, position: int, argument: Any) -> None:
        """Copy `argument` into the buffers of the argument at `position`."""
        copy_all(self._inputs[position], leaves(argument))


def copy_all(destinations: list[Tensor], sources: Sequence[Tensor]) -> None:
    """Copy each source to its destination. A copy to a GPU is queued. A copy from one waits."""
    if destinations:
        torch._foreach_copy_(destinations, sources, destinations[0].is_cuda)  # type: ignore[arg-type]
