"""Training: one file for each algorithm, and the run that holds its results."""

from sim2wire.spec.errors import require_train_extra

require_train_extra("torch", "filelock", "safetensors", "tensorboard", "tqdm")

from sim2wire.train.trainer import TrainResult, train  # noqa: E402

__all__ = ["TrainResult", "train"]
