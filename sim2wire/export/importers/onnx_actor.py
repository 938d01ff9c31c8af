"""Import a plain ONNX actor: a network from features to actions.

torch can't trace an ONNX model. So the controller is exported with a placeholder node where the
actor belongs, and the actor's nodes then replace that placeholder.
"""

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

_MAX_OPSET = 21  # The newest that onnxruntime 1.19 runs.
_DOMAIN = "sim2wire"
_PLACEHOLDER = "Actor"
_PREFIX = "actor/"  # Keeps the actor's names apart from the controller's.
_PICKLE_SUFFIXES = (".zip", ".pt", ".pth", ".pkl", ".pickle", ".ckpt")
_DTYPES = {"tensor(float)": torch.float32, "tensor(int64)": torch.int64}


class _OnnxActor(ForeignPolicy):
    """Runs the actor in onnxruntime. While torch is exporting, it emits the placeholder instead."""

    def __init__(self, model: onnx.ModelProto, action_pipeline: ActionPipeline, path: Path) -> None:
        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Log only fatal errors.
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        self.action_pipeline = action_pipeline
        inputs = self._session.get_inputs()
        outputs = self._session.get_outputs()
        if len(inputs) != 1 or inputs[0].type != "tensor(float)":
            found = ", ".join(f"{each.name} of {each.type}" for each in inputs)
            raise InputError(
                f"{path} takes {found}, but a plain actor takes one float32 input. To import a "
                "recurrent policy, use from_torch in Python."
            )
        if len(shape := inputs[0].shape) != 2 or (isinstance(shape[0], int) and shape[0] != 1):
            raise InputError(
                f"{path} takes an input of shape {shape}. Export it with the shape [batch, "
                "features]."
            )
        chosen = [
            x for x in outputs if len(outputs) == 1 or x.name.lower() in ("action", "actions")
        ]
        if len(chosen) != 1 or chosen[0].type not in _DTYPES:
            found = ", ".join(f"{each.name} of {each.type}" for each in outputs)
            raise InputError(
                f"{path} gives {found}. Export it with a single float32 or int64 output, or with "
                "one that is called action."
            )
        self.input = inputs[0].name
        self.output = chosen[0].name
        self._dtype = _DTYPES[chosen[0].type]
        self._row_shape: list[int] = []

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_exporting():
            shape = [features.shape[0], *self._row_shape]
            output = torch.onnx.ops.symbolic(
                f"{_DOMAIN}::{_PLACEHOLDER}", [features], dtype=self._dtype, shape=shape, version=1
            )
        else:  # Run one row at a time, because many actors are exported for a batch of one.
            rows = (
                self._session.run([self.output], {self.input: x[None]}) for x in features.numpy()
            )
            output = torch.from_numpy(np.concatenate([np.atleast_1d(row) for (row,) in rows]))
            self._row_shape = list(output.shape[1:])
        return as_preferences(output, self.action_pipeline), memory


def _load(path: Path) -> onnx.ModelProto:
    """Read an ONNX file, and check that it is a plain actor that a board can run."""
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} would have to be unpickled, which can run arbitrary code. If you trust it, "
            "load it in Python, and use from_sb3 or from_torch."
        )
    content = read_bytes(path, MAX_BYTES)
    try:
        model = onnx.load_model_from_string(content)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model)
    except Exception as error:  # Neither onnx's errors nor protobuf's have a common base.
        raise InputError(f"{path} is not a valid ONNX model ({one_line(error):.200}).") from error
    if any(each.key == METADATA_KEY for each in model.metadata_props):
        raise InputError(f"{path} is a sim2wire policy already, so it doesn't need importing.")
    if custom := [node for node in model.graph.node if node.domain not in ("", "ai.onnx")]:
        raise InputError(
            f"{path} uses {custom[0].domain}::{custom[0].op_type}, which is not a standard ONNX "
            "operator. Export it without custom operators."
        )
    if _opset(model) > _MAX_OPSET:
        raise InputError(
            f"{path} has opset {_opset(model)}, which onnxruntime on the Pi or Jetson may not "
            f"support. Export it with opset {_MAX_OPSET} or lower."
        )
    return model


def _opset(model: onnx.ModelProto) -> int:
    return max(
        (x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=OPSET
    )


def _splice(whole: onnx.ModelProto, actor: onnx.ModelProto, ends: tuple[str, str]) -> None:
    """Replace the placeholder in `whole` with `actor`, whose input and output are named `ends`."""
    graph = onnx.compose.add_prefix(actor, _PREFIX).graph
    nodes = []
    for node in whole.graph.node:
        if node.domain == _DOMAIN:
            into = onnx.helper.make_node("Identity", node.input, [_PREFIX + ends[0]])
            out_of = onnx.helper.make_node("Identity", [_PREFIX + ends[1]], node.output)
            nodes += [into, *graph.node, out_of]
        else:
            nodes.append(node)
    for node in nodes:
        node.doc_string = ""  # It may contain paths on the computer that exported the actor.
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
    """Import a plain ONNX actor as a policy file for `task`, and write it to `output`.

    The actor must take the observations of the task's Gymnasium environment, and give its actions.
    Pass `discrete=True` if it chooses among a robot's discrete action levels.
    """
    source = Path(actor)
    path = check_policy_path(output)
    model = _load(source)
    loaded = load_task(task)
    if path.exists() and path.samefile(source):
        raise InputError(
            f"The output {path} is the actor itself. Name another file for the policy."
        )
    action_pipeline = action_pipeline_for(loaded, discrete, str(source))
    opset = max(_opset(model), OPSET)
    try:
        policy = _OnnxActor(model, action_pipeline, source)
        converted = onnx.version_converter.convert_version(model, opset)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{source} can't be loaded in onnxruntime, or converted to opset {opset} "
            f"({one_line(error):.200})."
        ) from error
    controller = controller_for(loaded, policy, action_pipeline, str(source))
    whole = to_onnx(controller, len(loaded.inputs), opset)
    _splice(whole, converted, (policy.input, policy.output))
    try:
        Graph(whole.SerializeToString())(
            np.zeros((3, len(loaded.inputs)), np.float32), controller.initial_state(3).numpy()
        )
    except Exception as error:
        raise InputError(
            f"{source} has a fixed batch size ({one_line(error):.200}). Export it with a dynamic "
            "batch size."
        ) from error
    return write_policy(controller, loaded, provenance(loaded, "an ONNX actor"), path, whole)
