"""Go along x at `speed`, turning at `turn`. `sim2wire check` tries out any change made here."""

from torch import Tensor

from sim2wire.envs import State

WITHIN_M_S = 0.1
WITHIN_RAD_S = 0.4
LOWEST_M = 0.0
FULL_COMMAND = 1.0


def error(state: State) -> Tensor:
    return (state.base.velocity[:, 0] - state.setpoint("speed")).abs()


def turn_error(state: State) -> Tensor:
    return (state.base.angular_velocity[:, 2] - state.setpoint("turn")).abs()


def reward(state: State) -> dict[str, Tensor]:
    """Each term is logged by its name. Keep the sum above 0, or ending early will pay."""
    jerk = ((state.commands - state.previous_commands) / FULL_COMMAND).square().mean(1)
    return {
        "speed": 0.55 / (1 + (error(state) / WITHIN_M_S).square()),
        "turn": 0.25 / (1 + (turn_error(state) / WITHIN_RAD_S).square()),
        "level": 0.1 / (1 + 50 * state.base.up[:, :2].square().sum(1)),
        "calm": 0.1 / (1 + 50 * jerk),
    }


def success(state: State) -> Tensor:
    return (error(state) < WITHIN_M_S) & (turn_error(state) < WITHIN_RAD_S)


def failed(state: State) -> Tensor:
    """It ends the episode."""
    return state.base.position[:, 2] < LOWEST_M


def privileged(state: State) -> list[Tensor]:
    """What only the critic sees."""
    return [state.base.velocity, state.base.up, state.base.position[:, 2]]
