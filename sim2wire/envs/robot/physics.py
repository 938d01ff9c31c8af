"""The physics of a batch of robots, each with its own randomised parameters."""

import functools
import math
import operator
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.robot.model import Motors, RobotModel
from sim2wire.envs.robot.pushes import PushDisturbance
from sim2wire.envs.robot.scatter import joint_sizes, scattered_columns
from sim2wire.envs.robot.sim_state import SimState
from sim2wire.envs.state import Scatter, named
from sim2wire.spec.robot_file import RobotFile

_RANDOMISED_FIELDS = (
    "body_mass",
    "body_inertia",
    "body_ipos",
    "dof_damping",
    "dof_frictionloss",
    "geom_friction",
)


class Physics:
    """Randomises, steps and reads a batch of robots. Training and the mock both use it.

    Each `ids` parameter holds the indices of some environments.
    """

    def __init__(self, robot: RobotFile, model: RobotModel, num_envs: int, engine: Engine) -> None:
        compiled, actuators, array = model.model, robot.actuators.values(), engine.array
        self._robot, self._model, self._engine = robot, model, engine
        self._max_step_s = float(compiled.opt.timestep)
        self.batch = engine.batch(compiled, num_envs, math.ceil(robot.period_s / self._max_step_s))
        self._qpos, self._qvel = self.batch.bind("qpos"), self.batch.bind("qvel")
        self._control, self._timestep_s = self.batch.bind("ctrl"), self.batch.expand("opt.timestep")
        self._modelled = {field: array(getattr(compiled, field)) for field in _RANDOMISED_FIELDS}
        self._motors = Motors(*map(array, model.motors))
        self._actuator_ids = array(model.actuator_ids, int)
        self._control_addresses = array(model.control_addresses, int)
        dead_zones = [each.dead_zone for each in actuators]
        self.has_dead_zones = any(dead_zones)
        self._modelled_dead_zones = array(dead_zones)
        self._dead_zones = engine.zeros((num_envs, len(actuators))) + self._modelled_dead_zones
        self.motor_gain = engine.zeros((num_envs, len(actuators))) + 1
        is_servo = np.array([each.kind == "position" for each in actuators])
        joints = compiled.actuator_trnid[model.actuator_ids, 0] * is_servo
        self._servo_addresses = array(compiled.jnt_qposadr[joints], int)
        self._servo_gears = array(compiled.actuator_gear[model.actuator_ids, 0] * is_servo)

        self.fixed_values: Mapping[str, Array] = {}
        """Values that `draw` returns instead of random ones: one for each environment, or NaN."""
        self.sim_state = SimState(robot, model, self.batch, engine)
        self.sensors = [
            group.kind.simulation()(robot, group, model, self.batch, engine)
            for group in robot.sensor_groups
        ]
        self._joint_sensors = [each for each in self.sensors if each.group.measures_joints]
        self._tilt_sensors = [each for each in self.sensors if each.group.kind.estimates_gravity]
        self.can_fall = bool(self._tilt_sensors)
        self.needs_refresh = len(self._joint_sensors) < len(self.sensors)
        """Whether a sensor needs `refresh` between a reset and its first reading."""
        self.pushes = None
        if pushes := robot.simulation.pushes:
            force = self.batch.bind("xfrc_applied")[:, compiled.body(pushes.body).id, :2]
            self.pushes = PushDisturbance(pushes, force, engine)

    def reset(self, ids: Array) -> None:
        """Put these environments in the rest pose, and draw new physical parameters for them."""
        ranges = self._robot.simulation.randomise
        modelled = self._modelled
        expand = self.batch.expand
        mass = self.draw("mass", ids, self._model.model.nbody)
        friction = self.draw("friction", ids, self._model.model.nv)
        expand("body_mass")[ids] = modelled["body_mass"] * mass
        expand("body_inertia")[ids] = modelled["body_inertia"] * mass[..., None]
        expand("dof_damping")[ids] = modelled["dof_damping"] * friction
        expand("dof_frictionloss")[ids] = modelled["dof_frictionloss"] * friction
        self.motor_gain[ids] = self.draw("motor_gain", ids, len(self._robot.actuators))
        self._dead_zones[ids] = self._modelled_dead_zones
        if ranges.grip != (1, 1):
            grip = self.draw("grip", ids, 1)
            expand("geom_friction")[ids, :, 0] = modelled["geom_friction"][:, 0] * grip
        if max_shift_m := ranges.centre_of_mass_m:
            body, shift = (
                self._model.heaviest_body,
                self._engine.uniform(-max_shift_m, max_shift_m, (len(ids), 3)),
            )
            expand("body_ipos")[ids, body] = modelled["body_ipos"][body] + shift
        if self._model.max_delay_s:
            # MuJoCo lengthens any delay under one step to a whole step. So treat a delay of half a
            # step or less as 0.
            delay_s = self.draw("delay_s", ids, 1)
            expand("actuator_delay")[ids] = delay_s * (delay_s > self._max_step_s / 2)
        self.power(ids, [True] * len(self._robot.actuators))
        self.batch.set_const(ids)
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for simulation in self.sensors:
            simulation.reset(ids)
        if self.pushes:
            self.pushes.reset(ids)

    def draw(self, name: str, ids: Array, count: int, varies: Array | None = None) -> Array:
        """Draw `count` values for each of these environments, from the `Randomise` range `name`.

        Where the mask `varies` is false, the values are the low end of the range.
        """
        low, high = getattr(self._robot.simulation.randomise, name)
        drawn, maths = self._engine.uniform(low, high, (len(ids), count)), self._engine.maths
        if varies is not None:
            drawn = maths.where(varies, drawn, low)
        if name not in self.fixed_values:
            return drawn
        return maths.where(maths.isnan(fixed := self.fixed_values[name][ids, None]), drawn, fixed)

    def remove_dead_zones(self, ids: Array) -> None:
        """Remove the motors' dead zones in these environments, until their next reset."""
        self._dead_zones[ids] = 0

    def refresh(self, ids: Array) -> None:
        """Compute positions and sensor values for environments that were just reset or placed."""
        self.batch.forward(ids, mujoco.mjtStage.mjSTAGE_VEL.value)

    def place(self, ids: Array, scatter: Scatter) -> None:
        """Set the joints' positions and velocities to those that the task's `scatter` returned."""
        for name, (position, velocity) in scatter.items():
            joint = named("joint", name, self._model.joints)
            addresses = int(joint.qposadr[0]), int(joint.dofadr[0])
            if joint_sizes(joint) == (1, 1):
                self._qpos[ids, addresses[0]] = position
                self._qvel[ids, addresses[1]] = velocity
                continue
            columns = scattered_columns(joint, position, velocity, len(ids))
            for live, start, values in zip(
                (self._qpos, self._qvel), addresses, columns, strict=True
            ):
                live[ids, start : start + values.shape[1]] = self._engine.from_tensor(values)

    def power(self, ids: Array, on: Sequence[bool]) -> None:
        """Switch each motor's power on or off. This acts at once, whatever the command delay."""
        gain, bias = self._motors.at(self.motor_gain[ids])
        for column, actuator in enumerate(self._robot.actuators.values()):
            if not on[column]:
                gain[:, column] = bias[:, column, :2] = 0
                # The remaining bias is back-EMF, which brakes only while the motor is shorted.
                if actuator.safe != "brake":
                    bias[:, column] = 0
        self.batch.expand("actuator_gainprm")[ids[:, None], self._actuator_ids] = gain
        self.batch.expand("actuator_biasprm")[ids[:, None], self._actuator_ids] = bias

    def at_rest(self) -> Array:
        """Return commands that ask for no movement: 0, or a position servo's current position."""
        return self._engine.concatenate(
            [self._qpos[:, self._servo_addresses] * self._servo_gears + 0.0]
        )

    def step(self, command: Array, seconds: Array, nominal_s: float) -> Array:
        """Advance each environment by its own `seconds`, in as many steps as `nominal_s` needs.

        On Warp, return a mask of the environments that diverged. On the CPU, that is an error.
        """
        steps = max(math.ceil(nominal_s / self._max_step_s - 0.05), 1)
        if self.has_dead_zones:
            command = command - command.clip(-self._dead_zones, self._dead_zones)
        self._control[:, self._control_addresses] = command
        self._timestep_s[:] = seconds / steps
        return self.batch.advance(steps, self._model.path.name)

    def loads(self) -> Array:
        """Return each actuator's force as a fraction of its limit, or 0 if it has no limit."""
        model, ids = self._model.model, self._model.actuator_ids
        limits = np.abs(model.actuator_forcerange[ids]).max(1) * model.actuator_forcelimited[ids]
        return self.batch.bind("actuator_force")[:, ids] / np.where(limits, limits, np.inf)

    def counts(self) -> Array:
        """Each joint channel's whole counts from the rest pose."""
        columns = [each.read() for each in self._joint_sensors]
        if len(columns) == 1:
            return columns[0]
        return self._engine.maths.hstack([self._engine.zeros((self.batch.nsim, 0), int), *columns])

    def fallen(self) -> Array:
        """For each environment, whether a sensor leans past its tilt limit. Needs `can_fall`."""
        return functools.reduce(operator.or_, (each.fallen() for each in self._tilt_sensors))
