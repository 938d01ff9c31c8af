"""Choose a robot's nudges, and simulate its responses to them.

`export` stores the result in the policy file, and `preflight` compares the real robot with it.
"""

import math
from collections.abc import Callable

import mujoco
import numpy as np

from sim2wire.analysis.second_pose import choose_second_pose
from sim2wire.envs.mock_robot.faults import RobotFaults
from sim2wire.envs.mock_robot.plant import RobotPlant
from sim2wire.envs.robot.directions import actuator_directions, sensor_directions
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.nudges import (
    Floats,
    Responses,
    T,
    held,
    perform_nudges,
    rate_limited,
)
from sim2wire.spec.channels import Actuator
from sim2wire.spec.limits import Limits
from sim2wire.spec.policy_file.reference_responses import (
    Nudge,
    ReferenceResponses,
    is_mirror_symmetric,
)
from sim2wire.spec.robot import Robot

_ENSEMBLE_SIZE = 24
# The ensemble's ranges of extra delay, and of factors on friction and on motor gain. They are much
# wider than training's, so that a robot that merely differs from its model isn't called miswired.
_LAGS_S = (0.0, 0.035)
_FRICTIONS = (0.7, 5.0)
_GAINS = (0.75, 1.15)
# A nudge's size, as a fraction of the largest effort or of a position actuator's range.
_EFFORT_FRACTION = 0.25
_POSITION_FRACTION = 0.1
_MAX_POSITION_RAD = 0.15
# The durations to try for a nudge, shortest first.
_BINS_S = (0.04, 0.08, 0.16)
# A nudge is lengthened if it moves no encoder by this many counts.
_MIN_TRAVEL_COUNTS = 25
# A nudge is weakened if it moves a joint by more than this fraction of its range.
_MAX_TRAVEL_FRACTION = 0.15
_MAX_TURN_RAD = 1.0
_SETTLING_S = 1.0
_SERVO_SETTLES_S = 0.24
_ALMOST_HALF_A_TURN = 3.0
_NO_FORCE = 1e-9
# The commands that test a reward for symmetry, as fractions of the largest command.
_MIRRORED_FRACTIONS = (0.25, 0.5, 1.0)
_MIRRORED_S = 1.0
_NO_SENSOR_NOISE = {"gyro_noise": 1e-6, "accel_noise": 1e-6}


class _SimulatedRig:
    """A simulated robot behind the `Rig` interface, through which a preflight makes its nudges."""

    def __init__(self, plant: RobotPlant) -> None:
        self._plant = plant
        self._limits = Limits.of(plant.robot)
        channels = plant.robot.sensor_channels.values()
        self._units = np.array([each.resolution or 1 for each in channels])
        self._applied: Floats | None = None

    def settle(self) -> None:
        self._plant.drive(None)
        self._plant.physics.batch.bind("qvel")[:] = 0
        self.watch(round(_SETTLING_S / self._limits.period_s))

    def watch(self, ticks: int) -> Floats:
        return np.array([self._tick(None) for _ in range(ticks)])

    def play(self, goals: Floats, bin_ticks: int | None = None) -> Floats:
        return np.array([self._tick(x) for x in rate_limited(self.at_rest(), goals, self._limits)])

    def at_rest(self) -> Floats:
        return np.array(self._plant.at_rest()) if self._applied is None else self._applied

    def until_undisturbed(self, attempt: Callable[[bool], T]) -> T:
        return attempt(False)

    def _tick(self, command: Floats | None) -> Floats:
        self._applied = command
        self._plant.drive(None if command is None else command.tolist())
        self._plant.advance(self._limits.period_s)
        self._plant.end_period()
        return np.asarray(self._units * self._plant.sense())


def simulate_reference_responses(task: RobotTask) -> ReferenceResponses:
    """Simulate the preflight on an ensemble of robots, each with different physics."""
    task = task.varied(_NO_SENSOR_NOISE, max_extra_delay_s=_LAGS_S[1])
    nudges = _choose_nudges(task)
    rng = np.random.default_rng(0)
    members = []
    trained = task.file.simulation.randomise
    for seed in range(_ENSEMBLE_SIZE):
        # Geared servos vary less, because their models already include their high friction.
        frictions = (0.8, 1.3) if task.robot.integrated_actuators else _FRICTIONS
        friction = frictions[0] * (frictions[1] / frictions[0]) ** (rng.uniform() ** 2)
        factors = {"friction": friction, "motor_gain": rng.uniform(*_GAINS)}
        ranges = {
            name: tuple(np.multiply(getattr(trained, name), x)) for name, x in factors.items()
        }
        faults = RobotFaults(lag_s=_LAGS_S[1] * rng.uniform() ** 3)
        members.append(_simulate_responses(task.varied(ranges), nudges, seed, faults))
    rest, _, answers = (
        np.char.mod("%.3g", each).astype(float).tolist() for each in zip(*members, strict=True)
    )
    directions = actuator_directions(task.robot, task.model)
    return ReferenceResponses(
        topples=task.model.topples,
        nudges={x: y.model_copy(update={"direction": directions[x]}) for x, y in nudges.items()},
        rest=rest,
        answers=answers,
        sensor_directions=sensor_directions(task.robot, task.model),
        returns_to_rest=[
            name for name in task.robot.joint_channels if _returns_to_rest(task, name)
        ],
        second_pose=choose_second_pose(task),
        reward_is_asymmetric=is_mirror_symmetric(task.robot) and _reward_is_asymmetric(task),
    )


def _reward_is_asymmetric(task: RobotTask) -> bool:
    """Whether opposite commands to a robot's only motor earn different rewards."""
    robot = task.robot
    (actuator,) = robot.actuators.values()
    task = task.varied({"centre_of_mass_m": 0.0})

    def score(command: float) -> float:
        plant = task.make_plant(0, RobotFaults())
        plant.physics.pushes = None
        _SimulatedRig(plant).play(held(np.array([command]), _MIRRORED_S, robot))
        return plant.episodes[0].score or 0.0

    commands = np.multiply(actuator.range[1], _MIRRORED_FRACTIONS)
    return not all(math.isclose(score(x), score(-x), rel_tol=1e-3) for x in commands)


def _returns_to_rest(task: RobotTask, name: str) -> bool:
    """Whether gravity or a spring returns the joint to rest from anywhere in its range.

    The restoring force must exceed the largest friction used in training.
    """
    encoder = task.robot.joint_channels[name]
    actuators = task.robot.actuators.values()
    if task.model.base or task.robot.start.held or any(x.safe == "hold" for x in actuators):
        return False
    model = task.model.model
    data = mujoco.MjData(task.model.model)
    joint = model.joint(encoder.joint)
    address = joint.qposadr[0]
    dof = joint.dofadr[0]
    max_friction = model.dof_frictionloss[dof] * task.file.simulation.randomise.friction[1]
    ends = (-_ALMOST_HALF_A_TURN, _ALMOST_HALF_A_TURN) if encoder.continuous else encoder.range
    for end in ends:
        for distance in np.linspace(np.copysign(encoder.still_within, end), end, 12):
            data.qpos[address] = model.qpos0[address] + distance
            mujoco.mj_forward(model, data)
            pull_back = np.sign(distance) * (data.qfrc_bias - data.qfrc_passive)[dof]
            if pull_back <= max_friction + _NO_FORCE:
                return False
    return True


def _simulate_responses(
    task: RobotTask, nudges: dict[str, Nudge], seed: int, faults: RobotFaults
) -> Responses:
    """Make the nudges on one simulated robot, and return what its sensors read."""
    plant = task.make_plant(seed, faults)
    plant.setpoints = None
    plant.physics.pushes = None
    rig = _SimulatedRig(plant)
    if task.model.topples:
        rig.settle()
    return perform_nudges(task.robot, nudges, task.model.topples, rig)


def _choose_nudges(task: RobotTask) -> dict[str, Nudge]:
    """Choose a nudge for each actuator that some encoder detects, but that moves no joint far."""
    robot = task.robot
    encoders = [
        (column, robot.joint_channels.get(x)) for column, x in enumerate(robot.sensor_channels)
    ]
    columns = [column for column, each in encoders if each]
    min_travel = np.array([_MIN_TRAVEL_COUNTS * each.resolution for _, each in encoders if each])
    max_travel = np.array(
        [min(_MAX_TRAVEL_FRACTION * np.ptp(x.range), _MAX_TURN_RAD) for _, x in encoders if x]
    )
    nudges = {name: _first_nudge(each, robot) for name, each in robot.actuators.items()}
    for longer_s in (*_BINS_S[1:], None):
        moved = np.abs(_simulate_responses(task, nudges, 0, RobotFaults()).answers[:, columns]).max(
            2
        )
        before = dict(nudges)
        for (name, nudge), row in zip(before.items(), moved, strict=True):
            if robot.actuators[name].kind == "position" or not columns:
                continue
            if (excess := float((row / max_travel).max())) > 1:
                nudges[name] = Nudge(size=nudge.size / excess / 1.2, ticks=nudge.ticks)
            elif longer_s and (row < min_travel).all() and not task.model.topples:
                nudges[name] = Nudge(size=nudge.size, ticks=_ticks(longer_s, robot.rate_hz))
        if nudges == before:
            break
    return nudges


def _first_nudge(actuator: Actuator, robot: Robot) -> Nudge:
    """Return the nudge to try first, before any adjustment by simulation."""
    low, high = actuator.range
    rate_hz = robot.rate_hz
    if actuator.kind != "position":
        size = actuator.dead_zone + _EFFORT_FRACTION * (max(-low, high) - actuator.dead_zone)
        return Nudge(size=size, ticks=_ticks(_BINS_S[0], rate_hz))
    size = min(_POSITION_FRACTION * (high - low), _MAX_POSITION_RAD)
    crossing_s = 2 * size / (actuator.max_rate or np.inf)
    # Without a gravity sensor, a servo's direction shows only in how it sags after it settles.
    bin_s = _BINS_S[1] if robot.gravity_sensors else _SERVO_SETTLES_S
    return Nudge(size=size, ticks=_ticks(min(max(bin_s, crossing_s), 1), rate_hz))


def _ticks(seconds: float, rate_hz: float) -> int:
    return max(round(seconds * rate_hz), 1)
