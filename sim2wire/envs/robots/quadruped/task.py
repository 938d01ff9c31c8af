"""Trot at a given speed and turn rate, and stand still when both setpoints are 0."""

import torch
from torch import Tensor

from sim2wire.envs import State

# The two legs of a diagonal pair have the same sign, and lift together.
DIAGONALS = {"front_left": 1, "rear_right": 1, "front_right": -1, "rear_left": -1}
FOOT_RADIUS_M = 0.008
LIFT_M = 0.015
STANDING_M = 0.1
SPEED_WITHIN_M_S = 0.06
TURN_WITHIN_RAD_S = 0.35


def error(state: State) -> Tensor:
    """How far the forward speed is from its setpoint, in m/s."""
    return (state.base.velocity[:, 0] - state.setpoint("speed")).abs()


def turn_error(state: State) -> Tensor:
    """How far the turn rate is from its setpoint, in rad/s."""
    return (state.base.angular_velocity[:, 2] - state.setpoint("turn")).abs()


def foot_heights(state: State) -> Tensor:
    return torch.stack([state.point(f"{leg}_foot")[:, 2] for leg in DIAGONALS], 1) - FOOT_RADIUS_M


def gait_error(state: State) -> Tensor:
    """How far the feet are from a trot, in which the diagonal pairs lift in turn with the clock."""
    walking = state.setpoint("speed").abs() + state.setpoint("turn").abs() > 0
    swing = state.phase.sin()[:, None] * torch.tensor([*DIAGONALS.values()])
    wanted = LIFT_M * swing.clamp(min=0) * walking[:, None]
    return (((foot_heights(state) - wanted) / LIFT_M) ** 2).mean(1)


def reward(state: State) -> dict[str, Tensor]:
    base = state.base
    lean = (base.up[:, :2] ** 2).sum(1) + ((base.position[:, 2] - STANDING_M) / 0.15) ** 2
    jerk = ((state.commands - state.previous_commands) ** 2).mean(1)
    return {
        "speed": 0.3 / (1 + (error(state) / 0.06) ** 2),
        "turn": 0.4 / (1 + (turn_error(state) / 0.25) ** 2),
        "gait": 0.2 / (1 + 8 * gait_error(state)),
        "level": 0.05 / (1 + 100 * lean),
        "calm": 0.05 / (1 + 100 * jerk),
    }


def success(state: State) -> Tensor:
    return (error(state) < SPEED_WITHIN_M_S) & (turn_error(state) < TURN_WITHIN_RAD_S)


def failed(state: State) -> Tensor:
    """End the episode if the trunk drops below half of its standing height."""
    return state.base.position[:, 2] < STANDING_M / 2


def privileged(state: State) -> list[Tensor]:
    """Extra inputs for the critic during training. The policy never receives them."""
    base = state.base
    return [base.velocity, base.up, base.position[:, 2], foot_heights(state)]
