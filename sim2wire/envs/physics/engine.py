"""What a simulation's copies are stepped by, and kept in: here, MuJoCo and numpy on the CPU.

Environments are written once, in the operations that numpy's arrays and torch's tensors share, and
those below. On a CPU numpy is much the quicker for arrays this small.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sim2wire.envs.physics.mujoco_batch import CpuBatch, new_batch

Array = Any
"""An array or a tensor, whichever the engine keeps."""


class Engine:
    maths: Any = np
    """For `where`, `sin`, `cos`, `ceil`, `isnan`, `stack` and `hstack`."""

    def __init__(self, seed: int | Sequence[int]) -> None:
        self._rng = np.random.default_rng(seed)

    def batch(
        self, model: mujoco.MjModel, num_envs: int, steps: int, *, persistent: bool = False
    ) -> CpuBatch:
        return new_batch(model, num_envs, steps, persistent=persistent)

    def array(self, values: ArrayLike, kind: type = float) -> Array:
        return np.array(values, kind)

    def zeros(self, shape: int | tuple[int, ...], kind: type = float) -> Array:
        return self.array(np.zeros(shape), kind)

    def uniform(self, low: Array, high: Array, shape: tuple[int, ...]) -> Array:
        return self._rng.uniform(low, high, shape)

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self._rng.standard_normal(shape)

    def rounded(self, values: Array) -> Array:
        return np.rint(values).astype(np.int64)

    def places(self, mask: Array) -> Array:
        return np.flatnonzero(mask)

    def joined(self, columns: Sequence[Array]) -> Array:
        """Side by side, as float32 in new memory."""
        return np.concatenate(columns, 1, dtype=np.float32)

    def as_tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values)

    def from_tensor(self, values: Tensor) -> Array:
        return values.numpy()

    def scope(self) -> AbstractContextManager[object]:
        """Within it, a tensor that a task file makes is where the state is."""
        return nullcontext()


def engine_for(seed: int, warp: torch.device | None) -> Engine:
    if warp is None:
        return Engine(seed)
    from sim2wire.envs.physics.warp_engine import WarpEngine

    return WarpEngine(seed, warp)
