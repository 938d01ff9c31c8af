"""Wrap a policy that was trained elsewhere, so that it can be exported as a whole controller.

The policy receives the same features, and gives the same actions, as in the task's Gymnasium
environment.
"""

import torch
from torch import Tensor, nn

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.controller import near_ties
from sim2wire.controller.observation import ObservationPipeline, clamp_finite
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.errors import InputError, one_line

_HUGE = 1e9


class ForeignPolicy(nn.Module):
    """The interface of an imported policy: (features, memory) to (output, next memory).

    The memory has `memory_size` columns and starts at zero. The output is an action in the
    environment's action space. For discrete actions, it is a preference for each choice.
    """

    memory_size = 0

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class ForeignController(nn.Module):
    """An imported policy between the task's observation pipeline and its action pipeline."""

    middle: Tensor
    half_width: Tensor
    fallback_choice: Tensor
    """The discrete choice with the smallest commands. It is used if the policy gives NaN."""

    def __init__(
        self,
        task: Task,
        observation_pipeline: ObservationPipeline,
        policy: ForeignPolicy,
        action_pipeline: ActionPipeline,
    ) -> None:
        super().__init__()
        self.observation_pipeline = observation_pipeline
        self.policy = policy
        self.action_pipeline = action_pipeline
        self.state_spans = observation_pipeline.state_spans + [2.0] * policy.memory_size
        # A robot's environment takes actions from −1 to 1. Other environments use their own units.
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
        """Return the policy's raw output, and the next state: the pipeline's, then the policy's."""
        pipeline_columns = len(self.observation_pipeline.state_spans)
        features, next_state = self.observation_pipeline(observation, state[:, :pipeline_columns])
        features = features.clone()  # The policy may change its input in place.
        if not self.policy.memory_size:
            return self.policy(features, features)[0], next_state
        memory = clamp_finite(state[:, pipeline_columns:], -_HUGE, _HUGE)
        output, memory = self.policy(features, memory)
        return output, torch.cat([next_state, clamp_finite(memory, -_HUGE, _HUGE)], 1)


def controller_for(
    task: Task,
    policy: ForeignPolicy,
    action_pipeline: ActionPipeline,
    source: str,
    *,
    one_hot: bool = False,
) -> ForeignController:
    """Check that `policy` fits the task and is deterministic, and wrap it as a controller.

    Checking first gives a clear error, instead of an obscure one from the exporter. `source` names
    the policy in error messages.
    """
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
            f"{source} failed on a test input ({one_line(error):.300}). It must take an input of "
            f"shape [batch, {observation_pipeline.feature_size}], which holds the features of "
            f"{task.name}. The first features are {names}."
        ) from error
    if first.shape != (3, action_pipeline.size):
        wanted = (
            "a preference for each choice"
            if action_pipeline.discrete
            else "a value for each action"
        )
        raise InputError(
            f"{source} gives an output of shape {list(first.shape[1:])} for each observation, but "
            f"{task.name} needs [{action_pipeline.size}]: {wanted}."
        )
    _check_finite(first, source)
    if not torch.equal(first, second):
        raise InputError(
            f"{source} gives different outputs for the same input, so it either samples or keeps "
            "hidden state. Make it return its mean action, and take any state as an argument."
        )
    return ForeignController(task, observation_pipeline, policy, action_pipeline)


def _check_finite(output: Tensor, source: str) -> Tensor:
    if not output.isfinite().all():
        raise InputError(f"{source} gives NaN, infinity, or an index that is none of the choices.")
    return output


def action_pipeline_for(task: Task, discrete: bool | None, source: str) -> ActionPipeline:
    """Return the task's action pipeline. If it has the wrong kind, the error names `source`."""
    try:
        return task.action_pipeline(discrete)
    except InputError as error:
        raise InputError(f"{source} doesn't fit the task, because {error}.") from error


def as_preferences(output: Tensor, action_pipeline: ActionPipeline) -> Tensor:
    """Convert a policy's output to floats, with one row per observation.

    An integer output is the index of a discrete choice, and becomes a one-hot row. An index that is
    out of range becomes a row of NaN.
    """
    if output.is_floating_point():
        return output.float().reshape(output.shape[0], -1)
    if not action_pipeline.discrete:
        raise InputError(
            "This policy gives integers, which look like the indices of discrete actions. If "
            "they are, say so with --discrete, or discrete=True."
        )
    chosen = (output.reshape(-1, 1) == torch.arange(action_pipeline.size)).float()
    return chosen / chosen.sum(1, keepdim=True)
