"""Choose a starter task that suits the robot: travel at a speed, reach a point or take a pose."""

import math
import re
from importlib.resources import files
from typing import NamedTuple

import mujoco
import numpy as np

from sim2wire.scaffold.motors import Motor
from sim2wire.scaffold.names import quoted, unique_name
from sim2wire.scaffold.rest_pose import data_at, root_of
from sim2wire.scaffold.workspace import choose_tip, reachable_box
from sim2wire.spec.channels import GRAVITY
from sim2wire.spec.errors import InputError

_PPO = """
[training]  # the defaults for `sim2wire train`; its command-line options override them
algo = "ppo"
envs = 256
eval_episodes = 50
"""
_POSITIONING_SETPOINTS = """
[simulation.setpoints]  # how the target moves in simulation
every_s = [2, 2]  # the shortest and the longest time between changes
glide = 0.3  # the fraction of changes that are gradual; the rest are jumps
"""
_POSITIONING_PPO = """\
rollout = 16
batch_size = 512
epochs = 5
gamma = 0.9
gae_lambda = 0.8
learning_rate = 2e-3
initial_std = 0.3
"""
_LOCOMOTION_PPO = """\
steps = 8_000_000
rollout = 32
batch_size = 1024
epochs = 4
hidden = [128, 128]
gamma = 0.98
gae_lambda = 0.9
initial_std = 0.35
"""


class StarterTask(NamedTuple):
    """A robot's first task: its task.py, and the parts of robot.toml that go with it."""

    goal: str
    code: str
    """The text of task.py."""
    tables: str
    """Whole tables for robot.toml, such as the setpoints."""
    simulation: str
    """The text that continues the `[simulation]` table."""
    training: str
    """The `[training]` table."""


def fill_template(name: str, **constants: object) -> str:
    """Return the code in templates/NAME.py, with new values for its top-level `constants`.

    Values are written with `repr`, so that a name from a model stays a string and can't become
    code.
    """
    code = (files("sim2wire.scaffold") / "templates" / f"{name}.py").read_text(encoding="utf-8")

    def filled(line: re.Match[str]) -> str:
        if line[1] not in constants:
            return line[0]
        value = constants[line[1]]
        if isinstance(value, dict):
            return (
                f"{line[1]} = {{\n"
                + "".join(f"    {x!r}: {y!r},\n" for x, y in value.items())
                + "}"
            )
        return f"{line[1]} = {value!r}"

    return re.sub(r"^([A-Z_]+)\b.*", filled, code, flags=re.MULTILINE)


def toml_range(low: float, high: float) -> str:
    """Format a range for TOML. It is rounded inwards, to stay within the model's own limits."""
    return f"[{math.ceil(low * 1000 - 1e-6) / 1000:g}, {math.floor(high * 1000 + 1e-6) / 1000:g}]"


def locomotion_task(spec: mujoco.MjSpec, motors: list[Motor]) -> StarterTask:
    """Make a floating robot's task: follow a speed and a turning rate. This adds an IMU site."""
    model = spec.compile()
    # Don't use `root.id`: after any edit of the spec, it is -1 until the next compilation.
    root_id = root_of(model)
    root = spec.bodies[root_id]
    data = data_at(model)
    height_m = data.xpos[root_id, 2]
    weight_n = GRAVITY * model.body_subtreemass[root_id]
    site = unique_name("imu", [each.name for each in spec.sites])
    root.add_site(name=site, quat=data.xquat[root_id] * [1, -1, -1, -1], size=[0.004] * 3)
    centre_m = max(data.subtree_com[root_id, 2], 0.02)
    # This is a walking speed for legs of that length.
    top_speed = round(0.3 * math.sqrt(GRAVITY * centre_m), 2)
    legs = any(motor.travel for motor in motors)
    tables = f"""
[sensors.imu]  # a gyro and an accelerometer, connected to the microcontroller
kind = "imu"
site = {quoted(site)}  # a site in the model; the firmware must report along its axes
max_tilt = 0.8  # rad; a larger tilt counts as a fall, and stops the robot

[setpoints.speed]  # the forward speed that you ask for while the robot runs
kind = "speed"  # this kind of setpoint drops to 0 if no new value arrives
unit = "m/s"
range = {toml_range(-top_speed / 2, top_speed)}

[setpoints.turn]  # the turning rate that you ask for
kind = "speed"
unit = "rad/s"
range = [-0.6, 0.6]

[features]
history = 1  # how many earlier ticks the policy sees, besides the current one
"""
    simulation = f"""\
episode_s = 10
hold_s = 8  # success is judged over this many seconds at the end of an episode
hold_share = 0.6  # task.py's `success` must be true for this fraction of that time

[simulation.pushes]  # random pushes, so that the policy learns to recover
body = {quoted(root.name)}
force_n = [{0.05 * weight_n:.2g}, {0.2 * weight_n:.2g}]
"""
    code = fill_template(
        "travel",
        WITHIN_M_S=round(top_speed / 3, 2),
        LOWEST_M=round(float(height_m - centre_m / 2), 3),
        FULL_COMMAND=round(max(motor.range[1] for motor in motors), 3) or 1.0,
    )
    if legs:
        period_s = 1.3 * math.sqrt(centre_m)
        tables += f"phase_s = {period_s:.2g}  # the period of a clock that helps to time the gait\n"
    return StarterTask("go at a speed", code, tables, simulation, _PPO + _LOCOMOTION_PPO)


def positioning_task(spec: mujoco.MjSpec, motors: list[Motor], tip: str | None) -> StarterTask:
    """Make a fixed robot's task: reach a point if its tip can, and otherwise take a pose."""
    asked = tip
    tip = choose_tip(spec, tip)
    if (box := reachable_box(spec.compile(), tip, motors)) is None and asked:
        raise InputError(
            f"--tip: the reaching task needs a box-shaped region in which {tip} can reach every "
            "point, and none was found. Leave out --tip."
        )
    travels = {
        x.joint: x.range if x.kind == "position" else x.travel or (-1.0, 1.0) for x in motors
    }
    simulation = """\
episode_s = 8
hold_s = 0.6  # an episode succeeds if task.py's `success` is true for this long at its end
"""
    if box is None:
        ranges = {x.name: toml_range(*(0.6 * np.array(travels[x.joint]))) for x in motors}
        unit = motors[0].joint_unit if len({x.joint_unit for x in motors}) == 1 else ""
        within = 0.05 if unit == "rad" else 0.01
        goal = "take a pose"
        code = fill_template("pose", JOINTS=list(travels), WITHIN=within)
    else:
        ranges = {axis: toml_range(*ends) for axis, ends in zip("xyz", box.T, strict=True)}
        unit = "m"
        starts = {x: tuple(round(0.7 * end, 2) for end in y) for x, y in travels.items()}
        side_m = float(box[1, 0] - box[0, 0])
        within_m = max(0.02, round(side_m / 10, 2))
        code = fill_template("reach", TIP=tip, WITHIN_M=within_m, STARTS=starts)
        goal = f"bring {tip!r} to a point"
        if "target" not in (body.name for body in spec.bodies):
            marker = spec.worldbody.add_body(name="target", mocap=True, pos=box.mean(0))
            marker.add_site(size=[within_m] * 3, rgba=[0.1, 0.7, 0.3, 0.45], group=0)
    tables = f"""
[setpoints.target]  # the target that you give while the robot runs
kind = "position"  # this kind of setpoint keeps its last value if no new one arrives
unit = "{unit}"

[setpoints.target.range]  # training covers these ranges, and targets outside them are refused
""" + "".join(f"{name} = {ends}\n" for name, ends in ranges.items())
    return StarterTask(
        goal,
        code,
        tables,
        simulation + _POSITIONING_SETPOINTS,
        f"{_PPO}steps = 2_000_000\n{_POSITIONING_PPO}",
    )
