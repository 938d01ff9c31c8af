"""A robot's action pipeline, which runs in training and in the policy file."""

import itertools
import math

import torch
from torch import Tensor

from sim2wire.controller.action import ActionLookup, ActionPipeline, ActionScaling
from sim2wire.controller.observation import HUGE, clamp_finite
from sim2wire.controller.robot_observation import robot_inputs
from sim2wire.spec.errors import InputError
from sim2wire.spec.limits import Limits
from sim2wire.spec.robot import Robot

MAX_CHOICES = 1024
# Dead-zone compensation ramps in over this fraction of the largest command. A true step would make
# the command chatter around 0.
_DEAD_ZONE_RAMP = 0.02


def make_action_pipeline(robot: Robot, discrete: bool) -> ActionPipeline:
    """Build the robot's action pipeline, with only the stages that its actuators need."""
    actuators = robot.actuators.values()
    action_pipeline: ActionPipeline = (
        _levels(robot) if discrete else ActionScaling([x.range for x in actuators])
    )
    stages: dict[type[ActionStage], bool] = {
        DeadZoneCompensation: any(each.dead_zone for each in actuators) and not discrete,
        LowPassFilter: any(each.smoothing_s for each in actuators),
        MaxRelativeTarget: any(math.isfinite(x.lead) for x in Limits.of(robot).commands.values()),
        RateLimit: any(each.max_rate for each in actuators),
    }
    for stage, needed in stages.items():
        if needed:
            action_pipeline = stage(action_pipeline, robot)
    return action_pipeline


def _levels(robot: Robot) -> ActionLookup:
    """Return a lookup table with every combination of the actuators' levels."""
    for name, actuator in robot.actuators.items():
        if not actuator.levels:
            raise InputError(f"robot.toml gives the actuator {name} no levels to choose from")
    levels = [each.levels for each in robot.actuators.values()]
    if math.prod(map(len, levels)) > MAX_CHOICES:
        raise InputError(f"the levels in robot.toml give more than {MAX_CHOICES} combinations")
    return ActionLookup(torch.tensor(list(itertools.product(*levels)), dtype=torch.float32))


class ActionStage(ActionPipeline):
    """A stage that adjusts the commands from `inner`, and keeps them within their ranges."""

    low: Tensor
    high: Tensor

    def __init__(self, inner: ActionPipeline, robot: Robot) -> None:
        super().__init__()
        self.inner = inner
        self.size = inner.size
        self.discrete = inner.discrete
        low, high = torch.tensor([each.range for each in robot.actuators.values()]).T
        self.register_buffer("low", low.clone())
        self.register_buffer("high", high.clone())

    def applied(self, observation: Tensor) -> Tensor:
        """Return the commands that were last applied, which are the observation's last columns.

        A stopped position actuator reports its position there, so its goal starts from that
        position.
        """
        return clamp_finite(observation[:, -len(self.low) :], self.low, self.high)


class DeadZoneCompensation(ActionStage):
    """Maps each command onto the part of its range that is outside the dead zone."""

    gap: Tensor
    kept: Tensor
    ramp: Tensor

    def __init__(self, inner: ActionPipeline, robot: Robot) -> None:
        super().__init__(inner, robot)
        reach = torch.maximum(-self.low, self.high)
        self.register_buffer("gap", torch.tensor([x.dead_zone for x in robot.actuators.values()]))
        self.register_buffer("kept", 1 - self.gap / reach)
        self.register_buffer("ramp", 1 / (_DEAD_ZONE_RAMP * reach))

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        wanted = self.inner.forward(action, observation)
        command = wanted * self.kept + self.gap * (wanted * self.ramp).clamp(-1, 1)
        return command.clamp(self.low, self.high)


class LowPassFilter(ActionStage):
    """A first-order low-pass filter. Its previous output is the command that was last applied."""

    share: Tensor

    def __init__(self, inner: ActionPipeline, robot: Robot) -> None:
        super().__init__(inner, robot)
        smoothing_s = torch.tensor([each.smoothing_s for each in robot.actuators.values()])
        self.register_buffer("share", robot.period_s / (robot.period_s + smoothing_s))

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        wanted, applied = self.inner.forward(action, observation), self.applied(observation)
        return (applied + self.share * (wanted - applied)).clamp(self.low, self.high)


class MaxRelativeTarget(ActionStage):
    """Keeps each position goal within its driver's `max_lead` of the measured position."""

    columns: Tensor
    lead: Tensor

    def __init__(self, inner: ActionPipeline, robot: Robot) -> None:
        super().__init__(inner, robot)
        inputs, columns, leads = robot_inputs(robot), [], []
        for name, limit in Limits.of(robot).commands.items():
            columns.append(inputs.index(name) if math.isfinite(limit.lead) else 0)
            leads.append(min(limit.lead, 1e30))
        self.register_buffer("columns", torch.tensor(columns))
        self.register_buffer("lead", torch.tensor(leads))

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        angle = clamp_finite(observation.index_select(1, self.columns), -HUGE, HUGE)
        goal = self.inner.forward(action, observation).clamp(angle - self.lead, angle + self.lead)
        return goal.clamp(self.low, self.high)


class RateLimit(ActionStage):
    """Limits how far each command can move in one tick from the command that was last applied."""

    step: Tensor

    def __init__(self, inner: ActionPipeline, robot: Robot) -> None:
        super().__init__(inner, robot)
        steps = torch.tensor(Limits.of(robot).steps_per_tick)
        self.register_buffer("step", torch.minimum(steps, 2 * (self.high - self.low)))

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        wanted, applied = self.inner.forward(action, observation), self.applied(observation)
        return wanted.clamp(applied - self.step, applied + self.step)
