"""Bring each joint to the setpoint `target`. `sim2wire check` tries out any change made here."""

import torch
from torch import Tensor

from sim2wire.envs import State

JOINTS: list[str] = []
WITHIN = 0.05


def error(state: State) -> Tensor:
    """That of the worst joint."""
    positions = torch.stack([state.position(joint) for joint in JOINTS], dim=1)
    return (positions - state.setpoint("target").reshape(positions.shape)).abs().amax(1)


def reward(state: State) -> dict[str, Tensor]:
    """Each term is logged by its name. Keep the sum above 0, or ending early will pay."""
    return {
        "near": 0.5 / (1 + error(state) / (10 * WITHIN)),
        "on_target": 0.5 / (1 + error(state) / WITHIN),
    }


def success(state: State) -> Tensor:
    return error(state) < WITHIN
