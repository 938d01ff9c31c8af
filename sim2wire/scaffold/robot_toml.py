"""The text of a new robot.toml."""

import math
import re

from sim2wire.hardware.servo_bus.config import COUNTS_PER_TURN
from sim2wire.scaffold.motors import Motor
from sim2wire.scaffold.names import quoted
from sim2wire.scaffold.task_templates import StarterTask, toml_range

MODEL_FILE = "model.xml"
_SENSOR_MARGIN = {"rad": 0.2, "m": 0.01}
_MAX_SERVO_RAD = 3.1
_RANDOMISE = """
[simulation.randomise]  # each episode draws its physics from these
mass = [0.85, 1.2]
friction = [0.7, 1.4]
motor_gain = [0.8, 1.2]
delay_s = [0.0, 0.015]
jitter_s = [0.0, 0.002]
lost_commands = 0.02
"""


def robot_toml(name: str, motors: list[Motor], servo: str | None, starter: StarterTask) -> str:
    joints = [_joint(motor, servo) for motor in motors]
    # Say what each key means once, at the first joint.
    joints[1:] = [re.sub(r"(?m)^(?!joint)(.*?)  # .*", r"\1", each) for each in joints[1:]]
    bus = ""
    if servo:
        bus = "\n[buses.main.servos]  # `sim2wire scan` lists the ids that yours have\n" + "".join(
            f'{motor.name} = {{ id = {number}, model = "{servo}" }}\n'
            for number, motor in enumerate(motors, 1)
        )
    return f"""\
# Every sensor and actuator, named once. `sim2wire check` tries out any change made here.
# Each joint reads 0 in the rest pose, which is the one that {MODEL_FILE} is drawn in.
format = 1
name = "{name}"
rate_hz = 50
{"".join(joints)}{bus}{starter.tables}
[simulation]
model = "{MODEL_FILE}"
{starter.simulation}{_RANDOMISE}{starter.training}"""


def _joint(motor: Motor, servo: str | None) -> str:
    unit, is_position = motor.joint_unit, motor.kind == "position"
    sensor = [f"[sensors.{motor.name}]", 'kind = "encoder"', f"joint = {quoted(motor.joint)}"]
    sensor += [f'unit = "{unit}"', f"counts_per_turn = {COUNTS_PER_TURN}"]
    sensor[-1] += "" if servo else "  # a guess: put in yours, after quadrature and gearing"
    if unit == "m":
        sensor.append("metres_per_turn = 0.04")
        sensor.append("still_within = 0.005  # it is at rest while it moves less than this, in m")
    if travel := motor.travel or (motor.range if is_position else (-1, 1) if unit == "m" else None):
        limit, margin = _MAX_SERVO_RAD if servo else math.inf, _SENSOR_MARGIN[unit]
        reach = toml_range(max(travel[0] - margin, -limit), min(travel[1] + margin, limit))
        sensor.append(f"range = {reach}  # leaving it stops a run")
    else:
        sensor += ["range = [-3.15, 3.15]", "continuous = true"]
        sensor.append("speed_only = false  # true for a wheel, whose angle means nothing")
    top_speed = max(motor.top_speed, motor.range[1] * (motor.kind == "velocity"))
    fastest = top_speed * (6 if motor.kind == "effort" else 3)
    sensor.append(f"max_speed = {fastest:.3g}  # a faster move is taken for a damaged reading")

    actuator = [f"[actuators.{motor.name}]", f'kind = "{motor.kind}"', f'unit = "{motor.unit}"']
    actuator.append(f"range = {toml_range(*motor.range)}  # no command ever leaves it")
    if is_position:
        actuator.append(f"max_rate = {0.7 * motor.top_speed:.2g}  # its speed limit, in {unit}/s")
        actuator.append("smoothing_s = 0.02")
    safe = "hold" if is_position else "brake"
    actuator.append(f'safe = "{safe}"  # what it does at a stop; with "off" it goes limp')
    return "\n" + "\n".join([*sensor, "", *actuator]) + "\n"
