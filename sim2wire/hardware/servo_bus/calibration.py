"""Find how each bus servo is mounted, while a person moves the joints by hand."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sim2wire.hardware.servo_bus.family import ConnectedServo, ServoFamily
from sim2wire.hardware.servo_bus.joint import TRAVEL_SLACK_RAD, ServoJoint
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN, RAD_PER_COUNT
from sim2wire.hardware.servo_bus.stored_settings import PlannedChange, plan_change, stored
from sim2wire.spec.calibration import (
    Calibration,
    CalibrationResult,
    JointCalibration,
    default_path,
)
from sim2wire.spec.channels import JointChannel, wrap
from sim2wire.spec.driver import Operator
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest, stop_on_signals

_log = logging.getLogger(__name__)
_MIN_MOVE_COUNTS = 32
"""A joint that moved less than this is treated as not having moved."""
_STEADY_COUNTS = 16
"""Two readings agree if they are within this many counts."""
_MIN_ASYMMETRY_RAD = 0.5
"""A range is clearly asymmetric if one end is this much further from the rest pose than the other.
"""
_ATTEMPTS = 3


def calibrate_servos(
    robot: str, buses: Sequence[ServoFamily], out: Path | None, operator: Operator
) -> CalibrationResult:
    """Measure each servo's zero, direction and travel, set the servos up, and save the file."""
    units = [(bus, unit) for bus in buses for unit in bus.units]
    _wait(
        operator(
            "Support the robot so that it can't fall. Every servo's torque is about to be "
            "switched off."
        )
    )
    for bus in buses:
        bus.set_each("torque", lambda _: 0)
    _wait(operator("Put the robot in its rest pose, which is the model's default pose."))
    zeros = [_steady_position(bus, unit) for bus, unit in units]
    measured = [_measure(*each, zero, operator) for each, zero in zip(units, zeros, strict=True)]
    return _store(robot, units, measured, out, operator)


def _store(
    robot: str,
    units: list[tuple[ServoFamily, ConnectedServo]],
    measured: list[JointCalibration],
    out: Path | None,
    operator: Operator,
) -> CalibrationResult:
    """Store the servos' new settings and save the calibration. If either fails, undo both."""
    plans = [plan_change(*x, mounting) for x, mounting in zip(units, measured, strict=True)]
    # The default file name depends on the servos' fingerprints, which the new settings may change.
    # The microcontroller's corrections are carried over from the old file.
    old_path = out or default_path(robot, {unit.name: unit.fingerprint for _, unit in units})
    path = out or default_path(robot, {each.unit.name: each.fingerprint for each in plans})
    board = Calibration.load(old_path).board if old_path.exists() else None
    backup = path.with_name(f"{path.stem}.servo-settings-{time.strftime('%Y%m%d-%H%M%S')}.json")
    if changes := [each for each in plans if each.new]:
        listed = "".join(f"  {each}\n" for each in changes)
        _wait(
            operator(
                f"These settings are about to be stored in the servos:\n{listed}To leave the "
                "servos as they are, press Ctrl-C. Otherwise, hold the robot still."
            )
        )
    positions = [_steady_position(*each) for each in units]
    # Defer signals, so that a dropped SSH connection can't end the process while the servos are
    # half changed.
    with stop_on_signals(StopRequest()) as stop, stored(changes, backup):
        joints = {
            plan.unit.name: _adjust_for_change(plan, mounting, position)
            for plan, mounting, position in zip(plans, measured, positions, strict=True)
        }
        for bus, unit in units:
            # The constructor raises now for anything that `run` would refuse later.
            ServoJoint(bus, unit, joints[unit.name])
        if stop.requested:
            raise KeyboardInterrupt
        Calibration(robot=robot, joints=joints, board=board).save(path)
    if changes:
        _log.warning("The servos' previous settings are saved in %s.", backup)
    as_saved = {name: each.model_dump() for name, each in joints.items()}
    return CalibrationResult(path, as_saved, backup if changes else None)


def _wait(done: Callable[[], bool]) -> None:
    while not done():
        pass


def _steady_position(bus: ServoFamily, unit: ConnectedServo) -> int:
    """Read a servo's count until two readings in a row agree. A checksum can miss damage."""
    register, servo_id, before = bus.registers["position"], unit.servo.id, None
    for _ in range(20):
        if data := bus.client.read([servo_id], register).get(servo_id):
            position = register.decode(data) % COUNTS_PER_TURN
            if (
                before is not None
                and abs(wrap(position - before, COUNTS_PER_TURN)) <= _STEADY_COUNTS
            ):
                return position
            before = position
    raise Fault(
        "link",
        f"The servo {unit} doesn't give a steady position reading.",
        "Hold the joint still, and check the servo's cable.",
    )


def _measure(
    bus: ServoFamily, unit: ConnectedServo, zero: int, operator: Operator
) -> JointCalibration:
    """Have the operator move one joint, and work out its direction and travel from the counts."""
    sensor, problem = bus.robot.joint_channels[unit.name], ""
    instructions = [
        f"Move {unit.name} to the {end} end of its travel." for end in ("positive", "negative")
    ]
    if sensor.continuous:
        instructions = [f"Turn {unit.name} about a quarter turn in its positive direction."]
    for _ in range(_ATTEMPTS):
        start = _steady_position(bus, unit)
        counts = [wrap(start - zero, COUNTS_PER_TURN)]
        for instruction in instructions:
            counts.append(
                _track_until_done(bus, unit, zero, counts[-1], operator(f"{problem}{instruction}"))
            )
            problem = ""
        # `counts` is [start, positive end, negative end], or [start, end] for a continuous joint.
        moved = counts[1] - counts[0 if sensor.continuous else 2]
        direction = 1 if moved > 0 else -1
        travel = None
        if not sensor.continuous:
            travel = direction * counts[2] * RAD_PER_COUNT, direction * counts[1] * RAD_PER_COUNT
        if not (problem := _travel_problem(unit, sensor, moved, travel)):
            rounded = travel and (round(travel[0], 4), round(travel[1], 4))
            return JointCalibration(servo="", zero=zero, direction=direction, range=rounded)
    raise InputError(
        f"{problem}Nothing was saved. Check the servo's id and range in robot.toml, and check the "
        "rest pose."
    )


def _track_until_done(
    bus: ServoFamily, unit: ConnectedServo, zero: int, counts: int, done: Callable[[], bool]
) -> int:
    """Follow a joint until the operator is done, and return its position in counts from `zero`.

    It is read continuously, so that the result is right even if the joint crosses the wrap or moves
    by more than half a turn.
    """
    register, servo_id, finished = bus.registers["position"], unit.servo.id, False
    while not finished:
        finished = done()
        data = bus.client.read([servo_id], register).get(servo_id)
        if finished or data:
            position = _steady_position(bus, unit) if finished else register.decode(data or b"")
            step = wrap(position - zero - counts, COUNTS_PER_TURN)
            # A quarter turn between two readings is taken for a damaged reply.
            if finished or abs(step) < COUNTS_PER_TURN // 4:
                counts += step
    return counts


def _travel_problem(
    unit: ConnectedServo, sensor: JointChannel, moved: int, travel: tuple[float, float] | None
) -> str:
    """What is wrong with a measured movement, ending in a space. Empty if nothing is."""
    if abs(moved) < _MIN_MOVE_COUNTS:
        return f"The servo {unit} hardly moved. Make sure that you move the right joint. "
    low, high = unit.actuator.range if unit.actuator.kind == "position" else (0, 0)
    if not travel:
        return ""
    short = low < travel[0] - TRAVEL_SLACK_RAD or high > travel[1] + TRAVEL_SLACK_RAD
    # If the travel is longer on the opposite side of the rest pose from the model's range, the
    # operator has probably swapped the two ends.
    asymmetry, expected_asymmetry = sum(travel), sum(sensor.range)
    mirrored = (
        asymmetry * expected_asymmetry < 0
        and min(abs(asymmetry), abs(expected_asymmetry)) > _MIN_ASYMMETRY_RAD
    )
    if short or mirrored:
        low, high = (low, high) if short else sensor.range
        return (
            f"You moved the joint {unit.name} from {travel[0]:.2f} to {travel[1]:.2f} rad, but "
            f"robot.toml gives it a range of {low:g} to {high:g} rad. Did you swap the two ends, "
            "or stop short of one? "
        )
    return ""


def _adjust_for_change(
    plan: PlannedChange, mounting: JointCalibration, position_before: int
) -> JointCalibration:
    """Return `mounting` with the zero and the fingerprint that the servo has after the change.

    New settings can shift the servo's count. The joint has not moved meanwhile, so reading it again
    checks that the shift is the expected one.
    """
    shift = plan.shift
    if plan.new.keys() - {"tag"}:
        moved = _steady_position(plan.bus, plan.unit) - position_before
        shifts = [shift]
        if "mode" in plan.new:  # A servo may ignore its offset in some modes.
            shifts.append(shift + plan.unit.settings["offset"])
        errors = {each: abs(wrap(moved - each, COUNTS_PER_TURN)) for each in shifts}
        shift = min(errors, key=errors.__getitem__)
        if errors[shift] > 8 * _STEADY_COUNTS:
            raise InputError(
                f"After its new settings were stored, the servo {plan.unit} did not report the "
                "expected position. The calibration was cancelled. Hold the robot still, and "
                "calibrate again."
            )
    zero = (mounting.zero + shift) % COUNTS_PER_TURN
    return mounting.model_copy(update={"servo": plan.unit.fingerprint, "zero": zero})
