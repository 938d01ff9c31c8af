"""Choose the device and the number of threads for learning, from the size of an update."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sim2wire.spec.errors import InputError, suggest
from sim2wire.train.algorithms.registry import find_algorithm
from sim2wire.train.core.learner import LearnerConfig
from sim2wire.train.core.networks import NetworkSettings, make_network

# These sizes are in multiply-adds per forward pass over a batch. Below them, launching a kernel or
# waking a thread takes more time than it saves.
_MIN_SIZE_FOR_GPU = 2_000_000
_MIN_SIZE_FOR_THREADS = 4_000_000


def update_size(config: LearnerConfig, features: int) -> int:
    """Estimate the multiply-adds in one forward pass over a batch. A table needs none."""
    if not isinstance(config, NetworkSettings):
        return 0
    settings = config.model_dump()
    rows: int = settings.get("batch_size", config.envs * settings.get("rollout", 1))
    return rows * make_network(config, features, 1, "relu").multiply_adds


def check_device(name: str, algorithm: str) -> None:
    """Raise InputError unless the algorithm can run on the device called `name`."""
    if name not in (names := ("auto", "cpu", "cuda")):
        raise InputError(f"There is no device '{name}'; {suggest(name, names)}")
    if name == "cuda" and find_algorithm(algorithm).cpu_only:
        raise InputError(f"{algorithm} runs only on the CPU. Leave out --device.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "PyTorch finds no CUDA GPU. Use --device cpu, or install a CUDA build of PyTorch."
        )


def choose_device(name: str, size: int) -> torch.device:
    """Resolve the device's name. "auto" picks a GPU only if an update of `size` is worth it."""
    if name == "auto":
        name = "cuda" if size >= _MIN_SIZE_FOR_GPU and torch.cuda.is_available() else "cpu"
    return torch.device(name)


def gpu_works() -> bool:
    """Return whether the GPU is usable. Some kernel errors disable it until the process ends."""
    try:
        torch.zeros(1, device="cuda").item()
    except (RuntimeError, AssertionError):  # A build of torch without CUDA raises the latter.
        return False
    return True


def threads_for(size: int) -> int:
    return torch.get_num_threads() if size >= _MIN_SIZE_FOR_THREADS else 1


@contextmanager
def torch_threads(count: int = 1) -> Iterator[None]:
    """Limit torch to `count` threads inside the block, and treat denormal numbers as zero.

    torch's idle threads busy-wait, which would take cores away from onnxruntime and MuJoCo.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    # For a unit with no gradient, Adam's sums decay into denormal numbers. Some CPUs are 100 times
    # slower on those.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
