"""Choose where to compute, from the size of an update."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sim2wire.spec.errors import InputError, suggest
from sim2wire.train.algorithms.registry import find_algorithm
from sim2wire.train.core.learner import LearnerConfig
from sim2wire.train.core.networks import NetworkSettings, make_network

# In multiply-adds of one forward pass over a batch. Below these, launching a kernel or waking a
# thread takes longer than the arithmetic that it saves.
_MIN_SIZE_FOR_GPU, _MIN_SIZE_FOR_THREADS = 2_000_000, 4_000_000


def update_size(config: LearnerConfig, features: int) -> int:
    if not isinstance(config, NetworkSettings):
        return 0
    settings = config.model_dump()
    rows: int = settings.get("batch_size", config.envs * settings.get("rollout", 1))
    return rows * make_network(config, features, 1, "relu").multiply_adds


def check_device(name: str, algorithm: str) -> None:
    if name not in (names := ("auto", "cpu", "cuda")):
        raise InputError(f"There is no device '{name}'; {suggest(name, names)}")
    if name == "cuda" and find_algorithm(algorithm).cpu_only:
        raise InputError(f"{algorithm} runs on the CPU alone; leave out --device.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch sees no CUDA GPU here; use --device cpu, or a CUDA build of it.")


def choose_device(name: str, size: int) -> torch.device:
    if name == "auto":
        name = "cuda" if size >= _MIN_SIZE_FOR_GPU and torch.cuda.is_available() else "cpu"
    return torch.device(name)


def gpu_works() -> bool:
    """After some errors in a kernel, CUDA refuses all work until the process ends."""
    try:
        torch.zeros(1, device="cuda").item()
    except (RuntimeError, AssertionError):  # A build without CUDA asserts.
        return False
    return True


def threads_for(size: int) -> int:
    return torch.get_num_threads() if size >= _MIN_SIZE_FOR_THREADS else 1


@contextmanager
def torch_threads(count: int = 1) -> Iterator[None]:
    """Idle threads of torch's spin, and would take the cores from onnxruntime's and MuJoCo's."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    # Adam's sums for a dead unit decay into denormals, which some CPUs take 100 times longer over.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
