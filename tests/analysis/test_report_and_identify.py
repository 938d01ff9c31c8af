"""`report`, `identify` and `train --init`."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from altering import altered_policy, write_log
from helpers import VERSION_1, edit
from hypothesis import given, settings
from hypothesis import strategies as st
from slider import ROBOT, make_idle_actor, make_slider
from typer.testing import CliRunner
from worn import worn

from sim2wire.analysis import evaluate, identify, report
from sim2wire.analysis.reports.charts import WHOLE_TICKS, thinned
from sim2wire.cli import app
from sim2wire.envs import load_task
from sim2wire.export import from_onnx
from sim2wire.runtime import Log, excite, run
from sim2wire.spec.errors import InputError
from sim2wire.train import train
from sim2wire.train.runs import checkpoint


def record_run(policy, faults=None, seconds=6, **more):
    """Run `policy` on a worn Furuta pendulum with these faults, and return the log's path."""
    with worn("furuta", faults) as (options, _):
        return run(policy, seconds=seconds, preflight=False, **options, **more).log


@pytest.mark.parametrize(
    ("faults", "first"),
    [
        ({"lag_s": 0.05}, ("delay",)),
        ({"motor_gain": 0.3}, ("weak",)),
        ({"friction": 12}, ("friction",)),
        ({"flip": "pendulum"}, ("flipped", "pendulum")),
        ({"stuck": "pendulum", "sensor_at_s": 0.3}, ("dead", "pendulum")),
        ({"jump": "arm"}, ("jump", "arm")),
        ({"reset_at_s": 1}, ("reset",)),
        ({}, None),
    ],
    ids=str,
)
def test_the_injected_fault_is_ranked_first(furuta_policy, faults, first):
    causes = report(record_run(furuta_policy, faults)).causes
    assert next(((each.kind, *each.names) for each in causes), None) == first


def test_html_in_a_log_is_escaped(furuta_policy):
    log, markup = (
        Log(record_run(furuta_policy, seconds=1)),
        '</script><img src="x" onerror="alert(1)">',
    )
    header = json.dumps(log.header)
    for word in ("furuta", "motor"):
        header = header.replace(f'"{word}', json.dumps(markup)[:-1])
    write_log("odd.mcap", json.loads(header), log, {"stopped_by": markup, "fault": markup})
    result, tags, parser = report("odd.mcap"), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := result.page.read_text())
    assert "no prediction" in result.notes[0]
    assert not [
        tag for tag, attributes in tags if tag == "img" or {"src", "href"} & attributes.keys()
    ]
    assert "&lt;img src=" in page
    assert "\\u003cimg" not in page  # The plots would take that for markup.


def altered_log(path, header=None, first_tick=0, ending=None):
    """Write 20 ticks of a stored log, with an unknown task so that nothing is simulated."""
    log = Log(VERSION_1 / "balancer.mcap")
    log.header["policy"]["provenance"]["task"] = "unknown"
    ticks = [each | {"tick": tick} for tick, each in enumerate(list(log)[:20], first_tick)]
    return write_log(path, log.header | (header or {}), ticks, ending or {"stopped_by": "time"})


def test_a_long_run_has_no_invented_gaps():
    page = report(altered_log("long.mcap", first_tick=2**26)).page.read_text()
    assert "20, and 0 missed" in page
    assert "Ticks missed:" not in page


@pytest.mark.parametrize(
    ("parts", "claim", "cure"),
    [({}, "A; b; check c.", ""), ({"problem": "A; b.", "cure": "Check c."}, "A; b.", "Check c.")],
)
def test_a_fault_is_reported_in_the_logs_own_words(parts, claim, cure):
    ending = {"stopped_by": "link", "fault": "A; b; check c.", **parts}
    cause = report(altered_log("stopped.mcap", ending=ending)).causes[0]
    assert (cause.claim, cause.cure) == (claim, cure)


@pytest.mark.parametrize("command", [report, identify])
def test_a_conformance_log_is_refused_as_such(command):
    with pytest.raises(InputError, match="log of a conformance check"):
        command(altered_log("conform.mcap", {"purpose": "conformance", "policy": None}))


def test_a_report_keeps_another_page_but_not_a_copy_of_itself():
    Path("run.html").write_text("my notes")
    for _ in range(2):
        report(altered_log("run.mcap"))
    assert [each.read_text() for each in Path().glob("run.previous*")] == ["my notes"]


def test_identify_destroys_nothing_and_every_command_says_when_a_fit_is_used(robot_folder, caplog):
    policy = altered_policy("p.onnx", lambda x: x["provenance"].update(task=str(robot_folder)))
    run_folder = train(robot_folder, algo="ppo", steps=1, settings={"envs": 2, "hidden": 4}).run
    with worn("furuta") as (options, _):
        log = excite(policy, seconds=5, **options).log
    fit, by_hand, older = robot_folder / "identified.toml", "format = 1  # by hand\n", "# older\n"
    fit.write_text(by_hand)
    fit.with_suffix(".previous.toml").write_text(older)

    copy = identify(log).folder
    assert fit.read_text() == by_hand
    assert "a mock's log" in (copy / "identified.toml").read_text()
    assert identify(log, task=robot_folder).folder == robot_folder
    assert f"Wrote {fit}" in caplog.text
    kept = {each.read_text() for each in robot_folder.glob("identified.previous*")}
    assert kept == {by_hand, older}

    assert str(fit) in CliRunner().invoke(app, ["check", str(robot_folder)]).stdout
    for subject, words in ((policy, "The parameters in"), (run_folder, "without the later fit in")):
        evaluate(subject, episodes=1)
        assert f"{words} {fit}" in caplog.text


def test_a_log_that_is_cut_short_empty_or_another_robots(furuta_policy):
    whole = record_run(furuta_policy, seconds=40).read_bytes()
    Path("cut.mcap").write_bytes(whole[:-200])
    Path("empty.mcap").write_bytes(b"")
    result = report("cut.mcap")
    assert result.ticks > 100
    assert "covers only the part that was logged" in result.notes[0]
    for command in (report, identify):
        with pytest.raises(InputError, match="is empty"):
            command("empty.mcap")
        with pytest.raises(InputError, match="on a different robot from balancer"):
            command("cut.mcap", task="balancer")
    with pytest.raises(InputError, match="too short to fit"):
        identify(record_run(furuta_policy, seconds=1))
    with pytest.raises(InputError, match="dry run"):
        identify(record_run(furuta_policy, dry_run=True))


def test_identify_writes_nothing_from_a_miswired_robot_and_checks_the_task_before_moving(
    furuta_policy, furuta_file
):
    with pytest.raises(InputError, match=r"miswired robot\. The sensor pendulum reads backwards"):
        identify(record_run(furuta_policy, {"flip": "pendulum"}), out="fitted")
    assert not Path("fitted").exists()
    with worn("furuta") as (options, plant), pytest.raises(InputError, match="nowhere"):
        identify(furuta_file, task="nowhere", **options)
    assert plant.episodes == []


def test_a_robot_with_no_joint_sensor_is_reported_with_a_note_and_not_identified():
    folder = make_slider("slider")
    edit(folder / "slider.xml", '<joint name="pole"', '<site name="imu"/><joint name="pole"')
    encoders = ROBOT[ROBOT.index("[sensors.cart]") : ROBOT.index("[actuators.motor]")]
    edit(folder / "robot.toml", encoders, '[sensors.imu]\nkind = "imu"\nsite = "imu"\n')
    policy = from_onnx(make_idle_actor(folder, "actor.onnx"), folder, "idle.onnx").policy
    with worn(folder) as (options, plant):
        with pytest.raises(InputError, match="no sensor of a joint's position"):
            identify(policy, task=folder, **options)
        assert plant.episodes == []
        log = run(policy, seconds=1, preflight=False, **options).log
    assert "wrong physics were not tested" in report(log, task=folder).notes[0]


@settings(max_examples=20)
@given(st.integers(1, 200_000), st.floats(0, 1))
def test_thinning_keeps_any_spike_and_both_ends(length, where):
    values = np.zeros(length)
    values[spike := round(where * (length - 1))] = 1
    time_s, kept = thinned(np.arange(length), values)
    assert time_s[kept.argmax()] == spike
    assert (time_s[0], time_s[-1]) == (0, length - 1)
    assert len(kept) <= 4 * WHOLE_TICKS


def test_identify_recovers_the_true_parameters_and_training_uses_them(furuta_policy, robot_folder):
    rig = {"lag_s": 0.03, "friction": 5, "motor_gain": 0.75, "mass": 1}
    with worn("furuta", rig) as (options, plant):
        log = excite(furuta_policy, seconds=20, **options).log
    ticks = list(Log(log))
    assert 1 < max(abs(each["action"]["motor"]) for each in ticks) <= 2
    assert max(abs(each["observation"]["arm"]) for each in ticks) < 3

    found = identify([log], task=robot_folder)
    by_name = {each.name: each for each in found.parameters}
    delay_s = plant.physics.batch.expand("actuator_delay")[0, 0]
    assert by_name["delay_s"].value == pytest.approx(delay_s, abs=0.002)
    assert by_name["motor.gain"].value == pytest.approx(0.75, rel=0.06)
    assert by_name["arm.damping"].value == pytest.approx(5e-4, rel=0.15)
    assert (by_name["arm.damping"].pinned, by_name["pendulum.friction"].pinned) == (True, False)
    assert all(after < before / 5 for before, after in found.held_out_error.values())

    env = load_task(robot_folder).make_env(64, 0)
    env.reset()
    drawn = env.physics.batch.expand
    assert drawn("actuator_delay").mean() == pytest.approx(delay_s, abs=0.003)
    assert drawn("dof_damping")[:, 0].mean() == pytest.approx(5e-4, rel=0.2)
    assert drawn("actuator_gainprm")[:, 0, 0].mean() == pytest.approx(0.75 * 0.005, rel=0.08)
    assert robot_folder / "identified.toml" in load_task(robot_folder).files()
    edit(robot_folder / "identified.toml", "[joints.arm]", "[joints.am]")
    with pytest.raises(InputError, match=r"identified\.toml: joints: .* did you mean 'arm'"):
        load_task(robot_folder)


def test_init_starts_from_a_runs_weights_and_refuses_other_shapes(furuta_run, robot_folder):
    started = train(robot_folder, init=furuta_run, steps=1)
    weights = (
        checkpoint.load_actor(x / "last.safetensors")[1].weights for x in (furuta_run, started.run)
    )
    assert torch.equal(*weights)
    assert started.score > 300
    with pytest.raises(InputError, match="which --init can't change"):
        train(robot_folder, init=furuta_run, settings={"hidden": 8})
    edit(robot_folder / "robot.toml", "[simulation]", "[features]\nhistory = 1\n[simulation]")
    with pytest.raises(InputError, match=r"the task has arm\[-1\]"):
        train(robot_folder, init=furuta_run)
