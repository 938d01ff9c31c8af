"""Pack the simulator's state into one array, and record which columns hold each value."""

import itertools
import math

from torch import Tensor

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.physics.mujoco_batch import CpuBatch
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.scatter import joint_sizes
from sim2wire.envs.state import Layout, State
from sim2wire.spec.robot_file import RobotFile

_BOUND = ("qpos", "qvel", "xpos", "site_xpos", "sensordata")


def _flat(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _span(start: int, width: int) -> int | slice:
    return int(start) if width == 1 else slice(int(start), int(start + width))


class SimState:
    """Builds the `State` that the functions in task.py receive.

    Points, sensors and the base's rotation are one physics step older than the joints' values.
    """

    def __init__(
        self, robot: RobotFile, model: RobotModel, batch: CpuBatch, engine: Engine
    ) -> None:
        live = {name: _flat(batch.bind(name)) for name in _BOUND}
        if model.base is not None:
            live["rotation"] = batch.bind("xmat")[:, model.base.body]
        self._live = list(live.values())
        self._forces = batch.bind("actuator_force")
        self._actuator_ids = engine.array(model.actuator_ids, int)
        self._phase_s = robot.features.phase_s
        self._engine = engine
        widths = {name: each.shape[1] for name, each in live.items()}
        widths |= dict.fromkeys(("forces", "commands", "previous_commands"), len(robot.actuators))
        widths["setpoints"] = len(robot.setpoint_ranges)
        if self._phase_s:
            widths["phase"] = 1
        self._layout = _make_layout(robot, model, widths)

    def values(
        self,
        command: Array,
        previous_command: Array,
        setpoints: Array,
        episode_s: Array,
    ) -> Tensor:
        """Return the whole state as one tensor, with a row for each environment."""
        forces = self._forces[:, self._actuator_ids]
        parts = [*self._live, forces, command, previous_command, setpoints]
        if self._phase_s:
            parts.append(episode_s[:, None] / self._phase_s % 1 * math.tau)
        return self._engine.as_tensor(self._engine.concatenate(parts))

    def state(self, values: Tensor) -> State:
        """Wrap a result of `values`, so that task.py can look its columns up by name."""
        return State(self._layout, values)


def _make_layout(robot: RobotFile, robot_model: RobotModel, widths: dict[str, int]) -> Layout:
    model, joints = robot_model.model, robot_model.joints.items()
    at = dict(zip(widths, itertools.accumulate(widths.values(), initial=0), strict=False))
    sizes = {name: len(each.columns(name)) for name, each in robot.setpoints.items()}
    starts = itertools.accumulate(sizes.values(), initial=at["setpoints"])
    sensors = map(model.sensor, range(model.nsensor))
    points = {model.body(x).name: _span(at["xpos"] + 3 * x, 3) for x in range(model.nbody)}
    points |= {model.site(x).name: _span(at["site_xpos"] + 3 * x, 3) for x in range(model.nsite)}
    points.pop("", None)
    base = {}
    if found := robot_model.base:
        base = {
            "position": _span(at["qpos"] + found.position_address, 3),
            "rotation": _span(at["rotation"], 9),
            "velocity": _span(at["qvel"] + found.velocity_address, 3),
            "spin": _span(at["qvel"] + found.velocity_address + 3, 3),
        }
    return {
        "all": {name: slice(at[name], at[name] + width) for name, width in widths.items()},
        "joint": {
            name: _span(at["qpos"] + joint.qposadr[0], joint_sizes(joint)[0])
            for name, joint in joints
        },
        "joint speed": {
            name: _span(at["qvel"] + joint.dofadr[0], joint_sizes(joint)[1])
            for name, joint in joints
        },
        "actuator": dict(zip(robot.actuators, itertools.count(at["commands"]))),
        "previous command": dict(zip(robot.actuators, itertools.count(at["previous_commands"]))),
        "setpoint": {name: _span(next(starts), size) for name, size in sizes.items()},
        "site or body": points,
        "sensor in the model": {
            each.name: _span(at["sensordata"] + each.adr[0], each.dim[0])
            for each in sensors
            if each.name
        },
        "base": base,
    }
