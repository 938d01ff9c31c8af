"""Turn a run into one verified ONNX file."""

from sim2wire.spec.errors import require_train_extra

require_train_extra("torch", "onnx", "onnxscript")

from sim2wire.export.exporter import ExportResult, export  # noqa: E402

__all__ = ["ExportResult", "export"]
