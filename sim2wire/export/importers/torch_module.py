"""Import any torch module, with or without a recurrent state."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sim2wire.controller.action import ActionPipeline
from sim2wire.envs.loading import load_task
from sim2wire.export.exporter import ExportResult, check_policy_path, write_policy
from sim2wire.export.importers.foreign import (
    ForeignPolicy,
    action_pipeline_for,
    as_preferences,
    controller_for,
)
from sim2wire.export.verified_policy import provenance
from sim2wire.spec.errors import InputError, one_line
from sim2wire.train.capture.trees import leaves, mapped, rebuild

InitialState = Callable[[int], Any]
"""Takes a batch size, and returns a module's initial state: a tensor, or nested tuples of them."""


class _Plain(ForeignPolicy):
    """Wraps a module that has no state."""

    def __init__(self, module: nn.Module, action_pipeline: ActionPipeline) -> None:
        super().__init__()
        self.module = module
        self.action_pipeline = action_pipeline

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return as_preferences(_one_tensor(self.module(features)), self.action_pipeline), memory


class _Recurrent(ForeignPolicy):
    """Wraps a recurrent module, and flattens its state into one row per environment.

    A policy file's state always starts at zero, so the memory holds the module's state minus its
    initial state.
    """

    start: Tensor

    def __init__(
        self, module: nn.Module, action_pipeline: ActionPipeline, initial: InitialState
    ) -> None:
        super().__init__()
        self.module = module
        self.action_pipeline = action_pipeline
        try:
            state, larger = initial(2), initial(3)
        except TypeError as error:
            raise InputError(
                f"initial_state must be a function of the batch size ({error})."
            ) from error
        self._axes = [_batch_axis(*x) for x in zip(leaves(state), leaves(larger), strict=True)]
        self._shapes = [
            x.movedim(axis, 0).shape[1:] for x, axis in zip(leaves(state), self._axes, strict=True)
        ]
        self._form = mapped(torch.zeros_like, state)
        self.register_buffer("start", self._flat(state)[0].detach().cpu())
        self.memory_size = len(self.start)

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        pieces = (memory + self.start).split([shape.numel() for shape in self._shapes], 1)
        layout = zip(pieces, self._shapes, self._axes, strict=True)
        tensors = (x.reshape(-1, *shape).movedim(0, axis).contiguous() for x, shape, axis in layout)
        output, state = self.module(features, rebuild(self._form, tensors))
        preferences = as_preferences(_one_tensor(output), self.action_pipeline)
        return preferences, self._flat(state) - self.start

    def _flat(self, state: Any) -> Tensor:
        rows = (x.movedim(axis, 0) for x, axis in zip(leaves(state), self._axes, strict=True))
        return torch.cat([x.reshape(x.shape[0], -1) for x in rows], 1)


def _one_tensor(output: object) -> Tensor:
    if not isinstance(output, Tensor):
        raise InputError(
            f"The module gives a {type(output).__name__} instead of a tensor. Wrap it so that it "
            "returns only its action. If it is recurrent, pass initial_state, and return the "
            "action and the next state."
        )
    return output


def _batch_axis(of_two: object, of_three: Tensor) -> int:
    """Find a state tensor's batch axis, by comparing its shapes for batches of two and three."""
    if isinstance(of_two, Tensor) and of_two.dtype == torch.float32:
        axes = [
            x for x, (a, b) in enumerate(zip(of_two.shape, of_three.shape, strict=True)) if a != b
        ]
        if len(axes) == 1 and of_two.shape[axes[0]] == 2:
            return axes[0]
    raise InputError(
        "initial_state(batch) must return a float32 tensor, or a tuple of them. Each must have "
        "exactly one batch axis, whose length equals the batch size."
    )


def from_torch(
    module: nn.Module,
    task: str | Path,
    output: str | Path,
    *,
    initial_state: InitialState | None = None,
    discrete: bool | None = None,
) -> ExportResult:
    """Import a torch module as a policy file for `task`, and write it to `output`.

    `module(features)` must return the actions. For a recurrent module, pass `initial_state`.
    `module(features, state)` must then return the actions and the next state. Pass `discrete=True`
    if the module chooses among a robot's discrete action levels.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"from_torch takes a torch module, not a {type(module).__name__}.")
    path = check_policy_path(output)
    loaded = load_task(task)
    source = f"The module {type(module).__name__}"
    frozen = frozen_copy(module)
    action_pipeline = action_pipeline_for(loaded, discrete, source)
    policy = (
        _Recurrent(frozen, action_pipeline, initial_state)
        if initial_state is not None
        else _Plain(frozen, action_pipeline)
    )
    controller = controller_for(loaded, policy, action_pipeline, source)
    return write_policy(controller, loaded, provenance(loaded, type(module).__name__), path)


def frozen_copy(module: nn.Module) -> nn.Module:
    """Return a copy of `module` on the CPU, in evaluation mode and without gradients."""
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(
            "A TorchScript module can't be imported. Import the original module, or its ONNX "
            "export."
        )
    try:
        return copy.deepcopy(module).cpu().eval().requires_grad_(False)
    except RuntimeError as error:
        raise InputError(
            f"The module can't be copied ({one_line(error):.150}). Remove any weight_norm or "
            "cached tensor from it."
        ) from error
