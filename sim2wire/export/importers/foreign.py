"""A controller around somebody else's policy, which sees and acts as in the task's environment."""

import torch
from torch import Tensor, nn

from sim2wire.controller.action import Actuation
from sim2wire.controller.controller import near_ties
from sim2wire.controller.observation import Sensing, bounded
from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError, one_line

_HUGE = 1e9


class Foreign(nn.Module):
    """From features and a flat memory, which starts at zero: an output, and the next memory.

    The output is in the environment's action space or, for a choice, a preference for each.
    """

    memory_size = 0

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class ForeignController(nn.Module):
    middle: Tensor
    half_width: Tensor
    gentlest: Tensor

    def __init__(self, task: Task, sensing: Sensing, policy: Foreign, actuation: Actuation) -> None:
        super().__init__()
        self.sensing, self.policy, self.actuation = sensing, policy, actuation
        self.state_spans = sensing.state_spans + [2.0] * policy.memory_size
        # A robot's environment takes −1 to 1, and Gymnasium's own take their own units.
        ranges = [(-1, 1) if task.files() else x.range for x in task.robot.actuators.values()]
        low, high = torch.tensor(ranges, dtype=torch.float32).T
        self.register_buffer("middle", (high + low) / 2)
        self.register_buffer("half_width", ((high - low) / 2).clamp(min=1e-30))
        if actuation.discrete:
            choices = torch.arange(actuation.size)
            commands = actuation(choices, torch.zeros(len(choices), len(task.inputs)))
            self.register_buffer(
                "gentlest", commands.reshape(len(choices), -1).abs().sum(1).argmin()
            )

    def initial_state(self, copies: int) -> Tensor:
        return torch.zeros(copies, len(self.state_spans))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, next_state = self.output(observation, state)
        if self.actuation.discrete:
            lost = output.isnan().any(1)
            choice = torch.where(lost, self.gentlest, bounded(output, -_HUGE, _HUGE).argmax(1))
            return self.actuation(choice, observation), next_state
        action = (bounded(output, -_HUGE, _HUGE) - self.middle) / self.half_width
        return self.actuation(action.clamp(-1, 1), observation), next_state

    def nearly_best(self, observation: Tensor, state: Tensor) -> Tensor:
        return near_ties(_finite(self.output(observation, state)[0], "This policy"))

    def output(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        own = len(self.sensing.state_spans)
        features, next_state = self.sensing(observation, state[:, :own])
        features = features.clone()  # The policy may change its input in place.
        if not self.policy.memory_size:
            return self.policy(features, features)[0], next_state
        output, memory = self.policy(features, bounded(state[:, own:], -_HUGE, _HUGE))
        return output, torch.cat([next_state, bounded(memory, -_HUGE, _HUGE)], 1)


def controller_for(
    task: Task, policy: Foreign, actuation: Actuation, source: str, *, one_hot: bool = False
) -> ForeignController:
    """Try `policy` out first, so that a misfit is named before anything else can hide it."""
    sensing = task.sensing(one_hot=one_hot)
    features = torch.rand((3, sensing.feature_size), generator=torch.Generator().manual_seed(0))
    given = features, torch.zeros(3, policy.memory_size)
    try:
        first, second = (policy(*(each.clone() for each in given))[0] for _ in range(2))
    except InputError:
        raise
    except Exception as error:  # It is the user's code, which may raise anything.
        names = ", ".join(each.name for each in sensing.features[:12])
        raise InputError(
            f"{source} fails on a batch of the {sensing.feature_size} features of {task.name}, "
            f"which begin {names} ({one_line(error):.300})."
        ) from error
    if first.shape != (3, actuation.size):
        wanted = "a preference for each choice" if actuation.discrete else "each action"
        raise InputError(
            f"{source} gives an output of shape {list(first.shape[1:])} for each observation, and "
            f"{task.name} needs [{actuation.size}]: {wanted}."
        )
    _finite(first, source)
    if not torch.equal(first, second):
        raise InputError(
            f"{source} answers the same input in two ways, so it samples or keeps a state of its "
            "own; have it return its mean action, and take any state as an argument."
        )
    return ForeignController(task, sensing, policy, actuation)


def _finite(output: Tensor, source: str) -> Tensor:
    if not output.isfinite().all():
        raise InputError(f"{source} gives NaN, infinity, or an index that is none of the choices.")
    return output


def actuation_for(task: Task, discrete: bool | None, source: str) -> Actuation:
    try:
        return task.actuation(discrete)
    except InputError as error:
        raise InputError(f"{source} doesn't fit, because {error}.") from error


def as_preferences(output: Tensor, actuation: Actuation) -> Tensor:
    """A policy may give a choice as its index. One that is no choice becomes NaN."""
    if output.is_floating_point():
        return output.float().reshape(output.shape[0], -1)
    if not actuation.discrete:
        raise InputError(
            "This policy gives whole numbers, as if it chose among levels; say so with --discrete, "
            "or discrete=True."
        )
    chosen = (output.reshape(-1, 1) == torch.arange(actuation.size)).float()
    return chosen / chosen.sum(1, keepdim=True)
