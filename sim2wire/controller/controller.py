"""The whole controller, from readings to commands: what a policy file holds."""

from torch import Tensor, nn

from sim2wire.controller.action import ActionPipeline
from sim2wire.controller.networks.mlp import Mlp
from sim2wire.controller.normalisation import Scaler
from sim2wire.controller.observation import ObservationPipeline
from sim2wire.controller.table_actor import TableActor

_NEAR_TIE = 1e-4
"""Two choices are tied if their preferences differ by this share of their size, or less."""


def near_ties(preferences: Tensor) -> Tensor:
    margin = _NEAR_TIE * preferences.abs().amax(1, keepdim=True)
    return preferences >= preferences.amax(1, keepdim=True) - margin


class Actor(nn.Module):
    """Features in; out come a mean action, or a preference for each choice."""

    weights: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, network: Mlp, weights: Tensor, scaler: Scaler) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("weights", weights.clone())  # A learner overwrites its own.
        self.register_buffer("mean", scaler.mean[: network.sizes[0]].clone())
        self.register_buffer("std", scaler.std[: network.sizes[0]].clone())

    def forward(self, features: Tensor) -> Tensor:
        return self.network(self.weights, Scaler(self.mean, self.std).normalise(features))

    def nearly_best(self, features: Tensor) -> Tensor:
        """The choices that rounding might make best."""
        return near_ties(self.forward(features))


AnyActor = Actor | TableActor


class Controller(nn.Module):
    def __init__(
        self,
        observation_pipeline: ObservationPipeline,
        actor: AnyActor,
        action_pipeline: ActionPipeline,
    ) -> None:
        super().__init__()
        self.observation_pipeline, self.actor, self.action_pipeline = (
            observation_pipeline,
            actor,
            action_pipeline,
        )
        self.state_spans = observation_pipeline.state_spans

    def initial_state(self, num_envs: int) -> Tensor:
        return self.observation_pipeline.initial_state(num_envs)

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        features, next_state = self.observation_pipeline(observation, state)
        output = self.actor(features)
        action = output.argmax(1) if self.action_pipeline.discrete else output
        return self.action_pipeline(action, observation), next_state

    def nearly_best(self, observation: Tensor, state: Tensor) -> Tensor:
        return self.actor.nearly_best(self.observation_pipeline(observation, state)[0])
