"""What `export` does with a robot's folder that was edited after training."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from helpers import VERSION_1, edit
from slider import NEVER_SUCCEEDS, make_slider
from typer.testing import CliRunner

from sim2wire.cli import app
from sim2wire.controller.policy_file import serialise_policy
from sim2wire.export import export
from sim2wire.runtime import Policy
from sim2wire.spec.errors import InputError
from sim2wire.train import train
from sim2wire.train.runs.run_folder import RunFolder


@pytest.fixture(scope="module")
def first_trained():
    """A run that was trained on ./slider, and the metadata of its first export."""
    make_slider("slider", NEVER_SUCCEEDS)
    run = train("./slider", algo="ppo", steps=1, settings={"envs": 2, "hidden": 4}).run.absolute()
    return run, Policy.load(export(run).policy).metadata


@pytest.fixture
def trained(first_trained):
    """A copy of that run in this test's own folder, at the same relative path, and the metadata."""
    run, metadata = first_trained
    return Path(shutil.copytree(run, Path("runs", run.name))).absolute(), metadata


def test_deployment_settings_are_taken_and_other_edits_are_named(trained, caplog):
    (run, before), folder = trained, make_slider("slider", NEVER_SUCCEEDS + "raise SystemExit\n")
    edit(
        folder / "robot.toml", "rate_hz = 50", "rate_hz = 50\nbaud = 115200\nguard.missed_ticks = 9"
    )
    edit(folder / "robot.toml", 'safe = "brake"', 'safe = "off"\nsmoothing_s = 0.1')
    edit(folder / "robot.toml", "episode_s = 0.4", "episode_s = 1")
    shutil.copy(run / "policy.onnx", "policy.onnx")
    result = export(run, "policy.onnx")

    after = Policy.load("policy.onnx").metadata
    assert (after.robot.baud, after.robot.guard.missed_ticks) == (115200, 9)
    taken = {"baud": 115200, "guard.missed_ticks": 9, "actuators.motor.safe": "off"}
    assert {each.key: each.theirs for each in before.robot.diff(after.robot)} == taken
    assert after.self_test == before.self_test
    assert result.settings_taken == taken
    unused = ["actuators.motor.smoothing_s", "simulation.episode_s", "task.py"]
    assert result.edits_not_taken == unused
    for words in ("baud is 115200 now", *unused, "train on the folder again"):
        assert words in caplog.text
    assert Path("policy.previous.onnx").read_bytes() == (run / "policy.onnx").read_bytes()


def test_a_moved_folder_gives_a_warning_and_can_be_named_with_task(trained, caplog):
    (run, before), folder = trained, make_slider("moved", NEVER_SUCCEEDS)
    edit(folder / "robot.toml", "rate_hz = 50", "rate_hz = 50\nwatchdog_s = 0.2")
    output = CliRunner().invoke(app, ["export", str(run)])
    assert "name it with --task" in caplog.text
    assert "0% of simulated episodes succeed" in output.stdout
    assert list(run.glob("*.previous*")) == []  # The new file is identical, so there is no backup.

    output = CliRunner().invoke(app, ["export", str(run), "--task=moved", "-o", "p.onnx", "--json"])
    assert json.loads(output.stdout)["success"] == 0
    after = Policy.load("p.onnx").metadata
    assert (before.robot.watchdog_s, after.robot.watchdog_s) == (None, 0.2)
    assert after.provenance.task == "moved"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("rate_hz = 50\nbaudd = 115200", "did you mean 'baud'"),
        ("rate_hz = 100\nwatchdog_s = 0.03", "changed watchdog_s .* robot invalid"),
    ],
)
def test_a_setting_that_cannot_be_taken_stops_the_export(trained, lines, words):
    edit(make_slider("slider") / "robot.toml", "rate_hz = 50", lines)
    with pytest.raises(InputError, match=words):
        export(trained[0], "policy.onnx")
    assert not Path("policy.onnx").exists()


def test_settings_come_from_the_runs_own_robot_whatever_the_working_folder(trained, monkeypatch):
    edit(
        make_slider("slider", NEVER_SUCCEEDS) / "robot.toml",
        '"brake"',
        '"brake"\n[guard]\nmissed_ticks = 9',
    )
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    edit(make_slider("slider") / "robot.toml", 'safe = "brake"', 'safe = "off"')
    assert export(trained[0], "policy.onnx").settings_taken == {"guard.missed_ticks": 9}


def test_a_moved_run_takes_no_settings_from_another_robot_of_the_same_name(trained):
    run = Path(shutil.move(trained[0], "downloaded"))
    edit(make_slider("slider") / "robot.toml", 'safe = "brake"', 'safe = "off"')
    with pytest.raises(
        InputError, match=r"holds the trained robot.* differs in task\.py.*motor\.safe"
    ):
        export(run, "policy.onnx")
    assert not Path("policy.onnx").exists()


def test_only_an_edit_that_needs_training_stops_a_resume(trained):
    file = make_slider("slider", NEVER_SUCCEEDS) / "robot.toml"
    edit(file, "rate_hz = 50", "rate_hz = 50  # as wired\nbaud = 115200")
    assert train("./slider", out=trained[0], resume=True).run == trained[0]
    edit(file, "episode_s = 0.4", "episode_s = 1")
    with pytest.raises(InputError, match=r"trained on, in simulation\.episode_s\."):
        train("./slider", out=trained[0], resume=True)


def test_a_comment_in_the_model_or_the_task_is_not_an_edit(trained):
    folder = make_slider("slider", NEVER_SUCCEEDS)
    edit(folder / "task.py", "import torch", '"""A docstring."""\nimport torch  # A comment.')
    (model,) = folder.glob("*.xml")
    edit(model, "<worldbody>", "<!-- A comment. -->\n<worldbody>")
    assert train("./slider", out=trained[0], resume=True).run == trained[0]
    edit(model, "<worldbody>", '<worldbody><site name="new"/>')
    with pytest.raises(InputError, match=f"trained on, in {model.name}"):
        train("./slider", out=trained[0], resume=True)


def test_replacing_limits_that_stress_measured_gives_a_warning(trained, caplog):
    run, metadata = trained
    measured = metadata.tolerances.model_copy(update={"episodes": 30})
    stressed = metadata.model_copy(update={"tolerances": measured})
    Path("policy.onnx").write_bytes(serialise_policy(onnx.load(run / "policy.onnx"), stressed))
    for _ in range(2):
        export(run, "policy.onnx")
    assert caplog.text.count("Run `sim2wire stress` on it again") == 1


def test_a_servos_id_comes_from_an_edited_copy_of_a_bundled_robot(copy_of):
    """This skips the full export, which takes seconds for a policy that works."""
    from sim2wire.export.edits import find_edits, with_settings

    run, folder = RunFolder.open(VERSION_1 / "arm_run"), copy_of("arm")
    edit(folder / "robot.toml", "id = 1,", "id = 17,")
    with with_settings(run.task(), find_edits(run, run.task(), str(folder)).settings) as task:
        assert [each.theirs for each in run.config.robot.diff(task.robot)] == [17]
    with pytest.raises(InputError, match="not a folder of the robot"):
        export(run.path, "policy.onnx", task="furuta")
