import pytest
import torch

from sim2wire.analysis import evaluate
from sim2wire.envs import load_task
from sim2wire.envs.actor_env import ActorEnv
from sim2wire.train import devices, dqn, train
from sim2wire.train.algorithms import ALGORITHMS
from sim2wire.train.experience import Collector
from sim2wire.train.network import Mlp
from sim2wire.train.optimiser import Trainable

VARIANTS = [("ddpg", "Box"), ("ppo", "Box"), ("ppo", "Discrete"), ("dqn", "Discrete")]
SMALL = {"hidden": (32, 32), "envs": 8, "rollout": 16, "batch_size": 64}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def learner_on(name, algo, **settings):
    task = load_task(f"toy_envs:{name}-v0")
    config = ALGORITHMS[algo].config(**SMALL | settings)
    env = ActorEnv(task.make_env(config.envs, 0), task.sensing(), task.actuation())
    collector = Collector(env, torch.device("cpu"))
    return ALGORITHMS[algo].learner(config, collector, torch.Generator().manual_seed(0)), collector


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algo", "kind", "settings"),
    [
        *[(*each, {}) for each in VARIANTS],
        ("ddpg", "Box", {"noise": "ou"}),
        ("dqn", "Discrete", {"double": False}),
    ],
)
def test_it_learns_to_repeat_its_observation(algo, kind, settings, device):
    settings = SMALL | settings | {"gamma": 0.3, "eval_every": 500}
    result = train(
        f"toy_envs:Identity{kind}-v0",
        algo=algo,
        steps=20_000,
        until=9.3,
        settings=settings,
        device=device,
    )
    assert (result.reached, result.device) == (True, device)
    assert evaluate(result.run, seed=1).score > 9


@pytest.mark.parametrize(("algo", "kind"), VARIANTS)
@pytest.mark.parametrize(("ending", "value"), [("Limited", 1 / (1 - 0.8)), ("Ends", 1)])
def test_a_time_limit_bootstraps_and_an_ending_does_not(algo, kind, ending, value):
    quick = {} if algo == "ppo" else {"tau": 0.2, "learning_starts": 0, "updates_per_step": 0.1}
    learner, _ = learner_on(ending + kind, algo, gamma=0.8, learning_rate=5e-3, **quick)
    with devices.threads_for(0):
        for _ in range(30):
            learner.advance(0)
    features = torch.linspace(0.1, 0.9, 5)[:, None]
    if algo == "ppo":
        values = learner.value(features)
    elif algo == "dqn":
        values = learner.actor()(features)
    else:
        normalised = learner.state.moments.scaler().normalise(features)
        values = learner.nets.value(
            learner.state.weights.critic.weights, normalised, learner.actor()(features)
        )
    assert values.flatten().tolist() == pytest.approx([value] * values.numel(), rel=0.05)


def test_a_transition_carries_the_true_next_observation():
    _, collector = learner_on("Counter", "ppo", envs=1)
    rows = collector.collect(lambda features: torch.zeros(1, 1), 4).flatten()
    assert rows.features.flatten().tolist() == [0, 1, 2, 0]
    assert rows.next_features.flatten().tolist() == [1, 2, 3, 1]
    assert (rows.ended.tolist(), rows.terminated.sum()) == ([0, 0, 1, 0], 0)
    assert collector.finished_returns == [3]


def test_double_dqn_lets_the_online_network_choose():
    net = Mlp((1, 2), "relu")
    online, target = torch.tensor([0.0, 0, 9, 0]), torch.tensor([0.0, 0, 1, 5])
    weights, reached = dqn.Weights(Trainable.starting_at(online), target), torch.zeros(1, 1)
    assert dqn.next_value(dqn.Config(), net, weights, reached) == 1
    assert dqn.next_value(dqn.Config(double=False), net, weights, reached) == 5


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_ddpg_explores_with_the_noise_asked_for(noise, correlation):
    learner, _ = learner_on(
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
