"""Stay upright while following a speed and a turn rate, and recover from pushes."""

from torch import Tensor

from sim2wire.envs import State

SPEED_WITHIN_M_S = 0.1
TURN_WITHIN_RAD_S = 0.3


def speed(state: State) -> Tensor:
    """The axle's forward speed along the floor, in m/s."""
    base = state.base
    return base.velocity[:, 0] * base.up[:, 2] - base.velocity[:, 2] * base.up[:, 0]


def turn_error(state: State) -> Tensor:
    """How far the turn rate is from its setpoint, in rad/s."""
    base = state.base
    return ((base.angular_velocity * base.up).sum(1) - state.setpoint("turn")).abs()


def error(state: State) -> Tensor:
    """How far the speed is from its setpoint, in m/s."""
    return (speed(state) - state.setpoint("speed")).abs()


def reward(state: State) -> dict[str, Tensor]:
    jerk = ((state.commands - state.previous_commands) ** 2).mean(1)
    return {
        "speed": 0.6 / (1 + (error(state) / 0.1) ** 2),
        "turn": 0.2 / (1 + (turn_error(state) / 0.3) ** 2),
        "calm": 0.2 / (1 + 0.3 * jerk + 0.2 * state.base.angular_velocity[:, 1] ** 2),
    }


def success(state: State) -> Tensor:
    return (error(state) < SPEED_WITHIN_M_S) & (turn_error(state) < TURN_WITHIN_RAD_S)


def privileged(state: State) -> list[Tensor]:
    """Extra inputs for the critic during training. The policy never receives them."""
    return [state.base.up, state.base.velocity]
