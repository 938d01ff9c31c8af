"""Convert a torch controller to an ONNX graph that older versions of onnxruntime can run."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, Protocol

import onnx
import torch
from torch import Tensor, nn

from sim2wire.controller.action import ActionPipeline
from sim2wire.spec.errors import InputError, one_line

# onnxruntime 1.19 reads up to IR 10 and opset 21.
_IR_VERSION = 10
OPSET = 18


class Exportable(Protocol):
    """A torch module that is a whole controller: from readings and state to commands and state."""

    action_pipeline: ActionPipeline
    state_spans: list[float]

    def __call__(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]: ...

    def initial_state(self, num_envs: int) -> Tensor: ...

    def nearly_best(self, observation: Tensor, state: Tensor) -> Tensor:
        """Return a mask of the discrete choices that are best, or within rounding error of it."""


class _Stateless(nn.Module):
    """Wraps a controller that has no state, so that its graph has no state input or output."""

    def __init__(self, controller: Exportable) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, observation: Tensor) -> Tensor:
        return self.controller(observation, observation)[0]


def to_onnx(controller: Exportable, input_count: int, opset: int = OPSET) -> onnx.ModelProto:
    """Trace `controller` into an ONNX model that accepts any batch size."""
    # Tracing one row would fix the batch size at 1.
    examples = {"observation": torch.zeros(2, input_count), "state": controller.initial_state(2)}
    module: Any = controller
    outputs = ["action", "next_state"]
    if not controller.state_spans:
        module = _Stateless(controller)
        outputs = ["action"]
        del examples["state"]
    batch = torch.export.Dim("batch")
    with _quietly():
        program = torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes=tuple({0: batch} for _ in examples),
            opset_version=opset,
            dynamo=True,
            verbose=False,
        )
    assert program
    model: onnx.ModelProto = program.model_proto
    model.ir_version = _IR_VERSION
    # torch stores a stack trace in each node. Remove them: they contain this computer's paths.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer]
    for part in [*parts, *graph.input, *graph.output, *graph.value_info]:
        del part.metadata_props[:]
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the warnings of torch's exporter, and turn its errors into an InputError."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    # torch's distributions validate their arguments by branching on data, which can't be traced.
    distribution = torch.distributions.Distribution
    checking = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with redirect_stderr(io.StringIO()):
                yield
    except torch.onnx.OnnxExporterError as error:
        reason = one_line(error.__cause__ or error)
        raise InputError(f"torch can't export this controller to ONNX: {reason:.300}.") from error
    finally:
        logging.disable(before)
        distribution.set_default_validate_args(checking)
