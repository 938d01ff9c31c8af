"""A contract check for sensor kinds. Call `check_sensor` from a test in the plug-in's package."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sim2wire.controller.observation import ObservationPipeline
from sim2wire.controller.robot_observation import group_features, group_inputs
from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.plant import SINGLE_ENV
from sim2wire.envs.robot.task import RobotTask
from sim2wire.export.graph import to_onnx
from sim2wire.runtime.policy import Graph
from sim2wire.spec.channels import JointChannel
from sim2wire.spec.robot import Robot
from sim2wire.spec.sensor import RestWindow, SensorGroup, gravity_columns
from sim2wire.testing.rules import require, require_light_import

_NUM_ENVS = 4
_TICKS = 10
_MAX_UNIT_LENGTH = 15  # What the wire protocol carries.


def check_sensor(robot_folder: str | Path, sensor: str) -> None:
    """Raise an AssertionError that names the first rule that a sensor's kind breaks.

    `sensor` is the name of a sensor of that kind in the folder's robot.toml.
    """
    task = load_task(robot_folder)
    assert isinstance(task, RobotTask), f"{robot_folder} is not a robot's folder."
    robot = task.robot
    assert sensor in robot.sensors, f"{task.robot_toml} has no sensor '{sensor}'."
    group = next(each for each in robot.sensor_groups if sensor in each.sensors)
    require_light_import(group.kind)
    _check_schema(robot, group)
    _check_channels(robot, sensor)
    _check_rest(task, sensor)
    _check_counts(task, group)
    observations = _simulate(task, seed=0)
    require(
        torch.equal(observations, _simulate(task, seed=0)),
        "the simulation must draw its random numbers from the engine, so that a seed repeats",
    )
    _check_features(task, group, observations)
    _check_export(task.observation_pipeline(), observations)


def _check_schema(robot: Robot, group: SensorGroup) -> None:
    kind = group.kind
    require(
        {*kind.deployment_keys, *kind.controller_keys} <= kind.model_fields.keys(),
        "deployment_keys and controller_keys must name the kind's own fields",
    )
    require(
        Robot.model_validate_json(robot.model_dump_json()) == robot,
        "the sensor must be the same after it is stored as JSON and read back",
    )


def _check_channels(robot: Robot, name: str) -> None:
    channels = robot.sensors[name].channels(name)
    for channel_name, channel in channels.items():
        require(
            all(x.isascii() and x.isidentifier() for x in channel_name.split(".")),
            f"the name {channel_name} may only have letters, digits, underscores and dots",
        )
        low, high = channel.range
        require(-math.inf < low < high < math.inf, f"{channel_name} must have a finite range")
        require(len(channel.unit) <= _MAX_UNIT_LENGTH, f"the unit of {channel_name} is too long")
        require(
            isinstance(channel, JointChannel) or not channel.resolution,
            "only a JointChannel may have a resolution",
        )


def _check_rest(task: RobotTask, name: str) -> None:
    """Read the simulated robot while it is held in its rest pose, as a run does before arming."""
    robot = task.robot
    physics = task.make_plant(seed=0).physics
    simulation = next(each for each in physics.sensors if name in each.sensors)
    sensor = robot.sensors[name]
    channels = sensor.channels(name)
    window = RestWindow(_TICKS, robot.period_s, robot.start.tilt)
    check = sensor.rest_check(name, window)
    for _ in range(window.length):
        values = simulation.read_held(SINGLE_ENV)[0].tolist()
        require(
            len(values) == len(simulation.group.channels),
            "read must give a column for each channel",
        )
        readings = dict(zip(simulation.group.channels, values, strict=True))
        for channel_name, channel in channels.items():
            value = readings[channel_name] * (channel.resolution or 1)
            require(
                channel.range[0] <= value <= channel.range[1],
                f"{channel_name} must be within its range in the rest pose, but it reads {value:g}",
            )
        if check:
            check.add([readings[each] for each in channels])
    problem = check.problem() if check else None
    require(problem is None, f"the rest check must accept a robot at rest, but it says: {problem}")
    zeroed = {x for x in channels if robot.sensor_channels[x].zeroed_at_rest}
    absolute = {x for x, each in robot.joint_channels.items() if each.absolute}
    require(
        zeroed == set(check.zeros() if check else ()) - absolute,
        "the rest check must give a zero for exactly the channels that are zeroed_at_rest",
    )


def _check_counts(task: RobotTask, group: SensorGroup) -> None:
    """Move each of the kind's joints in the model, and see that its channel counts the movement."""
    physics = task.make_plant(seed=0).physics
    simulation = next(each for each in physics.sensors if each.group.kind is group.kind)
    for column, (name, channel) in enumerate(group.channels.items()):
        if isinstance(channel, JointChannel):
            distance = channel.range[1] / 2
            physics.batch.bind("qpos")[:, task.model.joints[channel.joint].qposadr[0]] += distance
            physics.batch.forward()
            counts = float(simulation.read()[0, column])
            require(
                counts.is_integer()
                and math.isclose(counts, distance / channel.resolution, rel_tol=0.1, abs_tol=1),
                f"read must give {name} in whole counts from the rest pose, but it gives "
                f"{counts:g} at {distance:g} {channel.unit}",
            )


def _simulate(task: RobotTask, seed: int) -> Tensor:
    """The observations of a few ticks in which no actuator is driven, a row for each."""
    env = task.make_env(_NUM_ENVS, seed)
    no_command = torch.zeros(_NUM_ENVS, len(task.robot.actuators))
    ticks = [
        env.reset().clone(),
        *(env.step(no_command).observation.clone() for _ in range(_TICKS)),
    ]
    observations = torch.cat(ticks)
    require(observations.isfinite().all(), "every simulated reading must be finite")
    return observations


def _check_features(task: RobotTask, group: SensorGroup, observations: Tensor) -> None:
    inputs = observations[:, [task.inputs.index(name) for name in group_inputs(group)]]
    parts = group_features(task.robot, group)
    widths = [part.input_size for part in parts]
    require(
        sum(widths) == inputs.shape[1],
        f"the input_size values of the kind's SensorFeatures add up to {sum(widths)}, but must add "
        f"up to {inputs.shape[1]}, which is the number of input columns that its sensors give",
    )
    elapsed_s = torch.full((len(inputs), 1), task.robot.period_s)
    for part, readings in zip(parts, inputs.split(widths, dim=1), strict=True):
        for value in (0.0, 1e30, -math.inf, math.nan):
            state = torch.full((len(inputs), len(part.state)), value)
            blocks, next_state = part.forward(readings, elapsed_s, state)
            features = torch.cat(blocks, dim=1)
            require(
                (features.shape[1], next_state.shape) == (len(part.features), state.shape),
                "forward must give a column for each of `features`, and for each of `state`",
            )
            require(
                features.isfinite().all() and next_state.isfinite().all(),
                f"the features and the next state must be finite, even from a state of {value:g}",
            )
    if group.kind.estimates_gravity:
        gravity = {column for name in group.sensors for column in gravity_columns(name)}
        require(
            gravity <= {name for part in parts for name in part.state},
            "a sensor kind that estimates gravity must have NAME.gravity_x, NAME.gravity_y and "
            "NAME.gravity_z in the state of its SensorFeatures",
        )


class _FeaturesAsAction(nn.Module):
    """An observation pipeline in the form of a controller, so that it can be exported alone."""

    def __init__(self, pipeline: ObservationPipeline) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.state_spans = pipeline.state_spans

    def initial_state(self, num_envs: int) -> Tensor:
        return self.pipeline.initial_state(num_envs)

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.pipeline.forward(observation, state)


def _check_export(pipeline: ObservationPipeline, observations: Tensor) -> None:
    module = _FeaturesAsAction(pipeline)
    graph = Graph(to_onnx(module, observations.shape[1]).SerializeToString())  # type: ignore[arg-type]
    _, state = module(observations.roll(_NUM_ENVS, 0), module.initial_state(len(observations)))
    exported = graph(observations.numpy(), state.numpy())
    for actual, expected in zip(exported, module(observations, state), strict=True):
        require(
            np.allclose(actual, expected.numpy(), rtol=1e-4, atol=1e-4),
            "the features must be the same in ONNX as in torch",
        )
