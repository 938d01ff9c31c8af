"""The engine interface, and its CPU implementation on MuJoCo and numpy.

An environment's code runs on either engine, because it uses only an engine's methods and the
operations that numpy arrays and torch tensors have in common. The CPU engine uses numpy, which is
much faster than torch for arrays this small.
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
"""A numpy array on the CPU engine, and a torch tensor on the Warp engine."""


class Engine:
    """Creates the physics batch, the arrays and the random numbers of a simulation."""

    maths: Any = np
    """The module, numpy or torch, for `where`, `sin`, `cos`, `ceil`, `isnan`, `stack`, `hstack`."""

    def __init__(self, seed: int | Sequence[int]) -> None:
        self._rng = np.random.default_rng(seed)

    def batch(
        self, model: mujoco.MjModel, num_envs: int, steps: int, *, persistent: bool = False
    ) -> CpuBatch:
        """Create `num_envs` simulations of `model`. A call will usually take `steps` steps."""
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
        """Round to the nearest whole numbers, as int64."""
        return np.rint(values).astype(np.int64)

    def true_indices(self, mask: Array) -> Array:
        """Return the indices at which `mask` is true."""
        return np.flatnonzero(mask)

    def concatenate(self, columns: Sequence[Array]) -> Array:
        """Concatenate blocks of columns into a new float32 array."""
        return np.concatenate(columns, 1, dtype=np.float32)

    def as_tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values)

    def from_tensor(self, values: Tensor) -> Array:
        return values.numpy()

    def scope(self) -> AbstractContextManager[object]:
        """Return a context in which new tensors, such as task.py's, are on the engine's device."""
        return nullcontext()


def engine_for(seed: int, warp: torch.device | None) -> Engine:
    """Return the Warp engine on the device `warp`, or the CPU engine if that is None."""
    if warp is None:
        return Engine(seed)
    from sim2wire.envs.physics.warp_engine import WarpEngine

    return WarpEngine(seed, warp)
