"""Record a pure torch function once and replay it, to avoid Python's overhead per operator.

On a GPU the recording is a CUDA graph. On a CPU it is an ONNX graph, which onnxruntime runs.

The function must have fixed shapes, must not branch on data, and must not draw random numbers. Its
arguments and results are tensors, or nested tuples of tensors.
"""

from sim2wire.train.capture.calls import Call, CheckedCall, Repeated
from sim2wire.train.capture.captured import Captured
from sim2wire.train.capture.capturer import Capturer

__all__ = ["Call", "Captured", "Capturer", "CheckedCall", "Repeated"]
