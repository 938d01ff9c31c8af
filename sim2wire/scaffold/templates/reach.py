"""The robot's task: move its tip to the point in the setpoint `target`.

Each function works on a batch: `state` holds many simulated robots, with one row each. After you
edit this file, run `sim2wire check` on this folder to find any mistakes.
"""

from torch import Tensor

from sim2wire.envs import Scatter, State, Uniform

# The site or body in the model that must reach the target.
TIP = "tip"
# The largest distance from the target that counts as success.
WITHIN_M = 0.02
# The range of each joint's position at the start of a training episode.
STARTS: dict[str, tuple[float, float]] = {}


def miss(state: State) -> Tensor:
    """Return the vector from the target to the tip, in m."""
    return state.point(TIP) - state.setpoint("target")


def error(state: State) -> Tensor:
    """Return the distance from the tip to the target, in m."""
    return miss(state).square().sum(1).sqrt()


def reward(state: State) -> dict[str, Tensor]:
    """Return the terms of the reward. They are added up, and each is logged under its name.

    Keep the sum above 0. Otherwise the policy can gain by ending its episodes early.
    """
    command_change = (state.commands - state.previous_commands).square().mean(1)
    return {
        "near": 0.45 / (1 + error(state) / (5 * WITHIN_M)),
        "on_target": 0.4 / (1 + error(state) / (WITHIN_M / 2)),
        "calm": 0.1 / (1 + 1000 * command_change),
        "near_rest": 0.05 / (1 + state.commands.square().mean(1)),
    }


def success(state: State) -> Tensor:
    """Return whether the goal is met now. `hold_s` in robot.toml says for how long it must be."""
    return error(state) < WITHIN_M


def privileged(state: State) -> list[Tensor]:
    """Return extra inputs for the critic, which is used only in training.

    The policy never sees them, so they can be things that the real robot can't measure.
    """
    return [miss(state), error(state)]


def scatter(uniform: Uniform) -> Scatter:
    """Return a random (position, velocity) for each joint, to start a training episode from.

    The real arm may start in any pose, so training covers many.
    """
    return {joint: (uniform(*bounds), uniform(0, 0)) for joint, bounds in STARTS.items()}
