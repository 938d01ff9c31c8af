"""The robot's task: move each joint to its position in the setpoint `target`.

Each function works on a batch: `state` holds many simulated robots, with one row each. After you
edit this file, run `sim2wire check` on this folder to find any mistakes.
"""

import torch
from torch import Tensor

from sim2wire.envs import State

# The joints' names in the model, in the same order as the values of `target`.
JOINTS: list[str] = []
# The largest error that counts as success: in rad for a hinge, or in m for a slide.
WITHIN = 0.05


def error(state: State) -> Tensor:
    """Return how far the worst joint is from its target."""
    positions = torch.stack([state.position(joint) for joint in JOINTS], dim=1)
    return (positions - state.setpoint("target").reshape(positions.shape)).abs().amax(1)


def reward(state: State) -> dict[str, Tensor]:
    """Return the terms of the reward. They are added up, and each is logged under its name.

    Keep the sum above 0. Otherwise the policy can gain by ending its episodes early.
    """
    return {
        "near": 0.5 / (1 + error(state) / (10 * WITHIN)),
        "on_target": 0.5 / (1 + error(state) / WITHIN),
    }


def success(state: State) -> Tensor:
    """Return whether the goal is met now. `hold_s` in robot.toml says for how long it must be."""
    return error(state) < WITHIN
