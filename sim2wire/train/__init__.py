"""Train a policy in simulation. The entry point is `train`, in launch.py."""

from sim2wire.spec.errors import require_extra

require_extra("train", "torch", "filelock", "safetensors", "tensorboard", "tqdm")

from sim2wire.train.launch import TrainResult, train  # noqa: E402

__all__ = ["TrainResult", "train"]
