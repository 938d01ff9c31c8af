"""`new`: build a robot's folder in a temporary place, check it, and then move it into place."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import mujoco

from sim2wire.analysis.robot_check import check_loaded
from sim2wire.envs.physics.mujoco_batch import warning_once
from sim2wire.envs.robot.task import RestPoseSagsError, RobotTask
from sim2wire.hardware.servo_bus.families import MODELS
from sim2wire.scaffold import rest_pose
from sim2wire.scaffold.model_reader import SourceModel, read_model
from sim2wire.scaffold.motors import DRIVES, fit_motors
from sim2wire.scaffold.names import name_unnamed_parts, sanitise_name, unique_name
from sim2wire.scaffold.robot_toml import MODEL_FILE, robot_toml
from sim2wire.scaffold.staging import check_is_free, staged
from sim2wire.scaffold.task_templates import fill_template, locomotion_task, positioning_task
from sim2wire.spec.errors import InputError, Sim2WireError, one_line, suggest
from sim2wire.spec.robot_file import BUNDLED
from sim2wire.spec.validation import validate

_URDF_TIMESTEP_S = 0.005
_HELD_START = """
[start]
held = true  # the robot sags when stopped, so you must hold it in the rest pose at each start
"""


@dataclass(frozen=True)
class NewRobot:
    """What `new` made."""

    folder: Path
    joints: list[str]
    floating: bool
    goal: str
    """What the starter task asks the robot to do, such as "take a pose"."""
    advice: list[str]
    """What `new` guessed or left out, for the user to check."""


def new(
    folder: str | Path,
    model: str | Path,
    *,
    servos: str | None = None,
    drive: str | None = None,
    base: str | None = None,
    tip: str | None = None,
    rest: Mapping[str, float | str] | None = None,
) -> NewRobot:
    """Create a robot's folder from `model`, an MJCF or URDF file, which is not changed.

    `folder` must be new or empty. `servos` names a model of bus servo to use on every driven joint.
    `drive` is "position", "velocity", "torque" or "voltage". `base` is "fixed" or "floating". `tip`
    names the site or body that an arm reaches with. `rest` gives joint positions for the rest pose,
    in rad or m.
    """
    folder = Path(folder)
    model = Path(model)
    servos = servos and servos.upper()
    choices = {
        "servos": (servos, MODELS),
        "drive": (drive, DRIVES),
        "base": (base, ("fixed", "floating")),
    }
    for option, (given, known) in choices.items():
        if given is not None and given not in known:
            raise InputError(f"--{option} can't be '{given}'; {suggest(given, known)}")
    if servos and drive not in (None, "position"):
        raise InputError("With --servos, `new` always uses position control. Leave out --drive.")
    check_is_free(folder)
    angles = validate(dict[str, float], rest or {}, "--rest")
    name = unique_name(sanitise_name(folder.resolve().name, "robot"), [*BUNDLED, "dt"])

    with staged(folder) as stage, warning_once(), warnings.catch_warnings():
        # MuJoCo would repeat its warnings each time that the model is compiled.
        warnings.simplefilter("ignore", UserWarning)
        try:
            source = read_model(model, stage)
            floating = _prepare_model(source, base, angles)
            if floating and tip:
                raise InputError(
                    "--tip needs a robot with a fixed base, but this one's base floats."
                )
            spec = source.spec
            servo = MODELS.get(servos or "")
            motors, advice = fit_motors(spec, drive, servo, source.top_speeds)
            starter = (
                locomotion_task(spec, motors) if floating else positioning_task(spec, motors, tip)
            )
            spec.compile()
            texts = {
                MODEL_FILE: spec.to_xml(),
                "robot.toml": robot_toml(name, motors, servos, starter),
                "task.py": starter.code,
                f"test_{name}.py": fill_template("hardware_test"),
            }
        except ValueError as error:
            raise InputError(f"MuJoCo can't load {model}: {one_line(error)}.") from error
        for file, text in texts.items():
            (stage / file).write_text(text, encoding="utf-8")
        try:
            advice += _check_robot(stage)
        except Sim2WireError as error:
            reason = str(error).replace(f"{stage}/", "")
            raise InputError(
                f"The robot that was made from {model} can't be used: {reason}"
            ) from error
    joints = [motor.name for motor in motors]
    return NewRobot(folder, joints, floating, starter.goal, source.advice + advice)


def _check_robot(stage: Path) -> list[str]:
    """Check the staged robot, and return any advice. If it sags, set `held` in its robot.toml."""
    try:
        check_loaded(RobotTask(str(stage), stage))
    except RestPoseSagsError:
        with (stage / "robot.toml").open("a", encoding="utf-8") as file:
            file.write(_HELD_START)
        check_loaded(RobotTask(str(stage), stage))
        return [
            "The robot sags when its motors are stopped. Its encoders count from the rest pose, "
            "so you must hold it there at each start."
        ]
    return []


def _prepare_model(source: SourceModel, base: str | None, angles: Mapping[str, float]) -> bool:
    """Give the model its names, base, rest pose and floor. Return whether the base floats."""
    spec = source.spec
    name_unnamed_parts(spec)
    if not rest_pose.moving_joints(model := spec.compile()):
        raise InputError("This model has no hinge or slide joint, so there is nothing to drive.")
    floating = base == "floating" if base else rest_pose.has_floating_base(model)
    if source.is_urdf:
        spec.option.timestep = _URDF_TIMESTEP_S
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.worldbody.add_light(pos=[0, 0, 3], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
        if not base and not floating and not source.anchored and rest_pose.looks_mobile(model):
            floating = True
            source.advice.append("The base is assumed to float. If it is fixed, use --base fixed.")
    rest_pose.set_base(spec, floating=floating)
    if moved := rest_pose.rezero_at(spec, rest_pose.choose_rest_pose(spec.compile(), angles)):
        listed = ", ".join(f"{name!r} at {angle:.3g}" for name, angle in moved.items())
        source.advice.append(
            f"In the rest pose, your original model has these joints away from 0: {listed}. In the "
            "new model, every joint reads 0 in that pose."
        )
    if source.is_urdf:
        rest_pose.exclude_overlaps(spec)
    rest_pose.add_floor(spec)
    if floating and abs(spec.bodies[rest_pose.root_of(spec.compile())].quat[0]) < 0.99:
        source.advice.append(
            "The base is rotated in the model, but task.py assumes that the base's x axis points "
            "forwards and its z axis points up. Check task.py."
        )
    return floating
