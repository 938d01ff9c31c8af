"""From a robot's readings to the actor's features, in training and in the policy file alike."""

import math

import torch
from torch import Tensor, nn

from sim2wire.controller.observation import HUGE, Feature, ObservationPipeline, clamp_finite
from sim2wire.spec.channels import GRAVITY, Imu
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import Robot, applied_input, change_input

_SHORTEST_PERIODS = 0.01
_LONGEST_S = 60.0


def robot_inputs(robot: Robot) -> list[str]:
    """The columns of the observation that `RobotObservationPipeline` takes."""
    return [
        *(channel for name, imu in robot.imus.items() for channel in imu.channels(name)),
        *robot.encoders,
        *map(change_input, robot.encoders),
        ELAPSED,
        *robot.setpoint_ranges,
        *map(applied_input, robot.actuators),
    ]


def _unit(vector: Tensor) -> Tensor:
    return vector / ((vector * vector).sum(1, keepdim=True) + 1e-20).sqrt()


class EncoderFeatures(nn.Module):
    """Angles, and speeds estimated from them, which are its state.

    A joint that turns freely shows as a sine and a cosine, which don't jump where it wraps.
    """

    max_speed: Tensor
    min_speed: Tensor
    smoothing_s: Tensor
    limited: Tensor
    continuous: Tensor

    def __init__(self, robot: Robot) -> None:
        super().__init__()
        encoders = robot.encoders
        shown = {name: each for name, each in encoders.items() if not each.speed_only}
        limited = [name for name, each in shown.items() if not each.continuous]
        continuous = [name for name, each in shown.items() if each.continuous]
        self.register_buffer("max_speed", torch.tensor([x.max_speed for x in encoders.values()]))
        self.register_buffer("min_speed", -self.max_speed)
        self.register_buffer(
            "smoothing_s", torch.tensor([x.smoothing_s for x in encoders.values()])
        )
        for buffer, names in {"limited": limited, "continuous": continuous}.items():
            self.register_buffer(buffer, torch.tensor([*map(list(encoders).index, names)]).long())
        self.features = [
            *(Feature(name, encoders[name].range) for name in limited),
            *(Feature(f"{name}.{x}", (-1, 1)) for x in ("sin", "cos") for name in continuous),
            *(
                Feature(f"{name}.speed", (-x.max_speed, x.max_speed))
                for name, x in encoders.items()
            ),
        ]
        self.state_spans = [2 * each.max_speed for each in encoders.values()]
        self.width = 2 * len(encoders)

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        angle, change = readings.split([len(self.state_spans)] * 2, dim=1)
        # A first-order low-pass of change / elapsed. Using the measured time keeps a missed tick
        # from doubling the speed.
        previous = clamp_finite(state, self.min_speed, self.max_speed)
        speed = (change + self.smoothing_s * previous) / (elapsed_s + self.smoothing_s)
        speed = speed.clamp(self.min_speed, self.max_speed)
        angles = [angle.index_select(1, self.limited)] if len(self.limited) else []
        if len(self.continuous):
            turning = angle.index_select(1, self.continuous)
            angles += [turning.sin(), turning.cos()]
        return [*angles, speed], speed


class ImuFeatures(nn.Module):
    """An IMU's readings, and the direction of gravity along its axes, which is its state.

    A complementary filter: the gyro turns the estimate, and the accelerometer draws it back. From
    a state of zeros, the first estimate is the accelerometer's alone.
    """

    second: Tensor
    third: Tensor

    def __init__(self, name: str, imu: Imu) -> None:
        super().__init__()
        self._pull = 1 / (GRAVITY * imu.gravity_s)
        self.register_buffer("second", torch.tensor([1, 2, 0]))
        self.register_buffer("third", torch.tensor([2, 0, 1]))
        self.features = [
            *(Feature(channel, each.range) for channel, each in imu.channels(name).items()),
            *(Feature(f"{name}.gravity_{axis}", (-1, 1)) for axis in "xyz"),
        ]
        self.state_spans, self.width = [2.0] * 3, 6

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        gyro, accel = readings.split([3, 3], dim=1)
        down = clamp_finite(state, -1, 1)
        gravity = _unit(down - elapsed_s * (self._cross(gyro, down) + self._pull * accel))
        return [readings, gravity], gravity

    def _cross(self, a: Tensor, b: Tensor) -> Tensor:
        forwards = a.index_select(1, self.second) * b.index_select(1, self.third)
        return forwards - a.index_select(1, self.third) * b.index_select(1, self.second)


def turn_clock(state: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """The clock's sine and cosine, and its next state. A state of zeros is an angle of 0."""
    sine, versine = clamp_finite(state, -2, 2).split([1, 1], dim=1)
    cosine, turn_sine, turn_cosine = 1 - versine, angle.sin(), angle.cos()
    turned = [sine * turn_cosine + cosine * turn_sine, cosine * turn_cosine - sine * turn_sine]
    hand = _unit(torch.cat(turned, dim=1))
    return hand, torch.cat([hand[:, :1], 1 - hand[:, 1:]], dim=1)


class ObservationHistory(nn.Module):
    """Earlier frames, the latest first. Before there are any, each is the present one.

    Its state is those frames, and then a 1 once it has begun.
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
        ranges = [*(each.range for each in self.features), (0, 1)]
        self.state_spans = [float(high - low) for low, high in ranges]
        low, high = torch.tensor(ranges, dtype=torch.float32).T
        self.register_buffer("low", low.clone())
        self.register_buffer("high", high.clone())

    def forward(self, frame: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        kept, begun = clamp_finite(state, self.low, self.high).split([len(self.features), 1], dim=1)
        earlier = torch.where(begun > 0.5, kept, torch.cat([frame] * self._ticks, dim=1))
        shifted = torch.cat([frame, earlier], dim=1)[:, : len(self.features)]
        return earlier, torch.cat([shifted, begun.clamp(1, 1)], dim=1)


class RobotObservationPipeline(ObservationPipeline):
    """The features are a frame (sensors and last commands), setpoints, the clock, earlier frames.

    The state starts with each IMU's gravity, where the guard looks for it.
    """

    low: Tensor
    high: Tensor

    def __init__(self, robot: Robot) -> None:
        super().__init__()
        ranges = robot.offered_inputs()
        ranges[ELAPSED] = _SHORTEST_PERIODS * robot.period_s, _LONGEST_S
        low, high = torch.tensor([ranges[name] for name in robot_inputs(robot)]).T
        self.register_buffer("low", low.clamp(min=-HUGE))
        self.register_buffer("high", high.clamp(max=HUGE))

        parts: list[ImuFeatures | EncoderFeatures] = [
            ImuFeatures(*each) for each in robot.imus.items()
        ]
        parts += [EncoderFeatures(robot)] if robot.encoders else []
        self.parts, self._wanted = nn.ModuleList(parts), robot.features
        self._setpoints = len(robot.setpoint_ranges)
        self._widths = [*(part.width for part in parts), 1, self._setpoints + len(robot.actuators)]

        frame = [feature for part in parts for feature in part.features]
        if self._wanted.previous_action:
            frame += [Feature(name, ranges[name]) for name in map(applied_input, robot.actuators)]
        self.features = [*frame, *(Feature(*each) for each in robot.setpoint_ranges.items())]
        spans = [part.state_spans for part in parts]
        if self._wanted.phase_s:
            self.features += [Feature("phase.sin", (-1, 1)), Feature("phase.cos", (-1, 1))]
            spans.append([2.0, 2.0])
        self.history = (
            ObservationHistory(frame, self._wanted.history) if self._wanted.history else None
        )
        if self.history:
            self.features += self.history.features
            spans.append(self.history.state_spans)
        self._state_widths = [len(each) for each in spans]
        self.state_spans = [span for each in spans for span in each]

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        *readings, elapsed_s, given = clamp_finite(observation, self.low, self.high).split(
            self._widths, dim=1
        )
        states = iter(state.split(self._state_widths, dim=1))
        frame, rest, next_state = [], [], []
        for part, own in zip(self.parts, readings, strict=True):
            features, its_state = part.forward(own, elapsed_s, next(states))
            frame += features
            next_state.append(its_state)
        if self._wanted.previous_action:
            frame.append(given[:, self._setpoints :])
        if self._setpoints:
            rest.append(given[:, : self._setpoints])
        if period_s := self._wanted.phase_s:
            hand, its_state = turn_clock(next(states), elapsed_s * (math.tau / period_s))
            rest.append(hand)
            next_state.append(its_state)
        if self.history:
            earlier, its_state = self.history.forward(torch.cat(frame, dim=1), next(states))
            rest.append(earlier)
            next_state.append(its_state)
        return torch.cat(frame + rest, dim=1), torch.cat(next_state, dim=1)
