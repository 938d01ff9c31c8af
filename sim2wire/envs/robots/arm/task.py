"""Keep the arm's tip on a target, which sometimes moves smoothly and sometimes jumps."""

from torch import Tensor

from sim2wire.envs import Scatter, State, Uniform

WITHIN_M = 0.02
STARTS_RAD = {"pan": (-1.2, 1.2), "shoulder": (-0.7, 0.5), "elbow": (-1, 0.5), "wrist": (-1, 1)}


def miss(state: State) -> Tensor:
    """The vector from the target to the tip, in m."""
    return state.point("tip") - state.setpoint("target")


def error(state: State) -> Tensor:
    """The distance from the tip to the target, in m."""
    return miss(state).square().sum(1).sqrt()


def reward(state: State) -> dict[str, Tensor]:
    jerk = ((state.commands - state.previous_commands) ** 2).mean(1)
    return {
        "near": 0.5 / (1 + error(state) / 0.1),
        "on_target": 0.45 / (1 + error(state) / 0.01),
        "calm": 0.05 / (1 + 1000 * jerk),
    }


def success(state: State) -> Tensor:
    return error(state) < WITHIN_M


def privileged(state: State) -> list[Tensor]:
    """Extra inputs for the critic during training. The policy never receives them."""
    return [miss(state), error(state)]


def scatter(uniform: Uniform) -> Scatter:
    """Start training episodes in random poses, because an unpowered arm can lie anywhere."""
    return {joint: (uniform(*span), uniform(0, 0)) for joint, span in STARTS_RAD.items()}
