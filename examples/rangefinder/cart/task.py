"""Park 0.3 m from the wall."""

from torch import Tensor

from sim2wire.envs import State

GOAL_M = 0.25  # Along the rail, from the rest pose.
WITHIN_M = 0.03


def error(state: State) -> Tensor:
    return (state.position("rail") - GOAL_M).abs()


def reward(state: State) -> Tensor:
    return 1 / (1 + (error(state) / 0.05) ** 2)


def success(state: State) -> Tensor:
    return error(state) < WITHIN_M
