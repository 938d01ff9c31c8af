"""Turn a training run, or a policy that was trained elsewhere, into one verified ONNX file.

An export has two steps. `verified_policy` builds the graph and checks it against the controller.
`measurements` then adds a robot's tolerances and preflight data. `exporter` runs both steps and
writes the file.
"""

from sim2wire.spec.errors import require_extra

require_extra("train", "torch", "onnx", "onnxscript")

from sim2wire.export.exporter import ExportResult, export  # noqa: E402
from sim2wire.export.importers import from_onnx, from_sb3, from_torch  # noqa: E402

__all__ = ["ExportResult", "export", "from_onnx", "from_sb3", "from_torch"]
