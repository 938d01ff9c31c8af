"""A plain ONNX actor. Its nodes take the place of a marker in the controller's own graph."""

from pathlib import Path

import numpy as np
import onnx
import onnx.compose
import onnx.inliner
import onnx.version_converter
import onnxruntime
import torch
from torch import Tensor

from sim2wire._util.files import read_bytes
from sim2wire.controller.action import ActionPipeline
from sim2wire.envs.loading import load_task
from sim2wire.export.exporter import ExportResult, check_policy_path, write_policy
from sim2wire.export.graph import OPSET, to_onnx
from sim2wire.export.importers.foreign import (
    ForeignPolicy,
    action_pipeline_for,
    as_preferences,
    controller_for,
)
from sim2wire.export.verified_policy import provenance
from sim2wire.runtime.policy import MAX_BYTES, Graph
from sim2wire.spec.errors import InputError, one_line
from sim2wire.spec.policy_file.metadata import METADATA_KEY

_MAX_OPSET = 21  # That onnxruntime 1.19 runs.
_DOMAIN, _MARKER, _PREFIX = "sim2wire", "Actor", "actor/"
_PICKLE_SUFFIXES = (".zip", ".pt", ".pth", ".pkl", ".pickle", ".ckpt")
_DTYPES = {"tensor(float)": torch.float32, "tensor(int64)": torch.int64}


class _OnnxActor(ForeignPolicy):
    def __init__(self, model: onnx.ModelProto, action_pipeline: ActionPipeline, path: Path) -> None:
        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        self.action_pipeline, inputs, outputs = (
            action_pipeline,
            self._session.get_inputs(),
            self._session.get_outputs(),
        )
        if len(inputs) != 1 or inputs[0].type != "tensor(float)":
            found = ", ".join(f"{each.name} of {each.type}" for each in inputs)
            raise InputError(
                f"{path} takes {found}, and a plain actor takes one float32 input; import a "
                "recurrent one from Python, with from_torch."
            )
        if len(shape := inputs[0].shape) != 2 or (isinstance(shape[0], int) and shape[0] != 1):
            raise InputError(f"{path} takes the shape {shape}; export it for [batch, features].")
        chosen = [
            x for x in outputs if len(outputs) == 1 or x.name.lower() in ("action", "actions")
        ]
        if len(chosen) != 1 or chosen[0].type not in _DTYPES:
            found = ", ".join(f"{each.name} of {each.type}" for each in outputs)
            raise InputError(
                f"{path} gives {found}; export it with one float32 or int64 output, or one that is "
                "called action."
            )
        self.input, self.output = inputs[0].name, chosen[0].name
        self._dtype = _DTYPES[chosen[0].type]
        self._row_shape: list[int] = []

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_exporting():
            shape = [features.shape[0], *self._row_shape]
            output = torch.onnx.ops.symbolic(
                f"{_DOMAIN}::{_MARKER}", [features], dtype=self._dtype, shape=shape, version=1
            )
        else:  # A row at a time, since many actors are exported for a batch of one.
            rows = (
                self._session.run([self.output], {self.input: x[None]}) for x in features.numpy()
            )
            output = torch.from_numpy(np.concatenate([np.atleast_1d(row) for (row,) in rows]))
            self._row_shape = list(output.shape[1:])
        return as_preferences(output, self.action_pipeline), memory


def _load(path: Path) -> onnx.ModelProto:
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} would have to be unpickled, which can run any code; if you trust it, load it "
            "in Python, and use from_sb3 or from_torch."
        )
    content = read_bytes(path, MAX_BYTES)
    try:
        model = onnx.load_model_from_string(content)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model)
    except Exception as error:  # Neither onnx's errors nor protobuf's have a common base.
        raise InputError(f"{path} is not a whole ONNX model ({one_line(error):.200}).") from error
    if any(each.key == METADATA_KEY for each in model.metadata_props):
        raise InputError(f"{path} is a sim2wire policy already.")
    if custom := [node for node in model.graph.node if node.domain not in ("", "ai.onnx")]:
        raise InputError(
            f"{path} uses {custom[0].domain}::{custom[0].op_type}, which is not plain ONNX."
        )
    if _opset(model) > _MAX_OPSET:
        raise InputError(
            f"{path} has opset {_opset(model)}, which a board's onnxruntime may not run; export it "
            f"with opset {_MAX_OPSET} or lower."
        )
    return model


def _opset(model: onnx.ModelProto) -> int:
    return max(
        (x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=OPSET
    )


def _splice(whole: onnx.ModelProto, actor: onnx.ModelProto, ends: tuple[str, str]) -> None:
    graph, nodes = onnx.compose.add_prefix(actor, _PREFIX).graph, []
    for node in whole.graph.node:
        if node.domain == _DOMAIN:
            into = onnx.helper.make_node("Identity", node.input, [_PREFIX + ends[0]])
            out_of = onnx.helper.make_node("Identity", [_PREFIX + ends[1]], node.output)
            nodes += [into, *graph.node, out_of]
        else:
            nodes.append(node)
    for node in nodes:
        node.doc_string = ""  # Exporters note the paths of the computer that they ran on.
        del node.metadata_props[:]
    opsets = [each for each in whole.opset_import if each.domain != _DOMAIN]
    for field, values in ((whole.graph.node, nodes), (whole.opset_import, opsets)):
        copies = [type(each).FromString(each.SerializeToString()) for each in values]
        del field[:]
        field.extend(copies)
    whole.graph.initializer.extend(graph.initializer)


def from_onnx(
    actor: str | Path, task: str | Path, output: str | Path, *, discrete: bool | None = None
) -> ExportResult:
    """The actor takes the features of the task's Gymnasium environment, and gives its action."""
    source, path = Path(actor), check_policy_path(output)
    model, loaded = _load(source), load_task(task)
    if path.exists() and path.samefile(source):
        raise InputError(f"{path} is the actor itself; name another file for the policy.")
    action_pipeline, opset = (
        action_pipeline_for(loaded, discrete, str(source)),
        max(_opset(model), OPSET),
    )
    try:
        policy = _OnnxActor(model, action_pipeline, source)
        converted = onnx.version_converter.convert_version(model, opset)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source} can't be run here ({one_line(error):.200}).") from error
    controller = controller_for(loaded, policy, action_pipeline, str(source))
    whole = to_onnx(controller, len(loaded.inputs), opset)
    _splice(whole, converted, (policy.input, policy.output))
    try:
        Graph(whole.SerializeToString())(
            np.zeros((3, len(loaded.inputs)), np.float32), controller.initial_state(3).numpy()
        )
    except Exception as error:
        raise InputError(
            f"{source} has its batch size built in; export it with a dynamic one "
            f"({one_line(error):.200})."
        ) from error
    return write_policy(controller, loaded, provenance(loaded, "an ONNX actor"), path, whole)
