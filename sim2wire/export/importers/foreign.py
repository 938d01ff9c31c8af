"""A controller around somebody else's policy, which sees and acts as in the task's environment."""

import torch
from torch import Tensor, nn

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.controller import near_ties
from sim2wire.controller.observation import ObservationPipeline, clamp_finite
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.errors import InputError, one_line

_HUGE = 1e9


class ForeignPolicy(nn.Module):
    """From features and a flat memory, which starts at zero: an output, and the next memory.

    The output is in the environment's action space or, for a choice, a preference for each.
    """

    memory_size = 0

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class ForeignController(nn.Module):
    middle: Tensor
    half_width: Tensor
    fallback_choice: Tensor

    def __init__(
        self,
        task: Task,
        observation_pipeline: ObservationPipeline,
        policy: ForeignPolicy,
        action_pipeline: ActionPipeline,
    ) -> None:
        super().__init__()
        self.observation_pipeline, self.policy, self.action_pipeline = (
            observation_pipeline,
            policy,
            action_pipeline,
        )
        self.state_spans = observation_pipeline.state_spans + [2.0] * policy.memory_size
        # A robot's environment takes −1 to 1, and Gymnasium's own take their own units.
        ranges = [
            (-1, 1) if isinstance(task, FolderTask) else x.range
            for x in task.robot.actuators.values()
        ]
        low, high = torch.tensor(ranges, dtype=torch.float32).T
        self.register_buffer("middle", (high + low) / 2)
        self.register_buffer("half_width", ((high - low) / 2).clamp(min=1e-30))
        if action_pipeline.discrete:
            choices = torch.arange(action_pipeline.size)
            commands = action_pipeline(choices, torch.zeros(len(choices), len(task.inputs)))
            self.register_buffer(
                "fallback_choice", commands.reshape(len(choices), -1).abs().sum(1).argmin()
            )

    def initial_state(self, num_envs: int) -> Tensor:
        return torch.zeros(num_envs, len(self.state_spans))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, next_state = self.output(observation, state)
        if self.action_pipeline.discrete:
            is_nan = output.isnan().any(1)
            choice = torch.where(
                is_nan, self.fallback_choice, clamp_finite(output, -_HUGE, _HUGE).argmax(1)
            )
            return self.action_pipeline(choice, observation), next_state
        action = (clamp_finite(output, -_HUGE, _HUGE) - self.middle) / self.half_width
        return self.action_pipeline(action.clamp(-1, 1), observation), next_state

    def nearly_best(self, observation: Tensor, state: Tensor) -> Tensor:
        return near_ties(_check_finite(self.output(observation, state)[0], "This policy"))

    def output(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        own = len(self.observation_pipeline.state_spans)
        features, next_state = self.observation_pipeline(observation, state[:, :own])
        features = features.clone()  # The policy may change its input in place.
        if not self.policy.memory_size:
            return self.policy(features, features)[0], next_state
        output, memory = self.policy(features, clamp_finite(state[:, own:], -_HUGE, _HUGE))
        return output, torch.cat([next_state, clamp_finite(memory, -_HUGE, _HUGE)], 1)


def controller_for(
    task: Task,
    policy: ForeignPolicy,
    action_pipeline: ActionPipeline,
    source: str,
    *,
    one_hot: bool = False,
) -> ForeignController:
    """Try `policy` out first, so that a misfit is named before anything else can hide it."""
    observation_pipeline = task.observation_pipeline(one_hot=one_hot)
    features = torch.rand(
        (3, observation_pipeline.feature_size), generator=torch.Generator().manual_seed(0)
    )
    given = features, torch.zeros(3, policy.memory_size)
    try:
        first, second = (policy(*(each.clone() for each in given))[0] for _ in range(2))
    except InputError:
        raise
    except Exception as error:  # It is the user's code, which may raise anything.
        names = ", ".join(each.name for each in observation_pipeline.features[:12])
        raise InputError(
            f"{source} fails on a batch of the {observation_pipeline.feature_size} "
            f"features of {task.name}, "
            f"which begin {names} ({one_line(error):.300})."
        ) from error
    if first.shape != (3, action_pipeline.size):
        wanted = "a preference for each choice" if action_pipeline.discrete else "each action"
        raise InputError(
            f"{source} gives an output of shape {list(first.shape[1:])} for each observation, and "
            f"{task.name} needs [{action_pipeline.size}]: {wanted}."
        )
    _check_finite(first, source)
    if not torch.equal(first, second):
        raise InputError(
            f"{source} answers the same input in two ways, so it samples or keeps a state of its "
            "own; have it return its mean action, and take any state as an argument."
        )
    return ForeignController(task, observation_pipeline, policy, action_pipeline)


def _check_finite(output: Tensor, source: str) -> Tensor:
    if not output.isfinite().all():
        raise InputError(f"{source} gives NaN, infinity, or an index that is none of the choices.")
    return output


def action_pipeline_for(task: Task, discrete: bool | None, source: str) -> ActionPipeline:
    try:
        return task.action_pipeline(discrete)
    except InputError as error:
        raise InputError(f"{source} doesn't fit, because {error}.") from error


def as_preferences(output: Tensor, action_pipeline: ActionPipeline) -> Tensor:
    """A policy may give a choice as its index. One that is no choice becomes NaN."""
    if output.is_floating_point():
        return output.float().reshape(output.shape[0], -1)
    if not action_pipeline.discrete:
        raise InputError(
            "This policy gives whole numbers, as if it chose among levels; say so with --discrete, "
            "or discrete=True."
        )
    chosen = (output.reshape(-1, 1) == torch.arange(action_pipeline.size)).float()
    return chosen / chosen.sum(1, keepdim=True)
