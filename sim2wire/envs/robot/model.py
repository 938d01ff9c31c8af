"""A robot's MJCF model, with the names in robot.toml resolved against it."""

import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sim2wire.spec.channels import Actuator
from sim2wire.spec.errors import InputError, one_line, suggest
from sim2wire.spec.identified import Identified
from sim2wire.spec.robot_file import RobotFile
from sim2wire.spec.sensor import Sensor

# Allow for this many steps per period, since a real-time mock also steps at each message.
_STEPS_PER_PERIOD = 4
# The test in `RobotModel.topples`: the knock, how long to wait, and the rotation that is a fall.
_KNOCK_RAD_S = 0.3
_TOPPLING_S = 2.0
_TOPPLED_RAD = 0.5
_UNIT_OF_JOINT = {int(mujoco.mjtJoint.mjJNT_HINGE): "rad", int(mujoco.mjtJoint.mjJNT_SLIDE): "m"}


class FloatingBase(NamedTuple):
    """The id of the robot's free body, and where its joint starts in `qpos` and `qvel`."""

    body: int
    position_address: int
    velocity_address: int


class Motors(NamedTuple):
    """MuJoCo's gain and bias parameters, with a row for each actuator.

    The bias is split in two, because `stiffness` scales with a motor's strength, as `gain` does.
    """

    gain: Any
    stiffness: Any
    other_bias: Any

    def at(self, strengths: Any) -> tuple[Any, Any]:
        """Return the gain and the bias, given each environment's multiplier for each motor."""
        factors = strengths[..., None]
        return self.gain * factors, self.stiffness * factors + self.other_bias


class RobotModel:
    """A robot's compiled MuJoCo model, checked against robot.toml."""

    def __init__(
        self,
        robot: RobotFile,
        folder: Path,
        identified: Identified | None,
        max_extra_delay_s: float = 0,
    ) -> None:
        """`max_extra_delay_s` reserves room for that much delay, in addition to `delay_s`."""
        self.max_delay_s = robot.simulation.randomise.delay_s[1] + max_extra_delay_s
        self.path = folder / robot.simulation.model
        self.robot_toml = source = folder / "robot.toml"
        self.model, self.sensor_data_columns = _compile(robot, self.path, source, self.max_delay_s)
        """For each sensor kind, the columns of `sensordata` that its simulation added."""
        model = self.model
        self.joints = {model.joint(index).name: model.joint(index) for index in range(model.njnt)}
        self.joints.pop("", None)
        actuators = {model.actuator(index).name: index for index in range(model.nactuator)}

        for name, encoder in robot.joint_channels.items():
            _require(
                self.path, f"{source}: sensors.{name}.joint", "joint", encoder.joint, self.joints
            )
            joint_type = int(self.joints[encoder.joint].type[0])
            if encoder.unit != _UNIT_OF_JOINT.get(joint_type):
                raise InputError(
                    f"{source}: sensors.{name}.joint: the joint's type doesn't match the unit. "
                    'The sensor needs a hinge joint with unit = "rad", or a slide joint with '
                    'unit = "m".'
                )
        for name, actuator in robot.actuators.items():
            _require(self.path, f"{source}: actuators.{name}", "actuator", name, actuators)
            problem = _actuator_mismatch(actuator, model, actuators[name])
            if name in robot.integrated_actuators and not problem:
                joint = self.joints[robot.joint_channels[name].joint].id
                problem = _servo_mismatch(actuator, model, actuators[name], joint)
            if problem:
                raise InputError(f"{source}: actuators.{name}: in {self.path.name}, {problem}.")

        self.encoder_addresses = [
            int(self.joints[encoder.joint].qposadr[0]) for encoder in robot.joint_channels.values()
        ]
        self.encoder_dofs = [
            int(self.joints[x.joint].dofadr[0]) for x in robot.joint_channels.values()
        ]
        self._is_velocity = np.array([x.kind == "velocity" for x in robot.actuators.values()])
        self.actuator_ids = np.array([actuators[name] for name in robot.actuators])
        self.control_addresses = model.actuator_ctrladr[self.actuator_ids]
        self.base = self._floating_base(robot)
        self.heaviest_body = int(np.argmax(model.body_mass * (model.body_weldid > 0)))
        """The id of the heaviest body that can move."""
        # Otherwise MuJoCo ignores a shift in a centre of mass that was compiled at the body's
        # origin.
        model.body_sameframe[self.heaviest_body] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE
        for group in robot.sensor_groups:
            group.kind.simulation().check_model(robot, group.sensors, self)
        if pushes := robot.simulation.pushes:
            bodies = [model.body(index).name for index in range(1, model.nbody)]
            _require(self.path, f"{source}: simulation.pushes.body", "body", pushes.body, bodies)
        if identified:
            self._apply_identified(robot, identified)

    @property
    def motors(self) -> Motors:
        bias = self.model.actuator_biasprm[self.actuator_ids]
        # A servo's stiffness appears in both its gain and its bias.
        stiffness = np.zeros_like(bias)
        stiffness[:, 1], stiffness[:, 2] = bias[:, 1], bias[:, 2] * self._is_velocity
        return Motors(self.model.actuator_gainprm[self.actuator_ids], stiffness, bias - stiffness)

    def _apply_identified(self, robot: RobotFile, identified: Identified) -> None:
        """Override the model's parameters with those from identified.toml."""
        model, ids = self.model, self.actuator_ids
        for name, dof in zip(robot.joint_channels, self.encoder_dofs, strict=True):
            if joint := identified.joints.get(name):
                model.dof_damping[dof], model.dof_frictionloss[dof] = joint.damping, joint.friction
                model.dof_armature[dof] = joint.armature
        gains = [getattr(identified.actuators.get(name), "gain", 1) for name in robot.actuators]
        gain, bias = self.motors.at(np.array([gains]))
        model.actuator_gainprm[ids], model.actuator_biasprm[ids] = gain[0], bias[0]
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def files(self) -> list[Path]:
        """Return the model's file, and every file that it includes or loads."""
        return [self.path, *map(Path, mujoco.mju_getXMLDependencies(str(self.path.absolute())))]

    @cached_property
    def topples(self) -> bool:
        """Whether the robot falls over after a slight knock, while every command is 0."""
        if not self.base:
            return False
        data, spin = mujoco.MjData(self.model), self.base.velocity_address + 3
        data.qvel[spin : spin + 2] = _KNOCK_RAD_S
        mujoco.mj_step(self.model, data, round(_TOPPLING_S / self.model.opt.timestep))
        turned = np.zeros(3)
        pose = slice(self.base.position_address + 3, self.base.position_address + 7)
        mujoco.mju_subQuat(turned, data.qpos[pose], self.model.qpos0[pose])
        return bool(np.linalg.norm(turned) > _TOPPLED_RAD)

    def _floating_base(self, robot: RobotFile) -> FloatingBase | None:
        """Find the free joint that carries the robot's sensors. Any others are loose objects."""
        model = self.model
        carriers = [
            self.joints[encoder.joint].bodyid[0] for encoder in robot.joint_channels.values()
        ]
        carriers += [model.site(x.site).bodyid[0] for x in robot.sensor_channels.values() if x.site]
        roots = model.body_rootid[carriers]
        for joint in map(model.joint, range(model.njnt)):
            if joint.type == mujoco.mjtJoint.mjJNT_FREE and joint.bodyid[0] in roots:
                places = joint.bodyid, joint.qposadr, joint.dofadr
                return FloatingBase(*(int(each[0]) for each in places))
        return None


def _require(model: Path, where: str, kind: str, name: str, names: Iterable[str]) -> None:
    """Raise InputError unless `name` is among `names`. `where` is the key in robot.toml."""
    if not name or name not in names:
        choices = filter(None, names)
        raise InputError(f"{where}: {model.name} has no {kind} '{name}'; {suggest(name, choices)}")


def actuator_kind(model: mujoco.MjModel, actuator: int) -> str:
    """Return whether a model's actuator takes an "effort", a "position" or a "velocity"."""
    _, stiffness, damping = -model.actuator_biasprm[actuator, :3]
    if model.actuator_biastype[actuator] != mujoco.mjtBias.mjBIAS_AFFINE:
        return "effort"
    if stiffness > 0:
        return "position"
    return "velocity" if damping == model.actuator_gainprm[actuator, 0] else "effort"


def _actuator_mismatch(actuator: Actuator, model: mujoco.MjModel, index: int) -> str | None:
    """Say how the model's actuator disagrees with robot.toml, or return None if it doesn't."""
    if model.actuator_ctrlnum[index] != 1:
        return "this actuator must take exactly one control input"
    control = model.actuator_ctrladr[index]
    low, high = model.actuator_ctrlrange[control]
    if (
        model.actuator_ctrllimited[control]
        and not low <= actuator.range[0] <= actuator.range[1] <= high
    ):
        return (
            f"this actuator's ctrlrange of {low:g} to {high:g} is narrower than its range in "
            "robot.toml. Widen the ctrlrange, or narrow the range"
        )
    if (kind := actuator_kind(model, index)) != actuator.kind:
        what = f"not a {actuator.kind}" if kind == "effort" else f"a {kind}"
        return f'this actuator is {what} servo. Set kind = "{kind}", or change the model'
    if kind == "position" and model.actuator_trntype[index] != mujoco.mjtTrn.mjTRN_JOINT:
        return "this actuator is a position servo, so it must act on a joint"
    return None


def _servo_mismatch(
    actuator: Actuator, model: mujoco.MjModel, index: int, joint: int
) -> str | None:
    """Say why the model's actuator can't represent a bus servo, or return None if it can."""
    if model.actuator_trnid[index, 0] != joint:
        return "this actuator and the sensor of the same name must be on the same joint"
    if actuator.kind == "position":
        if model.actuator_gear[index, 0] != 1 or model.qpos0[model.jnt_qposadr[joint]]:
            return (
                "a bus servo's command must be a joint angle, with no scale or offset. In the "
                "model, remove the actuator's gear and the joint's ref"
            )
        if not model.actuator_forcelimited[index]:
            return (
                "this servo needs a forcerange. Set it to the servo's stall torque in both "
                "directions"
            )
    return None


def _compile(
    robot: RobotFile, path: Path, source: Path, delay_s: float
) -> tuple[mujoco.MjModel, dict[type[Sensor], slice]]:
    """Load the model, and add what robot.toml asks for: delays, torque limits and sensors."""
    if not path.is_file():
        raise InputError(f"{source}: simulation.model: there is no file {path}.")
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        if delay_s:
            shortest_step_s = min(spec.option.timestep, robot.period_s / _STEPS_PER_PERIOD)
            for actuator in spec.actuators:
                actuator.nsample = 2 * math.ceil(delay_s / shortest_step_s) + 2
                actuator.interp = 1  # Linear, so that a delay need not be a whole number of steps.
        for actuator in spec.actuators:
            if actuator.name in robot.actuators:
                fraction = robot.driver_of(actuator.name).torque_fraction(actuator.name)
                actuator.forcerange = actuator.forcerange * fraction
        sites = [site.name for site in spec.sites]
        for name, channel in robot.sensor_channels.items():
            if channel.site is not None:
                sensor = name.partition(".")[0]
                _require(path, f"{source}: sensors.{sensor}.site", "site", channel.site, sites)
        added = {}
        for group in robot.sensor_groups:
            first = len(spec.sensors)
            group.kind.simulation().add_to_model(group.sensors, spec)
            added[group.kind] = first, len(spec.sensors)
        model = spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo can't load {path}: {one_line(error)}.") from error
    starts = [*model.sensor_adr.tolist(), model.nsensordata]
    return model, {kind: slice(starts[first], starts[end]) for kind, (first, end) in added.items()}
