"""Bandits, prediction and tabular control, on Sutton and Barto's problems and through the port."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_envs
from helpers import served
from hypothesis import given
from hypothesis import strategies as st

from sim2wire.analysis import evaluate
from sim2wire.controller.observation import Feature
from sim2wire.controller.table_actor import make_discretiser
from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.runtime import run
from sim2wire.spec.errors import InputError
from sim2wire.train import train
from sim2wire.train.runs import checkpoint
from sim2wire.train.runs.curves import read_curves
from sim2wire.train.tabular.bandits import Bandit, Testbed
from sim2wire.train.tabular.prediction import (
    Episode,
    monte_carlo,
    play_episodes,
    temporal_difference,
)


def test_strategies_rank_as_in_the_books_ten_armed_testbed():
    testbed = Testbed(runs=1000)
    greedy, rarely, often = (testbed.play(epsilon=each) for each in (0, 0.01, 0.1))
    shares = [each.best_arm_share[-20:].mean() for each in (greedy, rarely, often)]
    assert shares == pytest.approx([0.37, 0.6, 0.8], abs=0.04)
    for better in ({"ucb": 2}, {"epsilon": 0.3, "final_epsilon": 0, "decay_steps": 600}):
        assert testbed.play(**better).reward[-200:].mean() > often.reward[-200:].mean() + 0.05


def test_a_constant_step_follows_drifting_arms_where_an_average_cannot():
    testbed = Testbed(runs=200, drift=0.05)
    average, constant = (testbed.play(3000, epsilon=0.1, step_size=each) for each in (None, 0.1))
    assert constant.best_arm_share[-500:].mean() > average.best_arm_share[-500:].mean() + 0.1


@pytest.mark.parametrize(("step_size", "expected"), [(None, 6), (0.5, 6.25)])
def test_a_bandit_updates_by_sample_average_or_constant_step(step_size, expected):
    bandit = Bandit(2, step_size=step_size, initial_value=5)
    for reward in (4, 8):
        bandit.learn(1, reward)
    assert bandit.values.tolist() == [[5, expected]]


@pytest.mark.parametrize(
    ("traces", "expected"), [("accumulating", [0.625, 0.25]), ("replacing", [0.5, 0.25])]
)
def test_the_two_traces_differ_at_a_second_visit(traces, expected):
    episode = Episode([0, 1, 0, 2], [0, 0, 1])
    values = temporal_difference([episode], 3, 1, step_size=0.5, lam=0.5, traces=traces)
    assert values[:2].tolist() == expected


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=12), st.booleans())
def test_td_with_lambda_one_is_monte_carlo(rewards, terminated):
    episodes = [Episode(range(len(rewards) + 1), rewards, terminated)] * 2
    given = episodes, len(rewards) + 1, 0.9
    expected = monte_carlo(*given, step_size=0.3)
    assert temporal_difference(*given, step_size=0.3, lam=1) == pytest.approx(expected)


def test_prediction_finds_the_random_walks_values():
    episodes = list(play_episodes(toy_envs.RandomWalk(), np.full((21, 2), 0.5), 400))
    for values in (
        monte_carlo(episodes, 21, 1),
        temporal_difference(episodes, 21, 1, step_size=0.06),
        temporal_difference(episodes, 21, 1, step_size=0.02, lam=0.8),
    ):
        assert np.sqrt(np.mean((values[1:20] - np.arange(-9, 10) / 10) ** 2)) < 0.07


@pytest.mark.parametrize("predict", [monte_carlo, temporal_difference])
@pytest.mark.parametrize(("terminated", "value"), [(False, 5), (True, 1)])
def test_prediction_bootstraps_only_at_a_time_limit(predict, terminated, value):
    values = predict([Episode([0, 0], [1], terminated)] * 200, 1, 0.8, step_size=0.5)
    assert values[0] == pytest.approx(value)


def test_q_learning_finds_the_cliffs_edge_and_sarsa_earns_more_on_the_way():
    fixed = {"initial_epsilon": 0.1, "final_epsilon": 0.1, "gamma": 1}
    scores, earned = {}, {}
    for algo in ("q-learning", "sarsa"):
        curves = read_curves(train("CliffWalking-v1", algo=algo, settings=fixed).run)
        scores[algo], earned[algo] = curves["score"][-1], curves["training_return"][-1]
    assert scores == {"q-learning": -13, "sarsa": -17}
    assert earned["sarsa"] > earned["q-learning"] + 10


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 4)), min_size=1, max_size=4))
def test_each_combination_of_bins_has_a_row_of_its_own(columns):
    features, samples = [], []
    for discrete, count in columns:
        features += [
            Feature("x", (5, count + 4), count) if discrete else Feature("x", (-count, count))
        ]
        samples.append(
            (np.arange(5, count + 5) if discrete else np.arange(1 - count, count, 2))[:, None]
        )
    bins = [count for discrete, count in columns if not discrete] or [1]
    discretiser, states = make_discretiser(features, 2, bins)
    rows = torch.tensor(np.array([np.concatenate(each) for each in itertools.product(*samples)]))
    assert sorted(discretiser.rows(rows.float()).tolist()) == list(range(states))


@pytest.mark.parametrize(
    ("task", "algo", "until", "needed", "seconds"),
    [
        ("CartPole-v1", "q-learning", 500, 195, 40),
        ("CliffWalking-v1", "sarsa-lambda", -17, -17, 30),
        ("Taxi-v4", "value-iteration", None, 6, 200),
        ("FrozenLake-v1", "policy-iteration", None, 0.6, 600),
    ],
)
def test_a_table_drives_the_simulated_device(task, algo, until, needed, seconds):
    few = {"eval_episodes": 3} if until == 500 else {}
    policy, plant = (
        export(train(task, algo=algo, until=until, settings=few).run).policy,
        load_task(task).make_plant(1),
    )
    with served(plant) as (port, _):
        assert run(policy, port, seconds=seconds, yes=True, preflight=False).stopped_by == "time"
    assert np.mean([each.score for each in plant.episodes if each.finished]) >= needed


def test_a_robots_table_exports_with_its_discretiser_and_resumes():
    settings = {"bins": 4, "eval_episodes": 2, "eval_every": 10**6}
    trained = train("furuta", algo="sarsa", steps=5000, settings=settings).run
    assert train("furuta", out=trained, resume=True, steps=6400).steps == 6400
    plant = load_task("furuta").make_plant(1)
    with served(plant) as (port, periods):
        assert run(export(trained).policy, port, seconds=1, yes=True, preflight=False).ticks > 0
    assert {each.command[0] for each in periods} <= {-4, -1.5, 0, 1.5, 4}


@pytest.mark.parametrize(("task", "states"), [("Many", 10**5), ("Bits", 1024)])
def test_a_table_has_one_row_for_each_discrete_observation(task, states):
    trained = train(f"toy_envs:{task}-v0", algo="q-learning", steps=64)
    assert checkpoint.load_actor(trained.run / "best.safetensors")[0].network.states == states


def test_a_tables_checkpoint_keeps_the_tensor_names_that_stored_runs_have():
    trained = train("toy_envs:Bits-v0", algo="q-learning", steps=64)
    names = checkpoint.load(trained.run / "best.safetensors")[1].keys()
    assert names == {f"actor.{x}" for x in ("values", "low", "bins_a_unit", "last_bin", "stride")}


def test_an_undiscounted_plan_exports_the_tied_action_that_reaches_the_goal():
    trained = train("toy_envs:RandomWalk-v0", algo="value-iteration", settings={"gamma": 1})
    assert (trained.steps, evaluate(export(trained.run).policy).score) == (1, 1)


@pytest.mark.parametrize(
    ("task", "algo", "settings", "words"),
    [
        ("furuta", "q-learning", {"bins": 1000}, "over 50,000,000 entries"),
        ("furuta", "sarsa", {"bins": "3,3"}, "features are: arm, pendulum.sin"),
        ("CartPole-v1", "sarsa", {"ranges": []}, "observation.1 spans"),
        ("Pendulum-v1", "sarsa", {}, "has continuous actions"),
        ("CartPole-v1", "value-iteration", {}, "no table P"),
        ("furuta", "policy-iteration", {}, "no table of transitions"),
    ],
)
def test_a_task_that_does_not_suit_is_refused_before_a_folder_is_made(task, algo, settings, words):
    with pytest.raises(InputError, match=words):
        train(task, algo=algo, settings=settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Bandit(3, epsilom=0.1), "did you mean 'epsilon'"),
        (lambda: Bandit(3).learn(3, 1.0), "from 0 to 2"),
        (lambda: Bandit(3).learn(0, np.nan), "finite reward"),
        (lambda: Testbed(10**6, runs=10**6), "may be up to"),
        (lambda: monte_carlo(iter([]), 2, 1), "no episodes"),
        (lambda: monte_carlo([Episode([0], [1])], 2, 1), "one more state"),
        (lambda: temporal_difference([Episode([0, -1], [1])], 2, 1), "from 0 to 1"),
    ],
)
def test_invalid_input_is_refused_with_a_clear_error(mistake, words):
    with pytest.raises(InputError, match=words):
        mistake()
