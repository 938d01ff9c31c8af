"""The details of individual neural algorithms, and the `compare` command."""

import csv
import json
import multiprocessing
import os
import re
import signal
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from helpers import served, sim2wire, started, wait_for
from hypothesis import given
from hypothesis import strategies as st

from sim2wire.analysis import compare, draw_grid, evaluate
from sim2wire.analysis.learning_curves import mean_and_margin
from sim2wire.controller.networks.mlp import Mlp
from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.runtime import run
from sim2wire.spec.errors import InputError, TrainingError
from sim2wire.train import train
from sim2wire.train.algorithms import acer, dqn
from sim2wire.train.core.distributions import Bernoulli
from sim2wire.train.runs.curves import read_curves


@pytest.mark.parametrize("algo", ["reinforce", "actor-critic", "a2c", "a3c", "acer"])
def test_each_algorithm_learns_cartpole_resumes_and_drives_the_device(algo):
    few = {"eval_episodes": 5}
    trained = train("CartPole-v1", algo=algo, steps=1000, settings=few, device="cpu").run
    assert train("CartPole-v1", out=trained, resume=True, steps=10**6, until=250).reached
    plant = load_task("CartPole-v1").make_plant(seed=1)
    with served(plant) as (port, _):
        run(export(trained).policy, port, seconds=40, yes=True)
    assert np.mean([each.score for each in plant.episodes if each.finished]) >= 150
    assert multiprocessing.active_children() == []


def test_plain_dqn_overestimates_where_double_dqn_does_not():
    settings = {"hidden": 32, "gamma": 0.9, "n_step": 1, "batch_size": 32, "learning_rate": 0.03}
    settings |= {"target_every": 400, "eval_episodes": 1, "updates_per_step": 0.25}
    plain, double = (
        np.mean(read_curves(each.run)["value"][-10:])
        for each in (
            train("toy_envs:Casino-v0", algo="dqn", steps=20_000, settings=settings | {"double": x})
            for x in (False, True)
        )
    )
    assert plain > 0.9
    assert abs(double) < plain / 4


def test_dqn_clips_by_value_or_by_norm():
    gradient = torch.tensor([3.0, -4.0, 0])
    assert dqn.clip_gradient(dqn.Config(max_gradient_value=1), gradient).tolist() == [1, -1, 0]
    assert dqn.clip_gradient(dqn.Config(max_gradient_norm=2.5), gradient).tolist() == [1.5, -2, 0]
    assert torch.equal(
        dqn.clip_gradient(dqn.Config(max_gradient_norm=None), 9 * gradient), 9 * gradient
    )


def test_a_bernoulli_head_samples_scores_and_exports_the_same_odds():
    head, weights = Bernoulli(Mlp((1, 1), "tanh")), torch.tensor([2.0, -1])
    features, generator = torch.ones(20_000, 1), torch.Generator().manual_seed(0)
    action = head.sample(weights, features, head.draw((20_000,), generator))
    expected = torch.distributions.Bernoulli(logits=torch.tensor(1.0))
    assert action.float().mean() == pytest.approx(float(expected.probs), abs=0.01)
    log_prob, entropy = head.log_prob_and_entropy(weights, features, action)
    torch.testing.assert_close(
        (log_prob, entropy), (expected.log_prob(action.float()), expected.entropy())
    )
    net, both = head.mode(weights)
    assert net(both, torch.tensor([[0.0], [1]])).tolist() == [[0, -1], [0, 1]]


@given(st.integers(0, 1000), st.sampled_from([0.3, 1, 10]))
def test_acers_bias_correction_makes_up_for_its_truncation(seed, truncation):
    logits = torch.randn((3, 1, 4), generator=torch.Generator().manual_seed(seed)).double()
    probs, behaviour, values = (each.expand(4, 4) for each in (*logits[:2].softmax(2), logits[2]))
    config = acer.Config(truncation=truncation, entropy_bonus=0)
    for_each_action = acer.objective_gradient(
        config, probs, behaviour, values, torch.arange(4), values[0]
    )
    on_policy = values[0] - probs[0] @ values[0]
    torch.testing.assert_close(behaviour[0] @ for_each_action, on_policy, atol=2e-3, rtol=2e-3)


def test_acers_trust_region_shortens_only_a_step_that_would_leave_it():
    probs, average = torch.tensor([[0.5, 0.5]] * 2), torch.tensor([[0.9, 0.1]] * 2)
    kept = acer.within_trust_region(torch.tensor([[3.0, -3], [-3, 3]]), probs, average, 1)
    assert kept[0].tolist() == [3, -3]
    assert float((-average / probs * kept)[1].sum()) == pytest.approx(1, abs=1e-4)


def test_a_dead_a3c_worker_stops_the_run_and_the_other_workers():
    with pytest.raises(TrainingError, match="process that was training A3C died"):
        train("toy_envs:Dying-v0", algo="a3c", steps=10**7, settings={"workers": 3})
    assert multiprocessing.active_children() == []


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a3cs_workers_do_not_outlive_a_killed_parent():
    with started(
        "train", "CartPole-v1", "--algo=a3c", "--steps=100000000", "--set=workers=3"
    ) as job:
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children")
        wait_for(lambda: len(children.read_text().split()) == 3)
        workers = children.read_text().split()
        os.kill(job.pid, signal.SIGKILL)
        wait_for(lambda: not any(map(is_running, workers)), timeout_s=10)


def test_compare_tabulates_each_method_over_its_seeds():
    methods = ["value-iteration", "q-learning", "q-learning:step_size=1e-9:initial_value=1"]
    options = ["--seeds=2", "--steps=20000", "--until=0.6", "--set=eval_every=10000", "--json"]
    finished = sim2wire(
        "compare", "FrozenLake-v1", *(f"--algo={each}" for each in methods), *options
    )
    result = json.loads(finished.stdout)
    planned, _, stuck = result["methods"]
    assert (planned["reached"], planned["steps"], stuck["reached"], stuck["steps"]) == (
        2,
        1,
        0,
        20_000,
    )
    last = [read_curves(each)["score"][-1] for each in Path(result["folder"]).glob("2-*/seed-*")]
    assert (len(last), result["methods"][1]["score"]) == (2, pytest.approx(np.mean(last)))
    with Path(result["table"]).open() as file:
        assert [row["method"] for row in csv.DictReader(file)] == methods
    assert imageio.imread(result["plot"]).std() > 0


def test_compare_names_a_run_that_fails_and_keeps_the_rest():
    options = {"seeds": 1, "steps": 256, "settings": {"eval_every": 256}}
    result = compare("toy_envs:IdentityBox-v0", ["a2c:learning_rate=1e38", "a2c"], **options)
    assert [each.method for each in result.methods] == ["a2c"]
    assert "lower learning_rate" in result.failures[0]


@pytest.mark.parametrize("algo", ["reinforce", "a3c"])
def test_a_run_ends_within_a_rollout_of_its_steps(algo):
    settings = {"eval_episodes": 1, "eval_every": 1000}
    assert train("CliffWalking-v1", algo=algo, steps=1000, settings=settings).steps == 1024


def test_the_margin_is_a_student_t_confidence_interval():
    assert mean_and_margin([1, 2, 3, 4, 5]) == pytest.approx((3, 2.776445 * 0.5**0.5))


@pytest.mark.parametrize(
    ("algos", "options", "words"),
    [
        (["ppo", "a2d"], {}, "did you mean 'a2c'"),
        (["ppo", "sac"], {}, "sac doesn't fit"),
        (["ppo", "dqn:doubel=false"], {}, "did you mean 'double'"),
        (["ppo", "dqn"], {"settings": {"gama": 0.9}}, "did you mean 'gamma'"),
        (["ppo"], {"seeds": 0}, "at least one seed"),
    ],
)
def test_compare_checks_every_method_before_it_trains_one(algos, options, words):
    with pytest.raises(InputError, match=words):
        compare("CartPole-v1", algos, **options)
    assert not Path("runs").exists()


def test_a_grid_worlds_picture_shows_its_values():
    evaluate(
        train("CliffWalking-v1", algo="value-iteration", settings={"gamma": 1}).run, picture="c.svg"
    )
    values = re.findall(r"<!-- (-\d+) -->", Path("c.svg").read_text())
    assert (len(values), values[-1]) == (37, "-13")  # Every cell except the cliff and the goal.
    with pytest.raises(InputError, match="is not a grid world"):
        evaluate(train("Taxi-v4", algo="value-iteration").run, picture="taxi.png")
    with pytest.raises(InputError, match="each of the 4 cells an action"):
        draw_grid(np.zeros((2, 2)), [0, 1, 2, 4], "grid.png")
