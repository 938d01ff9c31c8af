"""Describe each mistake and its fix, and apply the fixes that a calibration can make."""

import math
from dataclasses import dataclass

from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.spec.calibration import BoardCalibration, Calibration, SensorCorrection
from sim2wire.spec.channels import ACCELERATION, ANGULAR_VELOCITY, GRAVITY, POSITION
from sim2wire.spec.robot import Robot

# A measured scale within this ratio of a common factor is taken to be that factor.
_COMMON_FACTOR_TOLERANCE = 1.2
_WRONG_EDGES = (
    "The firmware probably counts the wrong quadrature edges. The nudges give only a rough "
    "factor. To measure the factor, move the joint by a known angle during `run --dry-run`, and "
    "compare that angle with the log."
)
# For each quantity: the factors by which a sensor is commonly wrong, and their usual causes.
_COMMON_FACTORS = {
    POSITION: dict.fromkeys((2, 4, 1 / 2, 1 / 4), _WRONG_EDGES),
    ANGULAR_VELOCITY: {180 / math.pi: "The reading is probably in degrees per second."},
    ACCELERATION: {1 / GRAVITY: "The reading is probably in units of g."},
}


@dataclass(frozen=True)
class Finding:
    """One mistake that a preflight found. `cure` says how to fix it."""

    kind: str
    """`flipped`, `swapped`, `scale`, `offset`, `dead` or `unexplained`."""
    part: str
    """`sensor`, `motor`, `servo` or `robot`."""
    names: tuple[str, ...]
    amount: float
    """For `scale`, the factor. For `offset`, the error in the channel's unit."""
    problem: str
    cure: str
    fixable: bool
    """Whether a change to the calibration can fix it."""


def finding(
    robot: Robot, mistake: WiringMistake, alternative: WiringMistake | None = None
) -> Finding:
    """Describe a mistake and its fix. `alternative` is another mistake that fits about as well."""
    kind, part, names, amount = _rounded(robot, mistake)
    problem, fixable = describe_mistake(robot, mistake), False
    match kind, part:
        case "flipped", "servo":
            fix, fixable = "Reverse its direction in the calibration.", True
        case "flipped", "sensor":
            fix, fixable = "Reverse it in the calibration, or in its wiring or firmware.", True
        case "flipped", _:
            fixable = sum(robot.actuators[names[0]].range) == 0
            fix = "Swap its leads."
            if fixable:
                fix = "Swap its leads, or reverse it in the calibration."
        case "swapped", "servo":
            fix = "Swap their ids in robot.toml, or swap the servos. Then calibrate again."
        case "swapped", _:
            fix = "Swap their plugs, or swap the two channels in the firmware's code."
        case "scale", "sensor":
            fixable = amount in (common := _common_factors(robot, names[0]))
            fix = "Check its unit, and that the robot was in its rest pose."
            if names[0] in robot.joint_channels:
                fix = "Check its unit, its counts_per_turn and any gearing."
            if fixable:
                fix = (
                    f"{common[amount]} If you can confirm the factor of {amount:.3g}, correct the "
                    "scale in the firmware or in the calibration."
                )
        case "scale", _:
            fix = "Check its supply, and how the firmware turns a command into a duty cycle."
        case "offset", _:
            pose = "in its rest pose" if part == "servo" else "level"
            fix = f"If the robot really was {pose}, correct this offset in the calibration."
            fixable = True
        case "dead", "sensor":
            fix = "Check its plug, its supply and its coupling."
        case "dead", _:
            fix = "Check its power and its leads, and look for a jam."
        case _:
            fix = (
                "Check that the robot is held as instructed, is free to move, and matches its "
                "model."
            )
    if alternative:
        problem, fixable = (
            f"{problem} Or, equally likely: {describe_mistake(robot, alternative)}",
            False,
        )
        fix = "The nudges can't tell which. " + (
            "Run `sim2wire preflight` at a terminal, without --yes, and watch the motor."
            if motor_to_watch(mistake, alternative)
            else "Check both."
        )
    return Finding(kind, part, names, amount, problem, fix, fixable)


def motor_to_watch(mistake: WiringMistake, alternative: WiringMistake) -> WiringMistake | None:
    """If exactly one of two mistakes can be seen by watching a motor, return that one."""
    visible = [
        x for x in (mistake, alternative) if x.part == "motor" and x.is_of_direction_or_order
    ]
    return visible[0] if len(visible) == 1 else None


def describe_mistake(robot: Robot, mistake: WiringMistake) -> str:
    """Say what is wrong, in one sentence."""
    kind, part, names, amount = mistake
    noun, reads = (f"{part}s", "read") if len(names) > 1 else (part, "reads")
    subject = f"The {noun} {' and '.join(names)}"
    subject = f"The {part}" if names == (part,) else subject
    match kind, part:
        case "flipped", _:
            return f"{subject} {'reads' if part == 'sensor' else 'turns'} backwards."
        case "swapped", _:
            return f"{subject} are swapped."
        case "scale", "motor":
            return f"{subject} is about {amount:.2g} times as strong as the model's."
        case "scale", _:
            return f"{subject} {reads} about {amount:.2g} times the true value."
        case "offset", _:
            return f"{subject} is {amount:+.2g} {robot.sensor_channels[names[0]].unit} off at rest."
        case "dead", "sensor":
            return f"{subject} never changed."
        case "dead", _:
            return f"{subject} didn't move."
    return (
        f"The responses of {names[0]} differ from the model's, and no single mistake explains them."
    )


def _common_factors(robot: Robot, channel: str) -> dict[float, str]:
    return _COMMON_FACTORS.get(robot.sensor_channels[channel].quantity, {})


def _rounded(robot: Robot, mistake: WiringMistake) -> WiringMistake:
    """Round a sensor's scale to a common factor if it is near one.

    Nudges measure it only roughly.
    """
    if mistake[:2] == ("scale", "sensor"):
        for factor in _common_factors(robot, mistake.names[0]):
            if 1 / _COMMON_FACTOR_TOLERANCE < mistake.amount / factor < _COMMON_FACTOR_TOLERANCE:
                return mistake._replace(amount=factor)
    return mistake


def apply_fix(robot: Robot, calibration: Calibration, board: str, found: Finding) -> Calibration:
    """Return the calibration with a fixable finding corrected.

    `board` is the identity of the robot's microcontroller, if it has one.
    """
    if found.part == "servo":
        old = calibration.joints[name := found.names[0]]
        low, high = old.range or (0, 0)
        change: dict[str, object] = {
            "direction": -old.direction,
            "range": old.range and (-high, -low),
            "confirmed": None,
        }
        if found.kind == "offset":
            channel = robot.joint_channels[name]
            shift = old.direction * round(found.amount / channel.resolution)
            zero = (old.zero + shift) % channel.counts_per_turn
            change = {
                "zero": zero,
                "range": old.range and (low - found.amount, high - found.amount),
            }
        joints = calibration.joints | {name: old.model_copy(update=change)}
        return calibration.model_copy(update={"joints": joints})
    before = calibration.board or BoardCalibration(identity=board)
    sensors, reversed_motors = dict(before.sensors), set(before.reversed)
    if found.part == "motor":
        reversed_motors ^= set(found.names)
    for name in found.names if found.part == "sensor" else ():
        scale, offset = (was := sensors.get(name, SensorCorrection())).scale, was.offset
        if found.kind == "offset":
            offset += found.amount / scale
        else:
            scale /= -1 if found.kind == "flipped" else found.amount
        sensors[name] = SensorCorrection(scale=scale, offset=offset)
    after = before.model_copy(update={"sensors": sensors, "reversed": sorted(reversed_motors)})
    return calibration.model_copy(update={"board": after})
