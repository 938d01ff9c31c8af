"""A torch controller as an ONNX graph that old onnxruntimes read."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from sim2wire.train.controller import Controller

# onnxruntime 1.19 reads up to IR 10 and opset 21.
_IR_VERSION = 10
_OPSET = 18


class _WithoutMemory(nn.Module):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, observation: Tensor) -> Tensor:
        return self.controller.forward(observation, observation)[0]


def to_onnx(controller: Controller, input_count: int) -> onnx.ModelProto:
    # Tracing one row would fix the batch size at 1.
    examples = {"observation": torch.zeros(2, input_count), "state": controller.initial_state(2)}
    module: nn.Module = controller
    outputs = ["action", "next_state"]
    if not controller.sensing.state_spans:
        module, outputs = _WithoutMemory(controller), ["action"]
        del examples["state"]
    batch = torch.export.Dim("batch")
    with _quietly():
        program = torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes=tuple({0: batch} for _ in examples),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    model: onnx.ModelProto = program.model_proto
    model.ir_version = _IR_VERSION
    # The exporter notes each node's stack trace, with the paths of the computer that it ran on.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer]
    for part in [*parts, *graph.input, *graph.output, *graph.value_info]:
        del part.metadata_props[:]
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on its own internals, and on packages that we don't use."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
