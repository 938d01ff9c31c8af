"""Export, and the file that it writes."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import VERSION_1, edit
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sim2wire
from sim2wire.analysis import evaluate
from sim2wire.controller import robot_observation
from sim2wire.export import export, verified_policy
from sim2wire.runtime import Policy, inspect
from sim2wire.spec.errors import ExportError, InputError
from sim2wire.train import train

SMALL = {
    "hidden": (32, 32),
    "envs": 8,
    "rollout": 16,
    "batch_size": 64,
    "gamma": 0.3,
    "eval_every": 500,
}


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    out = tmp_path_factory.mktemp("nested")
    return train("toy_envs:Nested-v0", steps=20_000, until=10, settings=SMALL, out=out).run


def signature(path):
    session = onnxruntime.InferenceSession(path)
    return {
        each.name: (each.type, each.shape) for each in session.get_inputs() + session.get_outputs()
    }


def test_a_robots_policy_keeps_the_contract(furuta_file):
    floats = "tensor(float)"
    assert signature(furuta_file) == {
        "observation": (floats, ["batch", 6]),
        "state": (floats, ["batch", 2]),
        "action": (floats, ["batch", 1]),
        "next_state": (floats, ["batch", 2]),
    }
    model = onnx.load(furuta_file, load_external_data=False)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version <= 10
    assert all(each.domain == "" and each.version <= 21 for each in model.opset_import)
    summary = inspect(furuta_file)
    assert (summary["format"], summary["provenance"]["algorithm"]) == (2, "ddpg")
    assert summary["robot"]["actuators"]["motor"]["range"] == [-4, 4]


def test_the_file_contains_no_path_of_this_computer(furuta_file):
    for folder in (Path(sim2wire.__file__).parent, Path(torch.__file__).parent, furuta_file.parent):
        assert str(folder).encode() not in furuta_file.read_bytes()


def test_discrete_values_go_in_and_out_as_the_environment_has_them(nested):
    path = export(nested, "deep/er/policy.onnx").policy
    assert list(path.parent.iterdir()) == [path]
    assert signature(path) == {
        "observation": ("tensor(float)", ["batch", 9]),
        "action": ("tensor(int64)", ["batch"]),
    }
    observation = np.zeros((3, 9), np.float32)
    observation[:, 0] = [5, 6, 7]
    assert onnxruntime.InferenceSession(path).run(None, {"observation": observation})[
        0
    ].tolist() == [-1, 0, 1]


def test_normalisation_and_lopsided_limits_are_in_the_graph():
    run = train("toy_envs:Lopsided-v0", algo="ppo", steps=30_000, until=9.5, settings=SMALL).run
    session = onnxruntime.InferenceSession(export(run).policy)
    (action,) = session.run(None, {"observation": np.float32([[1500], [2500]])})
    np.testing.assert_allclose(action, [[0.7, -1.5], [0.7, -2.5]], atol=0.2)
    assert evaluate(run / "policy.onnx").score == pytest.approx(evaluate(run).score, abs=1e-3)


@given(
    arrays(np.float32, (4, 6), elements=st.floats(width=32)),
    arrays(np.float32, (4, 2), elements=st.floats(width=32)),
)
def test_any_input_gives_a_command_within_limits(furuta_policy, observation, state):
    action, next_state = furuta_policy(observation, state)
    assert (np.abs(action) <= 4).all()
    assert (np.abs(next_state) <= 60).all()


@pytest.mark.parametrize("run", ["furuta_run", "nested"])
def test_a_graph_that_lost_its_normaliser_is_not_written(run, request, monkeypatch):
    def with_wrong_mean(controller, inputs):
        mean, controller.actor.mean = controller.actor.mean, controller.actor.mean + 3
        model = to_onnx(controller, inputs)
        model = onnx.load_from_string(model.SerializeToString())
        controller.actor.mean = mean
        return model

    to_onnx, path = verified_policy.to_onnx, Path("policy.onnx")
    monkeypatch.setattr(verified_policy, "to_onnx", with_wrong_mean)
    path.write_text("the old policy")
    with pytest.raises(ExportError, match="differs from the trained controller"):
        export(request.getfixturevalue(run), path)
    assert path.read_text() == "the old policy"


def test_a_graph_that_lets_nan_through_is_not_written(furuta_run, monkeypatch):
    monkeypatch.setattr(robot_observation, "clamp_finite", torch.clamp)
    with pytest.raises(ExportError, match="inputs out of range"):
        export(furuta_run, "policy.onnx")
    assert list(Path().iterdir()) == []


def test_export_does_not_write_over_other_files(furuta_run):
    with pytest.raises(InputError, match=r"name must end in \.onnx"):
        export(furuta_run, furuta_run / "best.safetensors")


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(furuta_file, fraction):
    content = furuta_file.read_bytes()
    with pytest.raises(InputError, match=r"cut\.onnx"):
        Policy(content[: int(len(content) * fraction)], "cut.onnx")


def strip(model):
    del model.metadata_props[:]


def nudge_weights(model):
    weights = max(model.graph.initializer, key=lambda each: len(each.raw_data))
    weights.raw_data = (np.frombuffer(weights.raw_data, np.float32) * np.float32(1.01)).tobytes()


def rewrite(**changes):
    def alter(model):
        entry = model.metadata_props[0]
        entry.value = json.dumps(json.loads(entry.value) | changes)

    return alter


@pytest.mark.parametrize(
    ("alter", "words"),
    [
        (strip, "not a sim2wire policy"),
        (nudge_weights, "fails its self-test"),
        (rewrite(format=3, novelty=1), "Upgrade sim2wire"),
        (rewrite(inputs=["arm", "elbow"]), "no input 'elbow'"),
        (rewrite(inputs=["arm"]), "can't run its self-test"),
        (
            rewrite(self_test=dict.fromkeys(["observation", "state", "action", "next_state"], ())),
            "self_test",
        ),
    ],
)
def test_a_foreign_or_altered_file_is_refused(furuta_file, alter, words):
    """The file is in format 1, so that no checksum catches the change first."""
    model = onnx.load(furuta_file)
    del model.metadata_props[1:]
    rewrite(format=1)(model)
    alter(model)
    with pytest.raises(InputError, match=words):
        Policy(model.SerializeToString(), "policy.onnx")


def test_no_flipped_bit_gets_through(furuta_file):
    content = furuta_file.read_bytes()
    format_digit = content.index(b'{"format":') + len(b'{"format":')
    # The end of the file holds the checksum and the header of its entry.
    places = [format_digit, *range(len(content) - 88, len(content))]
    flips = [(place, bit) for place in places for bit in range(8)]
    flips += np.random.default_rng(0).integers([len(content), 8], size=(600, 2)).tolist()
    for place, bit in flips:
        damaged = bytearray(content)
        damaged[place] ^= 1 << bit
        with pytest.raises(InputError, match=r"flipped\.onnx"):
            Policy(bytes(damaged), "flipped.onnx")


def test_the_checksum_is_as_documented_and_cannot_be_dropped(furuta_file):
    content, model = furuta_file.read_bytes(), onnx.load(furuta_file)
    entry = model.metadata_props.pop()
    assert entry.key == "sim2wire.sha256"
    assert entry.value == hashlib.sha256(content[:-64]).hexdigest()
    with pytest.raises(InputError, match="doesn't end in its checksum"):
        Policy(model.SerializeToString(), "policy.onnx")


def test_a_run_and_its_file_score_alike(furuta_run, furuta_file):
    trained, exported = evaluate(furuta_run, episodes=150), evaluate(furuta_file, episodes=150)
    assert exported.score == pytest.approx(trained.score, rel=0.02)
    assert exported.success >= 0.9


@pytest.mark.parametrize(("task", "name"), [("furuta", "film.mp4"), ("CartPole-v1", "film.gif")])
def test_eval_records_a_video_of_an_episode(task, name, furuta_file, robot_folder):
    if task == "furuta" and not (
        os.environ.get("CI") or Path("/usr/share/glvnd/egl_vendor.d").exists()
    ):
        pytest.skip("drawing MuJoCo with no screen needs EGL")
    subject = furuta_file if task == "furuta" else train(task, steps=1, settings=SMALL).run
    edit(robot_folder / "robot.toml", "episode_s = 10\nhold_s = 5", "episode_s = 1")
    Path(name).write_text("an earlier film")
    evaluate(subject, episodes=1, video=name, task=robot_folder if task == "furuta" else None)
    assert Path(name.replace(".", ".previous.")).read_text() == "an earlier film"
    with imageio.get_reader(name) as reader:
        frames = [np.asarray(frame)[::4, ::4, :3].astype(int) for frame in reader]
    assert len(frames) == 25 if task == "furuta" else len(frames) > 3
    assert np.abs(frames[0] - frames[-1]).max() > 100


def test_eval_keeps_an_earlier_picture_and_draws_none_if_it_fails():
    run = train("FrozenLake-v1", algo="q-learning", steps=1).run
    Path("grid.svg").write_text("an earlier picture")
    with pytest.raises(InputError, match="no task 'nowhere'"):
        evaluate(run, picture="grid.svg", task="nowhere")
    assert Path("grid.svg").read_text() == "an earlier picture"
    for _ in range(2):
        evaluate(run, episodes=1, picture="grid.svg")
    assert [each.read_text() for each in Path().glob("*.previous*")] == ["an earlier picture"]


def test_eval_refuses_a_task_whose_setpoints_mean_something_else(copy_of):
    edit((folder := copy_of("balancer")) / "robot.toml", 'unit = "m/s"', 'unit = "km/h"')
    with pytest.raises(InputError, match=r"setpoints\.speed\.unit is km/h in the task"):
        evaluate(VERSION_1 / "balancer.onnx", episodes=1, task=folder)


def test_telemetry_is_off_before_onnxruntime_loads():
    spy = (
        "import os, sys\n"
        "def hook(event, args):\n"
        "    if event == 'import' and args[0] == 'onnxruntime':\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'))\n"
        "        sys.stdout.flush()\n"
        "        os._exit(0)\n"
        "sys.addaudithook(hook)\n"
        "import sim2wire.runtime\n"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", spy], env=environment) == b"1\n"
