"""Bring the tip to the setpoint `target`. `sim2wire check` tries out any change made here."""

from torch import Tensor

from sim2wire.envs import Scatter, State, Uniform

TIP = "tip"
WITHIN_M = 0.02
STARTS: dict[str, tuple[float, float]] = {}


def miss(state: State) -> Tensor:
    return state.point(TIP) - state.setpoint("target")


def error(state: State) -> Tensor:
    return miss(state).square().sum(1).sqrt()


def reward(state: State) -> dict[str, Tensor]:
    """Each term is logged by its name. Keep the sum above 0, or ending early will pay."""
    jerk = (state.commands - state.previous_commands).square().mean(1)
    return {
        "near": 0.45 / (1 + error(state) / (5 * WITHIN_M)),
        "on_target": 0.4 / (1 + error(state) / (WITHIN_M / 2)),
        "calm": 0.1 / (1 + 1000 * jerk),
        "near_rest": 0.05 / (1 + state.commands.square().mean(1)),
    }


def success(state: State) -> Tensor:
    return error(state) < WITHIN_M


def privileged(state: State) -> list[Tensor]:
    """What only the critic sees."""
    return [miss(state), error(state)]


def scatter(uniform: Uniform) -> Scatter:
    """A run starts from wherever the arm lies, so training does too."""
    return {joint: (uniform(*bounds), uniform(0, 0)) for joint, bounds in STARTS.items()}
