"""Training: one file for each algorithm, and the run that holds its results."""

from sim2wire.spec.errors import require_extra

require_extra("train", "torch", "filelock", "safetensors", "tensorboard", "tqdm")

from sim2wire.train.launch import TrainResult, train  # noqa: E402

__all__ = ["TrainResult", "train"]
