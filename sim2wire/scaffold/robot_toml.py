"""Write the text of a new robot.toml, with comments for a first-time user."""

import math
import re

from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN
from sim2wire.scaffold.motors import Motor
from sim2wire.scaffold.names import quoted
from sim2wire.scaffold.task_templates import StarterTask, toml_range

MODEL_FILE = "model.xml"
_SENSOR_MARGIN = {"rad": 0.2, "m": 0.01}  # How far an encoder's range extends past its joint's.
_MAX_SERVO_RAD = 3.1  # A bus servo's encoder reads no more than half a turn in each direction.
_RANDOMISE = """
[simulation.randomise]  # domain randomisation: each episode draws a value from each [low, high]
mass = [0.85, 1.2]  # mass, friction and motor_gain multiply the model's own values
friction = [0.7, 1.4]
motor_gain = [0.8, 1.2]
delay_s = [0.0, 0.015]  # the time from a reading until its command takes effect
jitter_s = [0.0, 0.002]  # how much longer or shorter a tick may be
lost_commands = 0.02  # the fraction of commands that never arrive
"""


def robot_toml(name: str, motors: list[Motor], servo: str | None, starter: StarterTask) -> str:
    """Return the text of robot.toml. `servo` is the model of the bus servos, if there are any."""
    joints = [_joint(motor, servo) for motor in motors]
    # Keep the comments only on the first joint. A `joint` line is skipped: its name may hold a #.
    joints[1:] = [re.sub(r"(?m)^(?!joint)(.*?)  # .*", r"\1", each) for each in joints[1:]]
    bus = ""
    if servo:
        bus = "\n[buses.main.servos]  # the ids are guesses: `sim2wire scan` lists the real ones\n"
        bus += "".join(
            f'{motor.name} = {{ id = {number}, model = "{servo}" }}\n'
            for number, motor in enumerate(motors, 1)
        )
    return f"""\
# This file describes the robot's sensors and actuators, and how to simulate and train it.
# After you edit it, run `sim2wire check` on this folder to find any mistakes.
# Each joint reads 0 in the rest pose, which is the default pose of {MODEL_FILE}.
format = 1
name = "{name}"
rate_hz = 50  # how many times per second the policy runs; each time is called a tick
{"".join(joints)}{bus}{starter.tables}
[simulation]
model = "{MODEL_FILE}"
{starter.simulation}{_RANDOMISE}{starter.training}"""


def _joint(motor: Motor, servo: str | None) -> str:
    return "\n" + "\n".join([*_sensor_lines(motor, servo), "", *_actuator_lines(motor)]) + "\n"


def _sensor_lines(motor: Motor, servo: str | None) -> list[str]:
    unit = motor.joint_unit
    counts = f"counts_per_turn = {COUNTS_PER_TURN}"
    if not servo:
        counts += "  # a guess: enter your encoder's count, after quadrature and gearing"
    lines = [
        f"[sensors.{motor.name}]",
        'kind = "encoder"',
        f"joint = {quoted(motor.joint)}",
        f'unit = "{unit}"',
        counts,
    ]
    if unit == "m":
        lines.append("metres_per_turn = 0.04  # a guess: the travel for one turn of the encoder")
        lines.append("still_within = 0.005  # the joint is at rest if it moves less than this (m)")

    if travel := _expected_travel(motor):
        limit = _MAX_SERVO_RAD if servo else math.inf
        margin = _SENSOR_MARGIN[unit]
        allowed = toml_range(max(travel[0] - margin, -limit), min(travel[1] + margin, limit))
        lines.append(f"range = {allowed}  # a reading outside this range stops the robot")
    else:
        lines += [
            "range = [-3.15, 3.15]",
            "continuous = true  # the joint turns freely, and its angle wraps around",
            "speed_only = false  # set this to true for a wheel, whose angle doesn't matter",
        ]

    top_speed = motor.top_speed
    if motor.kind == "velocity":
        top_speed = max(top_speed, motor.range[1])
    max_speed = top_speed * (6 if motor.kind == "effort" else 3)
    lines.append(
        f"max_speed = {max_speed:.3g}  "
        f"# {unit}/s; a faster move counts as a corrupt reading, and stops the robot"
    )
    return lines


def _expected_travel(motor: Motor) -> tuple[float, float] | None:
    """Return the range that the joint should stay in, or None if it may turn freely."""
    if motor.travel:
        return motor.travel
    if motor.kind == "position":
        return motor.range
    return (-1, 1) if motor.joint_unit == "m" else None


def _actuator_lines(motor: Motor) -> list[str]:
    lines = [
        f"[actuators.{motor.name}]",
        f'kind = "{motor.kind}"',
        f'unit = "{motor.unit}"',
        f"range = {toml_range(*motor.range)}  # commands are always kept within this range",
    ]
    safe = "brake"
    if motor.kind == "position":
        safe = "hold"
        lines += [
            f"max_rate = {0.7 * motor.top_speed:.2g}  "
            f"# how fast the command may change, in {motor.joint_unit}/s",
            "smoothing_s = 0.02  # the time constant of a low-pass filter on the command",
        ]
    lines.append(f'safe = "{safe}"  # what the motor does when the robot stops; "off" goes limp')
    return lines
