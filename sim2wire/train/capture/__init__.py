"""Run a pure torch function many times, without Python's cost for each of its operations.

A CUDA graph does it on a GPU, and onnxruntime on a CPU. The function must have fixed shapes, no
branch on data and no random draw of its own. Its arguments and results are tuples of tensors.
"""

from sim2wire.train.capture.calls import Call, CheckedCall, Repeated
from sim2wire.train.capture.captured import Captured
from sim2wire.train.capture.capturer import Capturer

__all__ = ["Call", "Captured", "Capturer", "CheckedCall", "Repeated"]
