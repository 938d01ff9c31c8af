"""Train a robot policy in simulation, export one ONNX file, run it over serial."""

import os

__version__ = "0.1.0"

# onnxruntime reads this once, as it is imported, so it is set before any of our modules load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
