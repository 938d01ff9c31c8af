"""Turn policies that were trained elsewhere into verified policy files.

No importer unpickles a file, because unpickling can run arbitrary code.
"""

from sim2wire.export.importers.onnx_actor import from_onnx
from sim2wire.export.importers.sb3 import from_sb3
from sim2wire.export.importers.torch_module import from_torch

__all__ = ["from_onnx", "from_sb3", "from_torch"]
