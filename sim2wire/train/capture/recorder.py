"""Record the operators that torch dispatches, as the nodes of an ONNX graph."""

import itertools
from collections import Counter
from typing import Any

import torch
from onnx import NodeProto, helper
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from sim2wire.train.capture.operators import OPERATORS, Unsupported, onnx_type


class Recorder(TorchDispatchMode):
    """Records the operators that run inside its `with` block and depend on `inputs`.

    A value that doesn't depend on the inputs becomes a constant in the graph.
    """

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[NodeProto] = []
        self.sources: dict[str, Tensor] = {}
        self.constants: dict[str, Tensor] = {}
        self.problem: str | None = None
        """Why the recording is unusable. It is not raised, as the function might catch it."""
        self._fresh = (f"v{number}" for number in itertools.count())
        # Keeping a reference to each tensor stops Python from reusing its id.
        self._known: dict[int, tuple[Tensor, str]] = {}
        self._source_names: dict[tuple[int, torch.Size], str] = {}
        self._input_storages = {_storage(each) for each in inputs}
        # The count starts at 1 because the caller also holds each input.
        self._tensors_per_storage = Counter(self._input_storages)
        for each in inputs:
            self._read_in_place(each)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping dynamo would import it, which takes one second and 70 MB.

    def name(self, value: Any, dtype: torch.dtype | None = None) -> str:
        if isinstance(value, Tensor) and id(value) in self._known:
            name = self._known[id(value)][1]
            return (
                name if dtype in (None, value.dtype) else self.op("Cast", name, to=onnx_type(dtype))
            )
        name = next(self._fresh)
        self.constants[name] = torch.as_tensor(value, dtype=dtype).detach().clone()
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
        values = [*args, *kwargs.values()]
        flat = [item for each in values for item in (each if isinstance(each, list) else [each])]
        takes_only_a_shape = name.endswith("_like") or name.startswith("new_")
        if torch.Tag.nondeterministic_seeded in func.tags:
            self.problem = f"{name} draws random numbers"
        if self.problem or takes_only_a_shape or not any(id(each) in self._known for each in flat):
            return func(*args, **kwargs)
        if name.endswith("_"):
            if self._tensors_per_storage[_storage(args[0])] > 1 or args[0]._base is not None:
                self.problem = (
                    f"the in-place operation {name} changes a tensor that shares its memory"
                )
            # If the tensor is still a constant, record its value before it changes.
            self._remember(args[0], self.name(args[0]))
        result = func(*args, **kwargs)
        try:
            self._translate(name.rstrip("_"), result, args, kwargs)
        except Unsupported as error:
            self.problem = str(error)
        except (TypeError, ValueError):  # The translation doesn't accept these arguments.
            self.problem = f"sim2wire doesn't support this form of {name}"
        return result

    def _translate(self, name: str, result: Any, args: Any, kwargs: Any) -> None:
        if name not in OPERATORS or "out" in kwargs:
            raise Unsupported(f"sim2wire doesn't support {name}")
        single = isinstance(result, Tensor)
        tensors = [result] if single else result
        if all(_storage(each) in self._input_storages and each.is_contiguous() for each in tensors):
            for each in tensors:
                self._read_in_place(each)
            return
        names = OPERATORS[name](self, result, *args, **kwargs)
        for tensor, its_name in zip(tensors, [names] if single else names, strict=True):
            self._remember(tensor, its_name)

    def _read_in_place(self, view: Tensor) -> None:
        """Make a view of an input, such as a layer's weights, a graph input that needs no node."""
        name = self._source_names.setdefault((view.data_ptr(), view.shape), next(self._fresh))
        self.sources[name] = view
        self._remember(view, name)

    def _remember(self, tensor: Tensor, name: str) -> None:
        if id(tensor) not in self._known:
            self._tensors_per_storage[_storage(tensor)] += 1
        self._known[id(tensor)] = tensor, name


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
