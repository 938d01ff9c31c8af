"""The engine that runs on MuJoCo Warp. It shares memory with torch, on a CUDA GPU or a CPU."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp
from numpy.typing import ArrayLike
from torch import Tensor

from sim2wire.envs.physics.engine import Engine
from sim2wire.envs.physics.warp_capacity import capacity_for
from sim2wire.spec.errors import InputError, one_line

_DTYPES = {float: torch.float32, int: torch.int64, bool: torch.bool}
_STATE = ("qpos", "qvel", "ctrl", "xfrc_applied")
_PER_WORLD = (
    *("body_mass", "body_inertia", "body_ipos", "dof_damping", "dof_frictionloss", "geom_friction"),
    *("actuator_gainprm", "actuator_biasprm", "actuator_delay"),
    # `set_const` computes these from the fields above.
    *(
        "body_subtreemass",
        "body_invweight0",
        "dof_invweight0",
        "actuator_acc0",
        "tendon_invweight0",
    ),
)
_HUGE = 1e10  # MuJoCo's own threshold for a diverged simulation.
_FLAGS = mujoco_warp.OverflowType
_OVERFLOWS = int(_FLAGS.ALL & ~(_FLAGS.ITERATIONS | _FLAGS.LS_ITERATIONS))

warp.config.log_level = warp.LOG_WARNING


class WarpBatch:
    """The part of `CpuBatch`'s interface that training uses, implemented on MuJoCo Warp.

    Warp calls an environment a world, and always computes all the worlds at once. So `bind` gives a
    copy of each derived value, and `forward` updates that copy only for the requested worlds.
    """

    def __init__(self, model: mujoco.MjModel, num_envs: int, device: torch.device) -> None:
        self.model, self.nsim, self._device = model, num_envs, warp.device_from_torch(device)
        with warp.ScopedDevice(self._device):
            try:
                self._model = mujoco_warp.put_model(model, dict.fromkeys(_PER_WORLD, num_envs))
            except (NotImplementedError, ValueError) as error:
                raise InputError(
                    f"MuJoCo Warp can't step this model ({one_line(error)}). Use --backend cpu."
                ) from error
            self._model.opt.timestep = warp.full(num_envs, float(model.opt.timestep), dtype=float)
            self._model.opt.warn_overflow = False
            capacity = capacity_for(model)
            self._data = mujoco_warp.make_data(
                model, num_envs, nconmax=capacity.contacts, njmax=capacity.constraints
            )
            chosen = warp.zeros(num_envs, dtype=bool)
        self._shared = partial(_shared, device=device)
        self._chosen, self._overflow = self._shared(chosen), self._shared(self._data.overflow)
        self._contact_forces = self._shared(self._data.cfrc_ext)
        self._state = {name: self._shared(getattr(self._data, name)) for name in _STATE}
        self._fields = {name: self._shared(getattr(self._model, name)) for name in _PER_WORLD}
        self._fields["opt.timestep"] = self._shared(self._model.opt.timestep)
        self._outputs: dict[str, tuple[Tensor, Callable[[], Tensor]]] = {}
        self._graphs: dict[Callable[..., None], Any] = {}
        self._reset = partial(mujoco_warp.reset_data, reset=chosen)

    def bind(self, name: str) -> Tensor:
        if name in _STATE:
            return self._state[name]
        if name not in self._outputs:
            live = self._shared(getattr(self._data, name.replace("xmat", "xquat")))
            read = partial(_as_matrices, live) if name.endswith("xmat") else live.detach
            self._outputs[name] = torch.zeros_like(read()), read
        return self._outputs[name][0]

    def expand(self, name: str) -> Tensor:
        return self._fields[name]

    def set_const(self, ids: Tensor) -> None:
        self._run(mujoco_warp.set_const)

    def reset(self, ids: Tensor, stage: int = 0) -> None:
        self._chosen.zero_()[ids] = True
        self._run(self._reset)

    def forward(self, ids: Tensor, stage: int = 0) -> None:
        self._run(mujoco_warp.step1)
        for output, read in self._outputs.values():
            output[ids] = read()[ids]

    def advance(self, steps: int, model_name: str) -> Tensor:
        """Step, and return a mask of the worlds that diverged or overflowed.

        Those worlds keep their previous positions and velocities.
        """
        state, overflow = [self.bind("qpos"), self.bind("qvel")], self._overflow
        before = [each.clone() for each in state]
        overflow.zero_()
        for _ in range(steps):
            self._run(mujoco_warp.step)
        valid = (torch.cat(state, 1).abs() < _HUGE).all(1) & (overflow & _OVERFLOWS == 0)
        for kept, new, old in [
            *zip(state, state, before, strict=True),
            *((output, read(), output) for output, read in self._outputs.values()),
        ]:
            kept.copy_(torch.where(valid.view(-1, *[1] * (new.ndim - 1)), new, old))
        return ~valid

    def contact_forces(self) -> Tensor:
        self._run(mujoco_warp.rne_postconstraint)
        return self._contact_forces.nan_to_num()

    def _run(self, function: Callable[..., None]) -> None:
        """Call a Warp function. On a GPU, record it as a CUDA graph once, and replay it later."""
        with warp.ScopedDevice(self._device):
            if function in self._graphs:
                warp.capture_launch(self._graphs[function])
                return
            function(self._model, self._data)
            if self._device.is_cuda and warp.is_mempool_enabled(self._device):
                with warp.ScopedCapture() as capture:
                    function(self._model, self._data)
                self._graphs[function] = capture.graph


def _as_matrices(quaternions: Tensor) -> Tensor:
    """Convert quaternions, which are all that Warp stores, to flattened rotation matrices."""
    w, x, y, z = quaternions.unbind(-1)
    halves = [
        *(0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(halves, -1)


def _shared(array: Any, device: torch.device) -> Tensor:
    """Return a tensor that shares the memory of a Warp array."""
    if not array.size:  # It has no memory to share.
        shape = (*array.shape, *getattr(array.dtype, "_shape_", ()))
        return torch.zeros(shape, device=device)
    tensor: Tensor = warp.to_torch(array)
    return tensor


def _with_index(device: torch.device) -> torch.device:
    """Add the GPU's index to a device such as `torch.device("cuda")`, because Warp needs it."""
    if device.type != "cuda":
        return device
    if gpus := warp.get_cuda_device_count():
        index = torch.cuda.current_device() if device.index is None else device.index
        if index < gpus:
            return torch.device("cuda", index)
    raise InputError(
        f"PyTorch sees a GPU, but Warp {warp.__version__} doesn't, usually because it needs a "
        "newer NVIDIA driver. Upgrade the driver, or use --backend cpu."
    )


class WarpEngine(Engine):
    """An `Engine` whose arrays are torch tensors on one device."""

    maths = torch

    def __init__(self, seed: int, device: torch.device) -> None:
        warp.init()
        self._device = _with_index(device)
        self._generator = torch.Generator(self._device).manual_seed(seed % 2**63)

    def batch(
        self, model: mujoco.MjModel, num_envs: int, steps: int, *, persistent: bool = False
    ) -> Any:
        return WarpBatch(model, num_envs, self._device)

    def array(self, values: ArrayLike, kind: type = float) -> Tensor:
        return torch.tensor(np.array(values, kind), dtype=_DTYPES[kind], device=self._device)

    def uniform(self, low: Any, high: Any, shape: tuple[int, ...]) -> Any:
        return low + (high - low) * torch.rand(
            shape, generator=self._generator, device=self._device
        )

    def normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._device)

    def rounded(self, values: Tensor) -> Tensor:
        return values.round().long()

    def true_indices(self, mask: Tensor) -> Tensor:
        return mask.nonzero()[:, 0]

    def concatenate(self, columns: Sequence[Tensor]) -> Tensor:
        return torch.cat([each.float() for each in columns], 1)

    def as_tensor(self, values: Tensor) -> Tensor:
        return values

    def from_tensor(self, values: Tensor) -> Tensor:
        return values

    def scope(self) -> AbstractContextManager[object]:
        return self._device
