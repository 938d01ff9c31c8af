"""A contract check for network plug-ins. Call it from a test in the plug-in's own package:

from sim2wire.testing.networks import check_network

def test_the_contract():
    check_network("my_network")
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import get_args

import onnxruntime
import torch
from torch import Tensor

from sim2wire.controller.action import ActionScaling
from sim2wire.controller.controller import Actor, Controller
from sim2wire.controller.networks.base import NETWORKS, Activation, Network
from sim2wire.controller.normalisation import Scaler
from sim2wire.controller.observation import ObservationPipeline
from sim2wire.export.graph import to_onnx
from sim2wire.spec.errors import one_line
from sim2wire.train.capture import Call
from sim2wire.train.core.optimiser import gradient_of

_ROWS = 7
_SMALL_GAIN = 0.01
_assert_close = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-4)


def check_network(
    network: str | type[Network],
    *,
    inputs: int = 5,
    hidden: Sequence[int] = (8, 8),
    outputs: int = 3,
) -> None:
    """Raise an AssertionError that names the first rule that the network breaks.

    `network` is a registered name, or a subclass of `Network`. It is built with each activation,
    both as an actor with `outputs` outputs and as a critic with one. The check takes a few seconds.
    """
    kind = NETWORKS.load(network) if isinstance(network, str) else network
    variants = [
        kind((inputs, *hidden, output_count), activation)
        for activation in get_args(Activation)
        for output_count in (outputs, 1)
    ]
    for rule, check in _RULES.items():
        for each in variants:
            with _reported_as(each, rule):
                check(each)
    # Exporting is slow, so only the actors are exported.
    for each in variants[::2]:
        with _reported_as(each, "it must export to ONNX, and give the same outputs there"):
            _check_export(each)


@contextmanager
def _reported_as(network: Network, rule: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The plug-in's code may raise anything.
        raise AssertionError(
            f"{type(network).__name__}, with sizes {network.sizes} and {network.activation}, "
            f"breaks a rule: {rule}. The cause: {one_line(error)}."
        ) from error


def _require(condition: bool | Tensor, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def _arguments(network: Network, seed: int = 0) -> tuple[Tensor, Tensor, Tensor]:
    """Return random weights, inputs and a carry."""
    generator = _generator(seed)
    weights = network.initial_weights(generator)
    x = torch.randn((_ROWS, network.inputs), generator=generator)
    carry = torch.randn((_ROWS, network.carry_size), generator=generator).tanh()
    return weights, x, carry


def _check_weights(network: Network) -> None:
    weights = network.initial_weights(_generator(0))
    _require(
        weights.shape == (network.weight_count,),
        f"their shape is {list(weights.shape)}, but weight_count is {network.weight_count}",
    )
    _require(weights.dtype == torch.float32, f"their type is {weights.dtype}")
    _require(weights.isfinite().all(), "some are NaN or infinite")


def _check_seeding(network: Network) -> None:
    first, again, other = (network.initial_weights(_generator(seed)) for seed in (0, 0, 1))
    _require(torch.equal(first, again), "the same seed gave different weights")
    _require(not torch.equal(first, other), "different seeds gave the same weights")


def _check_shapes(network: Network) -> None:
    weights, x, carry = _arguments(network)
    for rows in (_ROWS, 1):
        shapes = [list(each.shape) for each in network.apply(weights, x[:rows], carry[:rows])]
        expected = [[rows, network.outputs], [rows, network.carry_size]]
        _require(shapes == expected, f"the shapes are {shapes}, not {expected}")


def _check_purity(network: Network) -> None:
    arguments = _arguments(network)
    first = network.apply(*arguments)
    unchanged = all(map(torch.equal, arguments, _arguments(network)))
    _require(unchanged, "it changed its arguments")
    again = network.apply(*arguments)
    _require(all(map(torch.equal, first, again)), "two calls gave different results")


def _check_rows_are_independent(network: Network) -> None:
    weights, x, carry = _arguments(network)
    together = [each[:1] for each in network.apply(weights, x, carry)]
    _assert_close(list(network.apply(weights, x[:1], carry[:1])), together)


def _check_output_gain(network: Network) -> None:
    _, x, _ = _arguments(network)
    full, small = (
        network(network.initial_weights(_generator(0), gain), x).abs().max()
        for gain in (1.0, _SMALL_GAIN)
    )
    _require(
        small <= 10 * _SMALL_GAIN * full,
        f"the largest output is {full:.3g} at a gain of 1, and {small:.3g} at {_SMALL_GAIN}",
    )


def _gradients(network: Network, weights: Tensor, x: Tensor, carry: Tensor) -> tuple[Tensor, ...]:
    """Return the gradients of a loss for the weights and for the inputs, and the loss itself.

    DDPG and SAC need the gradient for the inputs, to train the actor through the critic.
    """

    def loss(weights: Tensor, x: Tensor) -> Tensor:
        error = network.apply(weights, x, carry)[0] - 1
        return (error * error).mean()

    for_weights, (value,) = gradient_of(loss, weights, x)
    for_inputs, _ = gradient_of(lambda x: loss(weights, x), x)
    return for_weights, for_inputs, value


def _check_gradients(network: Network) -> None:
    for_weights, for_inputs, _ = _gradients(network, *_arguments(network))
    for name, gradient in (("weights", for_weights), ("inputs", for_inputs)):
        _require(gradient.isfinite().all(), f"the gradient for the {name} is not finite")
        _require(gradient.any(), f"the gradient for the {name} is zero")


def _check_capture(network: Network) -> None:
    call = Call(partial(_gradients, network), eager=False)
    problem = call.capture(*_arguments(network)).problem
    _require(problem is None, str(problem))
    later = _arguments(network, seed=1)
    _assert_close(call(*later), _gradients(network, *later))


def _check_overrides(network: Network) -> None:
    weights, x, _ = _arguments(network)
    others = _arguments(network, seed=1)[0]
    ensemble = network.ensemble_outputs(torch.cat([weights, others]), x, 2)
    _assert_close(ensemble, [network(weights, x), network(others, x)])
    selected, its_weights = network.with_outputs(weights, (None, 0))
    expected = torch.stack([torch.zeros(_ROWS), network(weights, x)[:, 0]], dim=1)
    _assert_close(selected(its_weights, x), expected)


class _ReadingsAsFeatures(ObservationPipeline):
    def __init__(self) -> None:
        super().__init__()
        self.state_spans = []

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return observation, state


def _check_export(network: Network) -> None:
    weights, x, carry = _arguments(network)
    actor = Actor(network, weights, Scaler(torch.zeros(network.inputs), torch.ones(network.inputs)))
    scaling = ActionScaling([(-1.0, 1.0)] * network.outputs)
    controller = Controller(_ReadingsAsFeatures(), actor, scaling)
    model = to_onnx(controller, network.inputs)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    feeds = {"observation": x.numpy(), "state": carry.numpy()}
    results = session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})
    expected = controller(x, carry)[: len(results)]  # With no carry, the graph has no state.
    _assert_close([torch.from_numpy(each) for each in results], list(expected))


_RULES: dict[str, Callable[[Network], None]] = {
    "initial_weights must return weight_count finite float32 values": _check_weights,
    "initial_weights must draw from its generator, and from nothing else": _check_seeding,
    "apply must return [batch, outputs] and [batch, carry_size]": _check_shapes,
    "apply must be a pure function": _check_purity,
    "a row's outputs must not depend on the other rows": _check_rows_are_independent,
    "the initial outputs must scale with output_gain": _check_output_gain,
    "gradients must reach the weights and the inputs": _check_gradients,
    "apply and its gradient must use only operators that training can capture": _check_capture,
    "ensemble_outputs and with_outputs must agree with apply": _check_overrides,
}
