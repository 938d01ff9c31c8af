"""The robot's task: move forwards (along x) at the setpoint `speed`, and turn at `turn`.

Each function works on a batch: `state` holds many simulated robots, with one row each. After you
edit this file, run `sim2wire check` on this folder to find any mistakes.
"""

from torch import Tensor

from sim2wire.envs import State

# The largest errors in speed and in turning rate that count as success.
WITHIN_M_S = 0.1
WITHIN_RAD_S = 0.4
# The robot has fallen if its base is below this height.
LOWEST_M = 0.0
# The largest motor command. Changes of command are measured relative to it.
FULL_COMMAND = 1.0


def error(state: State) -> Tensor:
    """Return how far the forward speed is from its setpoint, in m/s."""
    return (state.base.velocity[:, 0] - state.setpoint("speed")).abs()


def turn_error(state: State) -> Tensor:
    """Return how far the turning rate is from its setpoint, in rad/s."""
    return (state.base.angular_velocity[:, 2] - state.setpoint("turn")).abs()


def reward(state: State) -> dict[str, Tensor]:
    """Return the terms of the reward. They are added up, and each is logged under its name.

    Keep the sum above 0. Otherwise the policy can gain by ending its episodes early.
    """
    command_change = ((state.commands - state.previous_commands) / FULL_COMMAND).square().mean(1)
    return {
        "speed": 0.55 / (1 + (error(state) / WITHIN_M_S).square()),
        "turn": 0.25 / (1 + (turn_error(state) / WITHIN_RAD_S).square()),
        "level": 0.1 / (1 + 50 * state.base.up[:, :2].square().sum(1)),
        "calm": 0.1 / (1 + 50 * command_change),
    }


def success(state: State) -> Tensor:
    """Return whether the goal is met now. `hold_s` in robot.toml says for how long it must be."""
    return (error(state) < WITHIN_M_S) & (turn_error(state) < WITHIN_RAD_S)


def failed(state: State) -> Tensor:
    """Return whether the robot has fallen, which ends the episode."""
    return state.base.position[:, 2] < LOWEST_M


def privileged(state: State) -> list[Tensor]:
    """Return extra inputs for the critic, which is used only in training.

    The policy never sees them, so they can be things that the real robot can't measure.
    """
    return [state.base.velocity, state.base.up, state.base.position[:, 2]]
