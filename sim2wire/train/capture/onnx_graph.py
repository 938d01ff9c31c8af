"""Capture on a CPU: record the operators of one call, and then run them in onnxruntime.

This takes hundredths of a second, where torch's own ONNX exporter takes seconds.
"""

import sys
from collections.abc import Callable

import onnxruntime
import torch
from onnx import ValueInfoProto, helper, numpy_helper
from torch import Tensor

from sim2wire.train.capture.operators import Unsupported, onnx_type
from sim2wire.train.capture.recorder import Recorder

_IR_VERSION = 10
_OPSET = 18
_FATAL_ONLY = 4
"""The log level at which onnxruntime prints only fatal errors."""

NamedTensors = dict[str, Tensor]


class OnnxGraph:
    """A recorded function, whose onnxruntime session reads and writes torch's memory directly."""

    def __init__(
        self, function: Callable[[], list[Tensor]], inputs: list[Tensor], threads: int
    ) -> None:
        """Record `function`, which reads `inputs`. Each run writes its results to `outputs`."""
        self._inputs = inputs
        recorder, self._sinks, self.outputs = _record(function, inputs)
        model, self._sources = _model(recorder, self._sinks)
        self._session = _session(model, threads)

    def runner(self, swapped: int = 0) -> Callable[[], None]:
        """Return a function that runs the graph.

        The first `swapped` inputs and outputs exchange buffers: the run reads those outputs and
        writes those inputs.
        """
        pairs = list(zip(self._inputs[:swapped], self.outputs[:swapped], strict=True))
        shifts = {
            a.data_ptr(): b.data_ptr() - a.data_ptr() for x, y in pairs for a, b in [(x, y), (y, x)]
        }
        binding = self._session.io_binding()
        for bind, ends in ((binding.bind_input, self._sources), (binding.bind_output, self._sinks)):
            for name, each in ends.items():
                address = each.data_ptr() + shifts.get(each.untyped_storage().data_ptr(), 0)
                bind(name, "cpu", 0, each.detach().numpy().dtype, each.shape, address)
        return lambda: self._session.run_with_iobinding(binding)


def _record(
    function: Callable[[], list[Tensor]], inputs: list[Tensor]
) -> tuple[Recorder, NamedTensors, list[Tensor]]:
    """Record `function`. Return the recorder and the results' buffers, by name and in order."""
    with Recorder([each for each in inputs if each.numel()]) as recorder:
        results = function()
    if recorder.problem:
        raise Unsupported(recorder.problem)
    outputs = [each.clone(memory_format=torch.contiguous_format) for each in results]
    sinks: NamedTensors = {}
    for result, output in zip(results, outputs, strict=True):
        if output.numel():
            name = recorder.name(result)
            taken = name in sinks or name in recorder.sources or name in recorder.constants
            sinks[recorder.op("Identity", name) if taken else name] = output
    return recorder, sinks, outputs


def _model(recorder: Recorder, sinks: NamedTensors) -> tuple[bytes, NamedTensors]:
    """Return a model with only the nodes that `sinks` depend on, and the inputs that it reads."""
    needed = set(sinks)
    nodes = []
    for node in reversed(recorder.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    sources = {name: each for name, each in recorder.sources.items() if name in needed}
    constants = [
        numpy_helper.from_array(each.numpy(), name)
        for name, each in recorder.constants.items()
        if name in needed
    ]
    graph = helper.make_graph(nodes[::-1], "captured", _types(sources), _types(sinks), constants)
    model = helper.make_model(
        graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)]
    )
    return model.SerializeToString(), sources


def _types(ends: NamedTensors) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, onnx_type(each.dtype), each.shape)
        for name, each in ends.items()
    ]


def _session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # onnxruntime's threads must not spin between runs, when the simulation needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The first session in a process applies this option to the calling thread, so pass the mode
    # that the thread already has.
    flushing = sys.float_info.min / 2 == 0
    options.add_session_config_entry("session.set_denormal_as_zero", str(int(flushing)))
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # For example, onnxruntime lacks an operator for this type.
        raise Unsupported(str(error)) from error
