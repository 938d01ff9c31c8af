"""What every neural algorithm must do: learn, bootstrap correctly, and be captured."""

import itertools
from contextlib import closing

import pytest
import torch

from sim2wire.analysis import evaluate
from sim2wire.controller.networks.mlp import Mlp
from sim2wire.envs import load_task
from sim2wire.spec.errors import InputError
from sim2wire.train import devices, train
from sim2wire.train.algorithms import dqn, on_policy, sac
from sim2wire.train.algorithms.registry import ALGORITHMS
from sim2wire.train.capture import Capturer, trees
from sim2wire.train.core.collector import Collector
from sim2wire.train.core.learner import LearnerContext
from sim2wire.train.core.optimiser import TrainState

TABULAR = ["q-learning", "sarsa", "sarsa-lambda"]
VARIANTS = [
    *((algo, "Box") for algo in ("ddpg", "td3", "sac")),
    *itertools.product(("ppo", "reinforce", "actor-critic", "a2c", "a3c"), ("Box", "Discrete")),
    *((algo, "Discrete") for algo in ("dqn", "acer")),
]
ONE_PROCESS = [each for each in VARIANTS if each[0] != "a3c"]
SMALL = {"hidden": (32, 32), "envs": 8, "rollout": 16, "batch_size": 64}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def test_these_tests_cover_every_algorithm():
    assert {algo for algo, _ in VARIANTS} == {
        x for x, each in ALGORITHMS.items() if not each.tabular
    }


def small_settings(algo, **settings):
    """Return `SMALL` overridden by `settings`, without those that the algorithm doesn't accept."""
    own = set(ALGORITHMS[algo].config.model_fields)
    if algo == "actor-critic":
        own.remove("rollout")  # It is always 1.
    return {key: value for key, value in (SMALL | settings).items() if key in own}


def make_learner(name, algo, device="cpu", eager=False, **settings):
    task = load_task(name if name == "furuta" else f"toy_envs:{name}-v0")
    entry = ALGORITHMS[algo]
    config = entry.config(**small_settings(algo, **settings))
    collector = Collector(
        task, config.envs, 0, discrete=entry.discrete, one_hot=not entry.tabular, eager=eager
    )
    capturer = Capturer(torch.device(device), eager)
    context = LearnerContext(collector, capturer, torch.Generator().manual_seed(0))
    return entry.learner(config, context), context


def update_call(learner):
    return getattr(learner.update, "call", learner.update)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algo", "kind", "settings"),
    [
        *[(*each, {}) for each in VARIANTS],
        ("ddpg", "Box", {"noise": "ou"}),
        ("dqn", "Discrete", {"double": False}),
        ("dqn", "Discrete", {"loss": "huber", "max_gradient_value": 0.1, "target_every": 200}),
        ("reinforce", "Discrete", {"baseline": False}),
        ("acer", "Discrete", {"trust_region": None, "replay_ratio": 0}),
        *[(algo, "Discrete", {}) for algo in TABULAR],
    ],
)
def test_each_algorithm_learns_to_repeat_its_observation(algo, kind, settings, device):
    if device == "cuda" and ALGORITHMS[algo].cpu_only:
        with pytest.raises(InputError, match="runs only on the CPU"):
            train("CartPole-v1", algo=algo, device=device)
        return
    settings = small_settings(algo, gamma=0.3, **settings) | {"eval_every": 2000}
    result = train(
        f"toy_envs:Identity{kind}-v0",
        algo=algo,
        steps=100_000,
        until=9.3,
        settings=settings,
        device=device,
    )
    assert (result.reached, result.device) == (True, device)
    assert evaluate(result.run, seed=1).score > 9


@pytest.mark.parametrize(("algo", "kind"), [*VARIANTS, *((algo, "Discrete") for algo in TABULAR)])
@pytest.mark.parametrize(("ending", "value"), [("Limited", 1 / (1 - 0.8)), ("Ends", 1)])
def test_truncation_bootstraps_and_termination_does_not(algo, kind, ending, value):
    quick = {"tau": 0.2, "learning_starts": 0, "updates_per_step": 0.1, "step_size": 0.5}
    quick["initial_temperature"] = 1e-6  # SAC's values would otherwise count entropy too.
    learner, context = make_learner(ending + kind, algo, gamma=0.8, learning_rate=5e-3, **quick)
    with devices.torch_threads(), closing(context):
        monitor = context.collector.monitor
        while monitor.steps < {"reinforce": 30_000, "a2c": 20_000, "a3c": 20_000}.get(algo, 4000):
            learner.advance(monitor.steps / 30_000)
    features, state = torch.linspace(0.1, 0.9, 5)[:, None], learner.state
    if algo in ("dqn", *TABULAR):
        values = learner.actor()(features)
    elif algo == "acer":
        values = learner.nets.critic(
            state.weights.critic.weights, state.moments.normalise(features)
        )
    elif isinstance(state, on_policy.OnPolicyState):
        values = on_policy.value(learner.nets.critic, state, features)
    else:
        given = state.moments.normalise(features), learner.actor()(features)
        values = learner.nets.critics.first(state.weights.critics.weights, *given)
    assert values.flatten().tolist() == pytest.approx([value] * values.numel(), rel=0.05)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algo", "task"),
    [
        *((algo, f"Identity{kind}") for algo, kind in ONE_PROCESS),
        ("a2c", "LimitedDiscrete"),
        ("ddpg", "furuta"),
        ("dqn", "furuta"),
        ("dqn", "Nested"),
    ],
)
def test_captured_acting_and_updates_equal_eager_ones(algo, task, device, caplog):
    settings = {"epochs": 2, "learning_starts": 0, "updates_per_step": 1 / 32}
    (fast, context), (eager, _) = (
        make_learner(task, algo, device, eager, **settings) for eager in (False, True)
    )
    start = fast.actor().weights
    for _ in range(2):
        torch.testing.assert_close(fast.advance(0.5), eager.advance(0.5), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(fast.state, eager.state, rtol=1e-3, atol=2e-4)
    assert (fast.actor().weights - start).abs().max() > 1e-3
    assert update_call(fast).captured.route == ("onnxruntime" if device == "cpu" else "cuda graph")
    collector = context.collector
    assert collector.buffer.assembling.route == "onnxruntime"
    assert "eager" not in caplog.text
    assert (collector.acting.route, update_call(eager).captured.route) == ("onnxruntime", "eager")


@pytest.mark.parametrize(("algo", "kind"), ONE_PROCESS)
def test_an_update_never_reads_a_value_or_leaves_its_device(algo, kind):
    """Meta tensors have shapes but no data, like a GPU's tensors while a graph is recorded."""
    learner, _ = make_learner(f"Identity{kind}", algo, learning_starts=0)
    learner.advance(0)
    arguments = trees.mapped(lambda each: each.to("meta"), update_call(learner).captured.arguments)
    assert all(each.is_meta for each in trees.leaves(update_call(learner).function(*arguments)))


@pytest.mark.cuda
@pytest.mark.parametrize(("algo", "kind"), [each for each in ONE_PROCESS if each[0] != "reinforce"])
def test_a_round_waits_for_the_gpu_only_to_fetch_the_actor(algo, kind):
    learner, context = make_learner(f"Identity{kind}", algo, "cuda", learning_starts=0)
    learner.advance(0)
    context.collector.acting.load = lambda *_: None
    torch.cuda.set_sync_debug_mode("error")
    try:
        metrics = learner.advance(0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(each.is_cuda and each.isfinite() for each in metrics)


def test_sac_exports_its_squashed_mean():
    learner, _ = make_learner("Lopsided", "sac")
    features, weights = torch.linspace(-1, 1, 5)[:, None], learner.state.weights.actor.weights
    torch.testing.assert_close(
        learner.actor()(features),
        sac.sample(learner.nets.actor, weights, features, torch.zeros(5, 2))[0],
    )


def test_a_transition_holds_the_next_observation_from_before_the_reset():
    collector = make_learner("Counter", "ppo", envs=1)[1].collector
    rows = collector.collect(lambda _, features, draw: draw, torch.zeros(1), torch.zeros(4, 1, 1))
    assert rows.features.flatten().tolist() == [0, 1, 2, 0]
    assert rows.next_features.flatten().tolist() == [1, 2, 3, 1]
    assert (rows.ended.flatten().tolist(), rows.terminated.sum()) == ([0, 0, 1, 0], 0)
    assert collector.monitor.finished_returns == [3]


def test_double_dqn_lets_the_online_network_choose():
    net = Mlp((1, 2), "relu")
    online, target = torch.tensor([0.0, 0, 9, 0]), torch.tensor([0.0, 0, 1, 5])
    weights, reached = dqn.Weights(TrainState.starting_at(online), target), torch.zeros(1, 1)
    assert dqn.next_value(dqn.Config(), net, weights, reached) == 1
    assert dqn.next_value(dqn.Config(double=False), net, weights, reached) == 5


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_ddpg_explores_with_the_noise_asked_for(noise, correlation):
    learner, _ = make_learner(
        "IdentityBox", "ddpg", noise=noise, envs=500, rollout=2, learning_starts=10**6
    )
    learner.advance(0)
    actions = learner.replay.contents().action.view(2, 500)
    assert actions.corrcoef()[0, 1] == pytest.approx(correlation, abs=0.1)


@pytest.mark.parametrize(("hidden", "device"), [((64, 64), "cpu"), ((512, 512), "cuda")])
def test_auto_takes_a_gpu_only_for_large_updates(monkeypatch, hidden, device):
    size = devices.update_size(ALGORITHMS["ddpg"].config(hidden=hidden), features=10)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert devices.choose_device("auto", size).type == device
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device("auto", size).type == "cpu"
