"""Swing the pendulum up from hanging, and hold it there."""

import math

import torch
from torch import Tensor

from sim2wire.envs import Scatter, State, Uniform

UPRIGHT_WITHIN_RAD = math.radians(15)


def reward(state: State) -> Tensor:
    """The reward is from 0 to 1 per tick. If it could be negative, failing early would pay."""
    height = (1 - state.position("pendulum").cos()) / 2
    cost = (
        0.1 * state.position("arm") ** 2
        + 0.002 * state.velocity("arm") ** 2
        + 0.004 * state.velocity("pendulum") ** 2
        + 0.005 * (state.command("motor") - state.previous_command("motor")) ** 2
    )
    return height**2 / (1 + cost)


def success(state: State) -> Tensor:
    return state.position("pendulum").cos() < -math.cos(UPRIGHT_WITHIN_RAD)


def scatter(uniform: Uniform) -> Scatter:
    """Start most training episodes in random states, so that balancing is practised early."""
    spread = torch.where(uniform(0, 1) < 0.25, 0.0, 1.0)
    return {
        "arm": (spread * uniform(-1.5, 1.5), spread * uniform(-3, 3)),
        "pendulum": (spread * uniform(-math.pi, math.pi), spread * uniform(-4, 4)),
    }
