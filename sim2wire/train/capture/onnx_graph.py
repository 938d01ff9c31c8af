"""Capture on a CPU: write down the operators that one call dispatches, and run them in onnxruntime.

The stock exporter takes seconds over a graph that this does in hundredths.
"""

import itertools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from sim2wire.train.capture.operators import OPERATORS, Unsupported, onnx_type

_IR_VERSION, _OPSET = 10, 18
_ERRORS_ONLY = 3


class _Recorder(TorchDispatchMode):
    """Whatever doesn't depend on the inputs is left out, and its value goes in as a constant."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._fresh = (f"v{number}" for number in itertools.count())
        # Holding each tensor keeps its id from being used again.
        self._known: dict[int, tuple[Tensor, str]] = {}
        self._sharers: Counter[int] = Counter()
        self.input_names = [self._remember(each, next(self._fresh)) for each in inputs]
        self._sharers.update(map(_storage, inputs))  # The caller shares them.

    def name(self, value: Any, dtype: torch.dtype | None = None) -> str:
        if isinstance(value, Tensor) and id(value) in self._known:
            name = self._known[id(value)][1]
            return (
                name if dtype in (None, value.dtype) else self.op("Cast", name, to=onnx_type(dtype))
            )
        name = next(self._fresh)
        array = torch.as_tensor(value, dtype=dtype).detach().numpy()
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = list(itertools.islice(self._fresh, count))
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Unsupported(f"{name} draws random numbers")
        values = [*args, *kwargs.values()]
        flat = [item for each in values for item in (each if isinstance(each, list) else [each])]
        takes_only_a_shape = name.endswith("_like") or name.startswith("new_")
        if takes_only_a_shape or not any(id(each) in self._known for each in flat):
            return func(*args, **kwargs)
        if name.rstrip("_") not in OPERATORS or "out" in kwargs:
            raise Unsupported(f"the operator table lacks {name}")
        in_place = name.endswith("_")
        if in_place:
            if self._sharers[_storage(args[0])] > 1 or args[0]._base is not None:
                raise Unsupported(f"{name} changes a tensor that others share")
            self._remember(args[0], self.name(args[0]))  # As it was, if it is a constant so far.
        result = func(*args, **kwargs)
        names = OPERATORS[name.rstrip("_")](self, result, *args, **kwargs)
        pairs = [(result, names)] if isinstance(result, Tensor) else zip(result, names, strict=True)
        for tensor, its_name in pairs:
            self._remember(tensor, its_name)
        return result

    def _remember(self, tensor: Tensor, name: str) -> str:
        self._sharers[_storage(tensor)] += id(tensor) not in self._known
        self._known[id(tensor)] = tensor, name
        return name


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def capture_onnx_graph(
    function: Callable[[], list[Tensor]], inputs: list[Tensor], threads: int
) -> tuple[Callable[[], None], list[Tensor]]:
    """`function` reads `inputs`. Return what runs it again, and where its results then go."""
    inputs = [each for each in inputs if each.numel()]
    with _Recorder(inputs) as recorder:
        results = function()
    outputs = [each.clone(memory_format=torch.contiguous_format) for each in results]
    sources = dict(zip(recorder.input_names, inputs, strict=True))
    sinks = {
        recorder.op("Identity", recorder.name(result)): output
        for result, output in zip(results, outputs, strict=True)
        if output.numel()
    }
    source_types, sink_types = (
        [
            helper.make_tensor_value_info(name, onnx_type(each.dtype), each.shape)
            for name, each in end.items()
        ]
        for end in (sources, sinks)
    )
    graph = helper.make_graph(
        recorder.nodes, "captured", source_types, sink_types, recorder.constants
    )
    model = helper.make_model(
        graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)]
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _ERRORS_ONLY
    options.add_session_config_entry(
        "session.force_spinning_stop", "1"
    )  # Simulation needs the cores.
    # A process's first session sets this for the calling thread, so have it keep what is there.
    flushing = sys.float_info.min / 2 == 0
    options.add_session_config_entry("session.set_denormal_as_zero", str(int(flushing)))
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # Such as an operator that it has only for other types.
        raise Unsupported(str(error)) from error
    binding = session.io_binding()
    for bind, end in ((binding.bind_input, sources), (binding.bind_output, sinks)):
        for name, each in end.items():
            bind(name, "cpu", 0, each.numpy().dtype, each.shape, each.data_ptr())

    def run(keep_alive: object = (sources, sinks)) -> None:
        session.run_with_iobinding(binding)

    return run, outputs
