"""`excite`: move a robot gently at many frequencies, so that `identify` can learn from the log."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sim2wire.runtime.connection import Ports
from sim2wire.runtime.policy import Graph, Policy, PolicyStepper
from sim2wire.runtime.policy_run import RunResult
from sim2wire.runtime.session import run
from sim2wire.spec.errors import InputError
from sim2wire.spec.limits import Limits
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.policy_file.metadata import Metadata
from sim2wire.spec.robot import applied_input, change_input

ALGORITHM = "excitation"
_WAVES = 12  # Each actuator's command is a sum of this many sine waves.
_LOWEST_HZ = 0.3
_HIGHEST_HZ = 8.0
_MAX_AMPLITUDE = 2.0  # In multiples of the actuator's preflight nudge.
_FADE_S = 1.0  # The waves fade in over this time, and fade out ten times as fast.
# They fade out while a joint exceeds this fraction of its max_speed.
_BACK_OFF_SPEED_FRACTION = 0.3
# At this fraction of its range, a joint is pulled back with the strength of one nudge.
_CENTRING_RANGE_FRACTION = 0.25


class _Waves(PolicyStepper):
    """Replaces a policy's commands with sine waves.

    The policy's graph still runs, because the guard reads the estimate of gravity in its state.
    """

    def __init__(self, graph: Graph, metadata: Metadata) -> None:
        robot, reference, column = metadata.robot, metadata.preflight, metadata.inputs.index
        assert reference
        actuators = [robot.actuators[name] for name in metadata.outputs]
        self._sizes = np.array([reference.nudges[name].size for name in metadata.outputs])
        self._is_position = np.array([each.kind == "position" for each in actuators])
        self._low, self._high = np.array([each.range for each in actuators]).T
        steps = dict(zip(robot.actuators, Limits.of(robot).steps_per_tick, strict=True))
        self._steps = 0.99 * np.array([steps[name] for name in metadata.outputs])
        self._applied = [column(applied_input(name)) for name in metadata.outputs]
        self._changes = [column(change_input(name)) for name in robot.joint_channels]
        self._back_off_speeds = [
            _BACK_OFF_SPEED_FRACTION * x.max_speed for x in robot.joint_channels.values()
        ]
        self._elapsed, self._centring = column(ELAPSED), _centring(metadata)

        hertz = np.geomspace(_LOWEST_HZ, min(_HIGHEST_HZ, robot.rate_hz / 6), _WAVES)
        rng = np.random.default_rng(0)
        self._rates = math.tau * hertz * rng.uniform(0.9, 1.1, (len(actuators), _WAVES))
        self._phases = rng.uniform(0, math.tau, self._rates.shape)
        weights = np.where(self._is_position[:, None], hertz**-0.5, 1.0)
        self._weights = weights * np.sqrt(2 / (weights**2).sum(1, keepdims=True))
        self._last_inputs: np.ndarray[Any, Any] = np.zeros(len(metadata.inputs))
        self._time_s = self._strength = 0.0
        self._start = np.zeros(len(actuators))
        super().__init__(graph, metadata)

    def act(self, observation: Sequence[float]) -> list[float]:
        super().act(observation)
        self._last_inputs = inputs = np.array(observation)
        applied = inputs[self._applied]
        if not self._time_s:
            self._start = applied * self._is_position
        waves = (self._weights * np.sin(self._rates * self._time_s + self._phases)).sum(1)
        nudges = (self._strength * waves - self._centring @ inputs).clip(
            -_MAX_AMPLITUDE, _MAX_AMPLITUDE
        )
        wanted = (self._start + self._sizes * nudges).clip(
            applied - self._steps, applied + self._steps
        )
        command: list[float] = wanted.clip(self._low, self._high).astype(np.float32).tolist()
        return command

    def advance(self) -> None:
        """Fade the waves in, or fade them out quickly while any joint is moving fast."""
        super().advance()
        elapsed_s = self._last_inputs[self._elapsed]
        fast = (np.abs(self._last_inputs[self._changes]) / elapsed_s > self._back_off_speeds).any()
        self._strength = min(max(self._strength + elapsed_s / _FADE_S * (-10 if fast else 1), 0), 1)
        self._time_s += elapsed_s


def _centring(metadata: Metadata) -> np.ndarray[Any, Any]:
    """Return the gains of a weak spring that pulls each motor's joint toward its rest pose.

    The matrix is `[output, input]`, in nudges per unit of the input. A motor's joint is the one
    that moves most in the reference response to its nudge.
    """
    robot, pulls = metadata.robot, np.zeros((len(metadata.outputs), len(metadata.inputs)))
    assert metadata.preflight
    channels, early = list(robot.sensor_channels), np.mean(metadata.preflight.answers, 0)[..., 2]
    for responses, (name, actuator) in zip(early, robot.actuators.items(), strict=True):
        moved = {
            x: responses[channels.index(x)]
            for x, y in robot.joint_channels.items()
            if not y.continuous
        }
        if moved and actuator.kind != "position":
            joint = max(moved, key=lambda x: abs(moved[x]))
            room = _CENTRING_RANGE_FRACTION * min(map(abs, robot.joint_channels[joint].range))
            row, column = metadata.outputs.index(name), metadata.inputs.index(joint)
            pulls[row, column] = np.sign(moved[joint]) / room
    return pulls


class _Excitation(Policy):
    """A policy's description of the robot, with sine waves as its commands."""

    def __init__(self, policy: Policy) -> None:
        origin = policy.metadata.provenance.model_copy(update={"algorithm": ALGORITHM})
        self.metadata = policy.metadata.model_copy(
            update={"provenance": origin, "tolerances": None}
        )
        self.sha256 = hashlib.sha256(f"{ALGORITHM} {policy.sha256}".encode()).hexdigest()
        self._graph = policy._graph

    def stepper(self) -> PolicyStepper:
        return _Waves(self._graph, self.metadata)


def excite(
    policy: Policy | str | Path, port: Ports, *, seconds: float = 40, **options: Any
) -> RunResult:
    """Drive the robot with sine waves of at most twice a nudge's size, and log the run.

    It takes the options of `run`. Any policy for the robot will do, because its commands are not
    used.
    """
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    robot, reference = policy.metadata.robot, policy.metadata.preflight
    if not reference:
        raise InputError(
            f"{robot.name} is not a robot with a MuJoCo model, so there is no model to identify."
        )
    if reference.topples or robot.start.held:
        raise InputError(
            f"{robot.name} would fall without its policy. Give `identify` the logs of its runs "
            "instead."
        )
    unused = {x: [low for low, _ in y.columns(x).values()] for x, y in robot.setpoints.items()}
    return run(
        _Excitation(policy),
        port,
        seconds=seconds,
        setpoints=unused,
        purpose="excitation",
        **options,
    )
