"""Choose a first task for a robot, by its shape: to travel, to reach, or to take a pose."""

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
[training]  # what `sim2wire train` does, unless told otherwise
algo = "ppo"
envs = 256
eval_episodes = 50
"""
_POSITIONING_SETPOINTS = """
[simulation.setpoints]
every_s = [2, 2]
glide = 0.3  # the share of changes that are gradual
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
    """The task file, and its parts of robot.toml."""

    goal: str
    code: str
    tables: str
    simulation: str
    training: str


def fill_template(name: str, **constants: object) -> str:
    """Values go in by their `repr`, so that a name from a model stays a string."""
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
    """Rounded inwards, so that it stays within the model's own limits."""
    return f"[{math.ceil(low * 1000 - 1e-6) / 1000:g}, {math.floor(high * 1000 + 1e-6) / 1000:g}]"


def locomotion_task(spec: mujoco.MjSpec, motors: list[Motor]) -> StarterTask:
    model = spec.compile()
    # Not `root.id`, which is -1 from any edit of the spec until it is compiled again.
    root_id = root_of(model)
    root, data = spec.bodies[root_id], data_at(model)
    height_m, weight_n = data.xpos[root_id, 2], GRAVITY * model.body_subtreemass[root_id]
    site = unique_name("imu", [each.name for each in spec.sites])
    root.add_site(name=site, quat=data.xquat[root_id] * [1, -1, -1, -1], size=[0.004] * 3)
    centre_m = max(data.subtree_com[root_id, 2], 0.02)
    top = round(0.3 * math.sqrt(GRAVITY * centre_m), 2)  # A walk, for legs of that length.
    legs = any(motor.travel for motor in motors)
    tables = f"""
[sensors.imu]  # a gyro and an accelerometer, on the microcontroller
kind = "imu"
site = {quoted(site)}  # the firmware gives its readings along this site's axes
max_tilt = 0.8  # rad; past it the robot has fallen, and a run stops

[setpoints.speed]  # a speed falls to 0 when its source goes quiet
kind = "speed"
unit = "m/s"
range = {toml_range(-top / 2, top)}

[setpoints.turn]
kind = "speed"
unit = "rad/s"
range = [-0.6, 0.6]

[features]
history = 1  # how many earlier ticks the actor sees
"""
    simulation = f"""\
episode_s = 10
hold_s = 8  # an episode succeeds if `success` held for `hold_share` of its last `hold_s`
hold_share = 0.6

[simulation.pushes]
body = {quoted(root.name)}
force_n = [{0.05 * weight_n:.2g}, {0.2 * weight_n:.2g}]
"""
    code = fill_template(
        "travel",
        WITHIN_M_S=round(top / 3, 2),
        LOWEST_M=round(float(height_m - centre_m / 2), 3),
        FULL_COMMAND=round(max(motor.range[1] for motor in motors), 3) or 1.0,
    )
    clock = f"phase_s = {1.3 * math.sqrt(centre_m):.2g}  # a clock for a gait\n" if legs else ""
    return StarterTask("go at a speed", code, tables + clock, simulation, _PPO + _LOCOMOTION_PPO)


def positioning_task(spec: mujoco.MjSpec, motors: list[Motor], tip: str | None) -> StarterTask:
    asked, tip = tip, choose_tip(spec, tip)
    if (box := reachable_box(spec.compile(), tip, motors)) is None and asked:
        raise InputError(f"--tip: the motors can't take {tip} through any box; leave it out.")
    travels = {
        x.joint: x.range if x.kind == "position" else x.travel or (-1.0, 1.0) for x in motors
    }
    simulation = "episode_s = 8\nhold_s = 0.6  # `success` must hold for this long at the end\n"
    if box is None:
        ranges = {x.name: toml_range(*(0.6 * np.array(travels[x.joint]))) for x in motors}
        unit = motors[0].joint_unit if len({x.joint_unit for x in motors}) == 1 else ""
        within = 0.05 if unit == "rad" else 0.01
        goal, code = "take a pose", fill_template("pose", JOINTS=list(travels), WITHIN=within)
    else:
        ranges = {axis: toml_range(*ends) for axis, ends in zip("xyz", box.T, strict=True)}
        unit, starts = "m", {x: tuple(round(0.7 * end, 2) for end in y) for x, y in travels.items()}
        side_m = float(box[1, 0] - box[0, 0])
        within_m = max(0.02, round(side_m / 10, 2))
        code = fill_template("reach", TIP=tip, WITHIN_M=within_m, STARTS=starts)
        goal = f"bring {tip!r} to a point"
        if "target" not in (body.name for body in spec.bodies):
            marker = spec.worldbody.add_body(name="target", mocap=True, pos=box.mean(0))
            marker.add_site(size=[within_m] * 3, rgba=[0.1, 0.7, 0.3, 0.45], group=0)
    tables = f"""
[setpoints.target]  # a position holds when its source goes quiet
kind = "position"
unit = "{unit}"

[setpoints.target.range]  # training covers all of this, and a run refuses anything else
""" + "".join(f"{name} = {ends}\n" for name, ends in ranges.items())
    return StarterTask(
        goal,
        code,
        tables,
        simulation + _POSITIONING_SETPOINTS,
        f"{_PPO}steps = 2_000_000\n{_POSITIONING_PPO}",
    )
