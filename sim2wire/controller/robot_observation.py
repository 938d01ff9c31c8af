"""A robot's observation pipeline, which runs in training and in the policy file."""

import math

import torch
from torch import Tensor, nn

from sim2wire.controller.observation import (
    HUGE,
    Feature,
    ObservationPipeline,
    clamp_finite,
    unit_vector,
)
from sim2wire.controller.sensor_features import RawFeatures, SensorFeatures
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import Robot, applied_input, change_input
from sim2wire.spec.sensor import SensorGroup

# The time since the last reading is clamped between these, because speeds are divided by it.
_MIN_ELAPSED_PERIODS = 0.01
_MAX_ELAPSED_S = 60.0


def robot_inputs(robot: Robot) -> list[str]:
    """The name of each column of the observation that `RobotObservationPipeline` takes."""
    return [
        *(name for group in robot.sensor_groups for name in group_inputs(group)),
        ELAPSED,
        *robot.setpoint_ranges,
        *map(applied_input, robot.actuators),
    ]


def group_inputs(group: SensorGroup) -> list[str]:
    """The inputs that come from one kind of sensor: its channels, and any joints' changes."""
    changes = map(change_input, group.channels) if group.measures_joints else ()
    return [*group.channels, *changes]


def group_features(robot: Robot, group: SensorGroup) -> list[SensorFeatures]:
    """The parts that turn one kind's inputs into features, in the order of those inputs."""
    if parts := group.kind.features(group.sensors):
        return parts
    ranges = robot.offered_inputs()
    return [RawFeatures({name: ranges[name] for name in group_inputs(group)})]


def advance_phase(state: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Advance the phase clock by `angle` rad. Return its sine and cosine, and its next state.

    The state is (sin, 1 − cos), so that a state of zeros means a phase of 0.
    """
    sine, versine = clamp_finite(state, -2, 2).split([1, 1], dim=1)
    cosine, turn_sine, turn_cosine = 1 - versine, angle.sin(), angle.cos()
    turned = [sine * turn_cosine + cosine * turn_sine, cosine * turn_cosine - sine * turn_sine]
    phase = unit_vector(torch.cat(turned, dim=1))
    return phase, torch.cat([phase[:, :1], 1 - phase[:, 1:]], dim=1)


class ObservationHistory(nn.Module):
    """Gives the actor the frames of earlier ticks, newest first.

    A frame is one tick's sensor features and previous commands. On the first tick, the history is
    filled with the current frame. The state is the stored frames, followed by a flag that is 1
    after the first tick.
    """

    low: Tensor
    high: Tensor

    def __init__(self, frame: list[Feature], ticks: int) -> None:
        super().__init__()
        self._ticks = ticks
        self.features = [
            Feature(f"{each.name}[-{ago}]", each.range)
            for ago in range(1, ticks + 1)
            for each in frame
        ]
        ranges = dict(each[:2] for each in self.features) | {"history.started": (0, 1)}
        self.state = {name: float(high - low) for name, (low, high) in ranges.items()}
        low, high = torch.tensor(list(ranges.values()), dtype=torch.float32).T
        self.register_buffer("low", low.clone())
        self.register_buffer("high", high.clone())

    def forward(self, frame: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = clamp_finite(state, self.low, self.high)
        kept, started = state.split([len(self.features), 1], dim=1)
        earlier = torch.where(started > 0.5, kept, torch.cat([frame] * self._ticks, dim=1))
        shifted = torch.cat([frame, earlier], dim=1)[:, : len(self.features)]
        return earlier, torch.cat([shifted, started.clamp(1, 1)], dim=1)


class RobotObservationPipeline(ObservationPipeline):
    """Turns a robot's readings, setpoints and applied commands into the actor's features.

    The features are, in order: the sensors' features, the previous commands, the setpoints, the
    phase clock and the history. The first two make up one frame of the history.

    The state is the memory of each sensor kind, of the clock and of the history, in that order.
    """

    low: Tensor
    high: Tensor

    def __init__(self, robot: Robot) -> None:
        super().__init__()
        ranges = robot.offered_inputs()
        ranges[ELAPSED] = _MIN_ELAPSED_PERIODS * robot.period_s, _MAX_ELAPSED_S
        low, high = torch.tensor([ranges[name] for name in robot_inputs(robot)]).T
        self.register_buffer("low", low.clamp(min=-HUGE))
        self.register_buffer("high", high.clamp(max=HUGE))

        parts = [part for group in robot.sensor_groups for part in group_features(robot, group)]
        self.parts = nn.ModuleList(parts)
        self._settings = robot.features
        self._num_setpoints = len(robot.setpoint_ranges)
        self._widths = [
            *(part.input_size for part in parts),
            1,
            self._num_setpoints + len(robot.actuators),
        ]

        frame = [feature for part in parts for feature in part.features]
        if self._settings.previous_action:
            frame += [Feature(name, ranges[name]) for name in map(applied_input, robot.actuators)]
        self.features = [*frame, *(Feature(*each) for each in robot.setpoint_ranges.items())]
        states = [part.state for part in parts]
        if self._settings.phase_s:
            self.features += [Feature("phase.sin", (-1, 1)), Feature("phase.cos", (-1, 1))]
            states.append({"phase.sin": 2.0, "phase.one_minus_cos": 2.0})
        self.history = (
            ObservationHistory(frame, self._settings.history) if self._settings.history else None
        )
        if self.history:
            self.features += self.history.features
            states.append(self.history.state)
        self._state_widths = [len(each) for each in states if each]
        self.state_names = [name for each in states for name in each]
        self.state_spans = [span for each in states for span in each.values()]

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        clamped = clamp_finite(observation, self.low, self.high)
        *readings, elapsed_s, setpoints_and_commands = clamped.split(self._widths, dim=1)
        states = iter(state.split(self._state_widths, dim=1) if self._state_widths else ())
        frame, rest, next_state = [], [], []
        for part, part_readings in zip(self.parts, readings, strict=True):
            if part.state:
                features, part_state = part.forward(part_readings, elapsed_s, next(states))
                next_state.append(part_state)
            else:
                features, _ = part.forward(part_readings, elapsed_s, state[:, :0])
            frame += features
        if self._settings.previous_action:
            frame.append(setpoints_and_commands[:, self._num_setpoints :])
        if self._num_setpoints:
            rest.append(setpoints_and_commands[:, : self._num_setpoints])
        if period_s := self._settings.phase_s:
            phase, part_state = advance_phase(next(states), elapsed_s * (math.tau / period_s))
            rest.append(phase)
            next_state.append(part_state)
        if self.history:
            earlier, part_state = self.history.forward(torch.cat(frame, dim=1), next(states))
            rest.append(earlier)
            next_state.append(part_state)
        return torch.cat(frame + rest, dim=1), torch.cat(next_state, dim=1) if next_state else state
