"""The extension point for networks: the contract check, and training with a plug-in."""

import json
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import torch

from sim2wire._util import registry
from sim2wire.analysis import evaluate
from sim2wire.controller.controller import Actor, Controller
from sim2wire.controller.networks.base import NETWORKS, Network
from sim2wire.controller.networks.mlp import Mlp
from sim2wire.controller.normalisation import Scaler
from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.export.graph import to_onnx
from sim2wire.runtime.policy import Graph
from sim2wire.spec.errors import InputError
from sim2wire.testing.networks import check_network
from sim2wire.train import train
from sim2wire.train.algorithms.registry import ALGORITHMS
from sim2wire.train.runs import checkpoint

BOX = "toy_envs:IdentityBox-v0"
DISCRETE = "toy_envs:IdentityDiscrete-v0"
TINY = {"hidden": 8, "envs": 4, "eval_episodes": 1, "eval_every": 10**6}


class Skip(Network):
    """One hidden layer, and a linear path from the inputs straight to the outputs."""

    def lengths(self):
        width = self.hidden[0]
        return [self.inputs * width, width, (width + self.inputs) * self.outputs, self.outputs]

    @property
    def weight_count(self):
        return sum(self.lengths())

    def initial_weights(self, generator, output_gain=1.0):
        weights = 0.3 * torch.randn(self.weight_count, generator=generator)
        weights[sum(self.lengths()[:2]) :] *= output_gain
        return weights

    def apply(self, weights, x, carry):
        first, first_bias, last, last_bias = weights.split(self.lengths())
        hidden = torch.addmm(first_bias, x, first.view(self.inputs, -1)).tanh()
        return torch.addmm(last_bias, torch.cat([hidden, x], 1), last.view(-1, self.outputs)), carry


class Smoothing(Skip):
    """A recurrent network. Its output is the mean of Skip's output and its own last output."""

    @property
    def carry_size(self):
        return self.outputs

    def apply(self, weights, x, carry):
        output = (super().apply(weights, x, carry)[0] + carry) / 2
        return output, output


def install(monkeypatch, **networks):
    """Make these classes, by name, the only network plug-ins that are installed."""
    targets = {"mlp": Mlp, **networks}
    entry_points = tuple(
        EntryPoint(name, f"{kind.__module__}:{kind.__name__}", NETWORKS.group)
        for name, kind in targets.items()
    )
    others = registry._installed
    monkeypatch.setattr(
        registry, "_installed", lambda x: entry_points if x == NETWORKS.group else others(x)
    )
    monkeypatch.setattr(NETWORKS, "_loaded", {})


@pytest.fixture(autouse=True)
def _plug_ins(monkeypatch):
    install(monkeypatch, skip=Skip, smoothing=Smoothing)


@pytest.mark.parametrize("network", ["mlp", "skip", Smoothing])
def test_a_correct_network_passes_the_contract_check(network):
    check_network(network)


def with_outputs_changed(change):
    def apply(self, weights, x, carry):
        return change(Skip.apply(self, weights, x, carry)[0]), carry

    return {"apply": apply}


def with_weights(draw):
    return {"initial_weights": lambda self, generator, output_gain=1.0: draw(self, generator)}


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (with_weights(lambda *_: torch.zeros(3)), r"shape is \[3\], but weight_count is 90"),
        (with_weights(lambda net, _: torch.randn(net.weight_count)), "same seed gave different"),
        (with_weights(Skip.initial_weights), "must scale with output_gain"),
        (with_outputs_changed(lambda y: y.squeeze(1)), r"shapes are \[\[7\], "),
        (with_outputs_changed(lambda y: y + torch.rand(y.shape)), "two calls gave different"),
        (with_outputs_changed(lambda y: y - y.mean(0)), "must not depend on the other rows"),
        (with_outputs_changed(lambda y: y.sign() * y.detach().abs()), "weights is zero"),
        (with_outputs_changed(lambda y: y.cumsum(1)), "can capture.*cumsum"),
        ({"with_outputs": lambda self, weights, _: (self, weights)}, "must agree with apply"),
        (with_outputs_changed(lambda y: y.view(len(y), -1)), "must export to ONNX"),
    ],
)
def test_the_contract_check_names_the_rule_that_a_network_breaks(members, words):
    with pytest.raises(AssertionError, match=f"^Broken, .*{words}"):
        check_network(type("Broken", (Skip,), members))


@pytest.mark.parametrize(("task", "algo"), [(BOX, "sac"), (DISCRETE, "a2c")])
def test_a_plug_in_learns_and_exports(task, algo, caplog):
    settings = {"network": "skip", "hidden": 16, "gamma": 0.3, "eval_every": 2000}
    result = train(task, algo=algo, steps=50_000, until=9, settings=settings, device="cpu")
    assert result.reached
    assert "eager" not in caplog.text
    assert type(checkpoint.load_actor(result.run / "best.safetensors")[1].network) is Skip
    assert evaluate(export(result.run).policy).score > 8.5


@pytest.mark.parametrize("algo", [name for name, each in ALGORITHMS.items() if not each.tabular])
def test_every_algorithm_trains_a_plug_in_and_refuses_a_recurrent_one(algo, caplog):
    task = DISCRETE if ALGORITHMS[algo].discrete else BOX
    with pytest.raises(InputError, match="'smoothing' is recurrent"):
        train(task, algo=algo, settings=TINY | {"network": "smoothing"})
    assert not Path("runs").exists()

    run = train(task, algo=algo, steps=1100, settings=TINY | {"network": "skip"}, device="cpu").run
    assert checkpoint.load_actor(run / "last.safetensors")[0].network.name == "skip"
    assert "eager" not in caplog.text


def test_an_unknown_network_is_refused_before_a_folder_is_made():
    with pytest.raises(InputError, match="There is no network 'mpl'; did you mean 'mlp'"):
        train(BOX, settings={"network": "mpl"})
    assert not Path("runs").exists()


@pytest.fixture
def run():
    return train(BOX, algo="ppo", steps=1, settings=TINY | {"network": "skip"}, out="run").run


def test_resuming_and_fine_tuning_keep_the_network(run):
    assert train(BOX, out=run, resume=True, steps=512).steps == 512
    tuned = train(BOX, init=run, steps=1).run
    assert json.loads((tuned / "config.json").read_text())["settings"]["network"] == "skip"
    with pytest.raises(InputError, match="network=skip, which --init can't change"):
        train(BOX, init=run, settings={"network": "mlp"})
    with pytest.raises(InputError, match=r"network=skip, and .* to mlp"):
        train(BOX, out=run, resume=True, settings={"network": "mlp"})


def test_a_run_whose_plug_in_is_missing_says_so(run, monkeypatch):
    install(monkeypatch)
    uses = export, evaluate, lambda x: train(BOX, init=x), lambda x: train(BOX, out=x, resume=True)
    for use in uses:
        with pytest.raises(InputError, match=r"trained with\. There is no network 'skip'.*install"):
            use(run)


def test_a_run_whose_plug_in_has_changed_size_says_so(run, monkeypatch):
    install(monkeypatch, skip=Mlp)
    with pytest.raises(InputError, match="26 weights, but the network 'skip' takes 25"):
        export(run)


def test_a_carry_is_exported_as_the_last_columns_of_the_state():
    task = load_task("furuta")
    pipeline = task.observation_pipeline()
    features = pipeline.feature_size
    network = Smoothing((features, 8, 1), "tanh")
    weights = network.initial_weights(torch.Generator().manual_seed(0))
    actor = Actor(network, weights, Scaler(torch.zeros(features), torch.ones(features)))
    controller = Controller(pipeline, actor, task.action_pipeline())
    graph = Graph(to_onnx(controller, len(task.inputs)).SerializeToString())
    assert len(controller.state_spans) == len(pipeline.state_spans) + 1

    state, pipeline_state, carry = controller.initial_state(3).numpy(), pipeline.initial_state(3), 0
    for observation in torch.rand(4, 3, len(task.inputs)):
        _, state = graph(observation.numpy(), state)
        values, pipeline_state = pipeline(observation, pipeline_state)
        carry = actor(values) + carry / 2
        expected = torch.cat([pipeline_state, carry], dim=1)
        torch.testing.assert_close(torch.from_numpy(state), expected, rtol=1e-4, atol=1e-4)
    after_nan = graph(observation.numpy(), np.full_like(state, np.nan))
    assert all(np.isfinite(each).all() for each in after_nan)
