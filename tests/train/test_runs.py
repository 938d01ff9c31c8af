"""A run's folder: its content, resuming it, and the input that `train` refuses."""

import csv
import json
import shutil
import signal
from pathlib import Path

import gymnasium
import pytest
import torch
from helpers import edit, started, wait_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sim2wire.analysis import evaluate
from sim2wire.export import export
from sim2wire.spec.errors import InputError, TrainingError
from sim2wire.train import train
from sim2wire.train.runs import checkpoint
from sim2wire.train.runs.run_folder import RunFolder

TASK = "toy_envs:IdentityBox-v0"
TINY = {
    "hidden": 8,
    "envs": 4,
    "rollout": 8,
    "batch_size": 16,
    "eval_episodes": 2,
    "eval_every": 64,
}
SHORT_WARM_UP = {"learning_starts": 32}


def train_briefly(task=TASK, algo="ppo", steps=256, settings=None, **options):
    settings = TINY | ({} if algo == "ppo" else SHORT_WARM_UP) | (settings or {})
    return train(task, algo=algo, steps=steps, settings=settings, device="cpu", **options)


def curves(run):
    with (run / "curves.csv").open() as file:
        return list(csv.DictReader(file))


def tensors(run):
    return checkpoint.load(run / "last.safetensors")[1]


def test_a_run_keeps_its_config_curves_and_checkpoints(capsys):
    result = train_briefly(seed=3, settings={"gamma": 0.9})
    config = json.loads((result.run / "config.json").read_text())
    assert (config["task"], config["algorithm"], config["seed"]) == (TASK, "ppo", 3)
    assert (config["settings"]["gamma"], config["settings"]["clip"]) == (0.9, 0.2)

    scores = {int(row["steps"]): float(row["score"]) for row in curves(result.run)}
    assert list(scores) == [64, 128, 192, 256]
    events = EventAccumulator(str(result.run / "tensorboard")).Reload().Scalars("score")
    assert {event.step: event.value for event in events} == pytest.approx(scores)

    best, last = (
        checkpoint.load(result.run / f"{name}.safetensors")[0] for name in ("best", "last")
    )
    assert best.score == result.score == pytest.approx(max(scores.values()))
    assert last.steps == result.steps == 256
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "algo"), [(TASK, "ddpg"), ("toy_envs:IdentityDiscrete-v0", "ppo")]
)
def test_the_default_algorithm_fits_the_actions(task, algo):
    assert train(task, steps=1, settings=TINY).algorithm == algo


@pytest.mark.parametrize(
    ("task", "algo"), [("furuta", "ddpg"), ("CartPole-v1", "dqn"), ("Pendulum-v1", "ppo")]
)
def test_a_seed_repeats_exactly(task, algo):
    settings = {"eval_every": 1000}
    first, again, other = (
        tensors(train_briefly(task, algo, seed=s, settings=settings).run) for s in (1, 1, 2)
    )
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not torch.equal(first["actor.weights"], other["actor.weights"])


def test_no_run_is_overwritten():
    first, second = train_briefly().run, train_briefly().run
    assert (first, second) == (Path("runs/IdentityBox-v0-ppo-1"), Path("runs/IdentityBox-v0-ppo-2"))
    before = (first / "last.safetensors").read_bytes()
    with pytest.raises(InputError, match="holds a run"):
        train_briefly(out=first)
    with pytest.raises(InputError, match="not empty"):
        train_briefly(out="runs")
    with RunFolder.open(first).locked(), pytest.raises(InputError, match="Another process"):
        train_briefly(out=first, resume=True, steps=512)
    assert (first / "last.safetensors").read_bytes() == before


def test_resuming_keeps_the_weights_the_optimiser_and_the_replay():
    run = train_briefly(algo="ddpg").run
    before = tensors(run)
    assert train(TASK, resume=True, steps=288).run == run
    after = tensors(run)
    assert torch.equal(after["replay.reward"][:256], before["replay.reward"])
    assert after["learner.weights.actor.updates"] == before["learner.weights.actor.updates"] + 16
    assert 0 < (after["actor.weights"] - before["actor.weights"]).abs().max() < 0.05
    assert [row["steps"] for row in curves(run)] == ["64", "128", "192", "256", "288"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"steps": 100}, "--steps is the total"),
        ({"seed": 1}, "seed=0, and resuming can't change it to 1"),
        ({"algo": "ddpg"}, "algorithm=ppo, and .* to ddpg"),
        ({"settings": {"gamma": 0.5}}, "gamma=0.99, and .* to 0.5"),
        ({"task": "Pendulum-v1"}, "not of Pendulum-v1"),
    ],
)
def test_resuming_refuses_a_different_configuration(change, words):
    run = train_briefly().run
    with pytest.raises(InputError, match=words):
        train(**{"task": TASK, "out": run, "resume": True} | change)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_a_run_survives_being_stopped(ending):
    run = Path("run")
    settings = [f"--set={key}={value}" for key, value in (TINY | SHORT_WARM_UP).items()]
    with started("train", TASK, "--steps=1000000", "--out", run, "--json", *settings) as process:
        wait_for(lambda: (run / "last.safetensors").exists() and len(curves(run)) > 5)
        process.send_signal(ending)
        stdout, stderr = process.communicate()
    saved = checkpoint.load(run / "last.safetensors")[0].steps
    if ending == signal.SIGINT:
        assert (process.returncode, json.loads(stdout)["steps"]) == (1, saved)
        assert "--out run --resume" in stderr

    assert train(TASK, out=run, resume=True, steps=saved + 640).steps == saved + 640
    steps = [int(row["steps"]) for row in curves(run)]
    assert steps == sorted(set(steps))
    assert len(tensors(run)["replay.reward"]) == saved + 640


@pytest.mark.parametrize("spoiled", ["Reward", "Observation"])
def test_nan_from_the_task_stops_training_and_leaves_the_checkpoints_intact(spoiled):
    with pytest.raises(TrainingError, match=f"{spoiled.lower()} that is NaN"):
        train_briefly(f"toy_envs:Nan{spoiled}-v0", steps=1000, out="run")
    assert all(each.isfinite().all() for each in tensors(Path("run")).values())
    assert evaluate("run").score == 10


def test_weights_that_blow_up_are_never_saved():
    with pytest.raises(TrainingError, match="lower learning_rate"):
        train_briefly(
            algo="ddpg", settings={"learning_rate": 1e30, "learning_starts": 128}, out="run"
        )
    assert all(each.isfinite().all() for each in tensors(Path("run")).values())


def test_a_run_keeps_the_robot_that_it_trained_on(robot_folder):
    run = train_briefly(robot_folder, settings={"eval_every": 1000}).run
    before = evaluate(run, episodes=2)
    edit(robot_folder / "robot.toml", "rate_hz = 50", "rate_hz = 100")
    with pytest.raises(InputError, match="rate_hz is 100"):
        evaluate(run, task=robot_folder)
    with pytest.raises(InputError, match="differs from the robot that"):
        train(robot_folder, resume=True)
    shutil.rmtree(robot_folder)
    assert evaluate(run, episodes=2) == before
    assert train(robot_folder, resume=True, steps=288).steps == 288


def test_a_run_refuses_an_environment_that_has_changed(monkeypatch):
    run = train_briefly().run
    wider = gymnasium.spaces.Box(-10, 10, (1,))
    monkeypatch.setitem(gymnasium.spec("IdentityBox-v0").kwargs, "actions", wider)
    with pytest.raises(InputError, match=r"actuators\.action\.0\.range is \[-10.0, 10.0\] now"):
        export(run)


def test_updates_start_even_if_the_warm_up_ends_within_a_rollout():
    run = train_briefly(algo="sac", steps=1, settings={"envs": 16, "learning_starts": 100}).run
    assert tensors(run)["learner.weights.actor.updates"] == (16 * 8 - 100) * 0.5


def test_a_wide_observation_does_not_reserve_the_whole_buffer():
    assert train_briefly("toy_envs:Wide-v0", algo="dqn", steps=64).steps == 64


def test_the_error_for_a_damaged_checkpoint_names_the_file():
    best = train_briefly().run / "best.safetensors"
    best.write_bytes(best.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"best\.safetensors is damaged"):
        evaluate(best.parent)


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("furata", {}, "did you mean 'furuta'?"),
        ("cartpole-v1", {}, "did you mean 'CartPole-v1'?"),
        ("no_such_module:Env-v0", {}, "No module named 'no_such_module'"),
        (".", {}, "has no robot.toml"),
        ("furuta", {"algo": "PPPO"}, "did you mean 'ppo'?"),
        (
            "CartPole-v1",
            {"algo": "ddpg"},
            "CartPole-v1 has discrete actions. Use dqn, ppo, reinforce",
        ),
        (
            "Pendulum-v1",
            {"algo": "dqn"},
            "Pendulum-v1 has continuous actions. Use ddpg, td3, sac, ppo, r",
        ),
        ("furuta", {"algo": "ddpg", "settings": {"discrete": True}}, "can't have discrete=true"),
        ("furuta", {"settings": {"gama": 0.9}}, "did you mean 'gamma'?"),
        ("furuta", {"settings": {"gamma": 2}}, "gamma: input should be less than or equal to 1"),
        ("furuta", {"settings": {"hidden": "64x64"}}, "as in 64,64"),
        ("furuta", {"settings": {"seed": 3}}, "Give it as --seed"),
        ("CartPole-v1", {"settings": {"until_success": 1}}, "defines no success"),
        ("toy_envs:Misshapen-v0", {}, "don't have the shape"),
        ("toy_envs:OldStyle-v0", {}, "fails at its first reset or step"),
        ("furuta", {"steps": 0}, "steps: input should be greater"),
        ("furuta", {"until": float("nan")}, "until: input should be a finite number"),
        ("furuta", {"seed": -1}, "A seed must be a whole number"),
        ("furuta", {"device": "gpu"}, "no device 'gpu'"),
        ("furuta", {"resume": True}, "no training run of furuta"),
        ("toy_envs:Image-v0", {}, "image observations"),
        ("toy_envs:Text-v0", {}, "observes a Text"),
        ("toy_envs:Vast-v0", {}, "more than 20,000 features"),
        ("toy_envs:Unbounded-v0", {}, "unbounded"),
        ("toy_envs:Switches-v0", {}, "MultiDiscrete"),
    ],
)
def test_bad_input_gives_a_one_line_error_and_leaves_no_files(task, options, words):
    with pytest.raises(InputError) as error:
        train(task, **options)
    assert words in str(error.value)
    assert "\n" not in str(error.value)
    # The state folder remembers that the user has named the task.
    assert [each for each in Path().iterdir() if each.name != "state"] == []
