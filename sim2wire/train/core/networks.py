"""Build the networks that a run's settings ask for."""

from typing import Protocol, runtime_checkable

from sim2wire.controller.networks.base import DEFAULT_NETWORK, NETWORKS, Activation, Network
from sim2wire.spec.errors import InputError


@runtime_checkable
class NetworkSettings(Protocol):
    """The settings that choose a network. Every algorithm has them, except the tabular ones."""

    @property
    def network(self) -> str: ...

    @property
    def hidden(self) -> tuple[int, ...]: ...


def make_network(
    settings: NetworkSettings,
    inputs: int,
    outputs: int,
    activation: Activation,
    *,
    squashed: bool = False,
) -> Network:
    """Build a network to train. Raises InputError if it is not installed, or is recurrent."""
    kind = NETWORKS.load(settings.network)
    network = kind((inputs, *settings.hidden, outputs), activation, squashed)
    if network.carry_size:
        raise InputError(
            f"The network '{settings.network}' is recurrent (its carry_size is "
            f"{network.carry_size}), and no algorithm can train a recurrent network yet. "
            f"Choose a network without a carry, such as '{DEFAULT_NETWORK}'."
        )
    return network
