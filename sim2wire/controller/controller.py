"""The whole controller, from sensor readings to commands. A policy file holds exactly this."""

import torch
from torch import Tensor, nn

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.networks.base import Network
from sim2wire.controller.normalisation import Scaler
from sim2wire.controller.observation import HUGE, ObservationPipeline, clamp_finite
from sim2wire.controller.table_actor import TableActor

_NEAR_TIE = 1e-4
"""Two choices are tied if their preferences differ by at most this fraction of the largest."""
_CARRY_SPAN = 2.0
"""The assumed width of the range of a carry's values. Export widens it to what it observes."""


def near_ties(preferences: Tensor) -> Tensor:
    """Mark each choice that is the best of its row, or so close that rounding could make it so."""
    margin = _NEAR_TIE * preferences.abs().amax(1, keepdim=True)
    return preferences >= preferences.amax(1, keepdim=True) - margin


class Actor(nn.Module):
    """A network with its trained weights and the normalisation of its features.

    It maps features to a mean action or, for discrete actions, to a preference for each choice.
    """

    weights: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, weights: Tensor, scaler: Scaler) -> None:
        super().__init__()
        self.network = network
        # The tensors are cloned because the learner overwrites its own in the next update.
        self.register_buffer("weights", weights.clone())
        self.register_buffer("mean", scaler.mean[: network.inputs].clone())
        self.register_buffer("std", scaler.std[: network.inputs].clone())

    @property
    def input_size(self) -> int:
        return self.network.inputs

    @property
    def output_size(self) -> int:
        columns = self.network.columns
        return self.network.outputs if columns is None else len(columns)

    @property
    def carry_size(self) -> int:
        return self.network.carry_size

    def forward(self, features: Tensor) -> Tensor:
        """Return the outputs. A network that has a carry starts from zeros; see `step`."""
        return self.network(self.weights, self._normalise(features))

    def step(self, features: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs and the next carry. The next carry is finite for any input."""
        carry = clamp_finite(carry, -HUGE, HUGE)
        output, carry = self.network.step(self.weights, self._normalise(features), carry)
        return output, clamp_finite(carry, -HUGE, HUGE)

    def _normalise(self, features: Tensor) -> Tensor:
        return Scaler(self.mean, self.std).normalise(features)


AnyActor = Actor | TableActor


class Controller(nn.Module):
    """The observation pipeline, the actor and the action pipeline, as one module.

    The columns of its state are those of the observation pipeline, followed by the actor's carry.
    """

    def __init__(
        self,
        observation_pipeline: ObservationPipeline,
        actor: AnyActor,
        action_pipeline: ActionPipeline,
    ) -> None:
        super().__init__()
        self.observation_pipeline = observation_pipeline
        self.actor = actor
        self.action_pipeline = action_pipeline
        self.state_spans = observation_pipeline.state_spans + [_CARRY_SPAN] * actor.carry_size

    def initial_state(self, num_envs: int) -> Tensor:
        carry = torch.zeros(num_envs, self.actor.carry_size)
        return torch.cat([self.observation_pipeline.initial_state(num_envs), carry], dim=1)

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the commands and the next state."""
        output, next_state = self._run_actor(observation, state)
        action = output.argmax(1) if self.action_pipeline.discrete else output
        return self.action_pipeline(action, observation), next_state

    def nearly_best(self, observation: Tensor, state: Tensor) -> Tensor:
        """Mark each choice that is the best, or that rounding could make the best."""
        if isinstance(self.actor, TableActor):
            return self.actor.nearly_best(self.observation_pipeline(observation, state)[0])
        return near_ties(self._run_actor(observation, state)[0])

    def _run_actor(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the actor's outputs and the next state."""
        if isinstance(self.actor, TableActor) or not self.actor.carry_size:
            features, next_state = self.observation_pipeline(observation, state)
            return self.actor(features), next_state
        first_carry = len(self.observation_pipeline.state_spans)
        features, next_state = self.observation_pipeline(observation, state[:, :first_carry])
        output, next_carry = self.actor.step(features, state[:, first_carry:])
        return output, torch.cat([next_state, next_carry], dim=1)
