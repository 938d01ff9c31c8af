"""What users stored with the first release opens, resumes, replays and runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import VERSION_1, serving

from sim2wire.analysis import evaluate, report
from sim2wire.envs import load_task, mock
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.export import export
from sim2wire.firmware import firmware
from sim2wire.runtime import Log, Policy, inspect, replay, run
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.policy_file.metadata import TOLERANCE, disagreement
from sim2wire.train import train


def stored(name):
    copy = shutil.copytree if (VERSION_1 / name).is_dir() else shutil.copy
    return Path(copy(VERSION_1 / name, name))


def run_on_a_mock(policy, robot, faults=None, setpoints=None, **options):
    """Return the result, and the mock's own account of the policy's episode."""
    plant, simulated_robot = make_simulated_robot(load_task(robot), faults or {}, 0, lockstep=True)
    if setpoints:
        plant.setpoints = [np.concatenate([np.ravel(x) for x in setpoints.values()]).tolist()]
    with serving(simulated_robot) as ports:
        result = run(VERSION_1 / policy, ports, yes=True, setpoints=setpoints, **options)
    return result, plant.episodes[-1]


@pytest.mark.parametrize("name", ["balancer", "arm", "furuta_dqn"])
def test_a_run_exports_the_controller_that_it_trained_and_then_resumes(name):
    folder, before = stored(f"{name}_run"), Policy.load(VERSION_1 / f"{name}.onnx").metadata
    exported, test = Policy.load(export(folder).policy), before.self_test
    assert exported.metadata.robot == before.robot
    assert (exported.metadata.inputs, exported.metadata.outputs) == (before.inputs, before.outputs)
    action, state = exported(np.float32(test.observation), np.float32(test.state))
    assert disagreement(action, test.action, before.action_spans) <= TOLERANCE
    assert disagreement(state, test.next_state, before.state_spans) <= TOLERANCE

    curves = (folder / "curves.csv").read_text()
    steps = int(curves.splitlines()[-1].partition(",")[0])
    settings = {"eval_episodes": 1}
    resumed = train(
        before.provenance.task, out=folder, resume=True, steps=steps + 1, settings=settings
    )
    assert resumed.steps > steps
    assert (folder / "curves.csv").read_text().startswith(curves)


def test_a_policy_with_an_imu_passes_its_preflight_and_balances():
    setpoints = {"speed": 0.1, "turn": 0}
    result, episode = run_on_a_mock("balancer.onnx", "balancer", setpoints=setpoints, seconds=10)
    assert (result.stopped_by, episode.success) == ("time", True)


def test_a_policy_and_a_calibration_for_servos_reach_a_target():
    calibration, setpoints = stored("arm_calibration.json"), {"target": [0.2, 0, 0.12]}
    options = {"calibration": calibration, "seconds": 8, "preflight": False}
    result, episode = run_on_a_mock("arm.onnx", "arm", setpoints=setpoints, **options)
    assert (result.stopped_by, episode.success) == ("time", True)


def test_a_boards_calibration_still_corrects_its_reversed_encoder():
    options = {"calibration": stored("board_calibration.json"), "seconds": 10}
    result, episode = run_on_a_mock("furuta.onnx", "furuta", {"flip": "pendulum"}, **options)
    assert (result.stopped_by, episode.success) == ("time", True)


def test_an_old_pass_is_left_alone_and_the_preflight_is_repeated():
    """It doesn't say which model it was for, or whether it left anything in doubt."""
    folder = Path(shutil.copytree(VERSION_1 / "preflights", "state/sim2wire/preflights"))
    (old,) = folder.iterdir()
    result, _ = run_on_a_mock("furuta.onnx", "furuta", seconds=0.1)
    assert (result.stopped_by, old.exists(), len(list(folder.iterdir()))) == ("time", True, 2)


def test_a_policy_is_inspected_and_scored():
    assert inspect(VERSION_1 / "furuta.onnx")["format"] == 1
    assert evaluate(VERSION_1 / "furuta.onnx", episodes=4).success == 1


@pytest.mark.parametrize(("name", "stopped_by"), [("arm", "time"), ("balancer", "link")])
def test_a_log_is_read_whole_and_replayed(name, stopped_by):
    log = Log(VERSION_1 / f"{name}.mcap")
    assert len(list(log)) == log.ending["ticks"] > 90
    result = replay(log.path, VERSION_1 / f"{name}.onnx")
    assert (result.reproduced, result.same_policy, result.stopped_by) == (True, True, stopped_by)


def test_a_logs_fault_is_reported():
    assert report(VERSION_1 / "balancer.mcap").causes[0].kind == "link"


def test_identified_figures_take_the_place_of_the_models(robot_folder):
    shutil.copy(VERSION_1 / "identified.toml", robot_folder)
    assert f"damping = {load_task(robot_folder).model.model.dof_damping[0]:.4g}" in (
        (VERSION_1 / "identified.toml").read_text()
    )


def test_train_and_mock_say_that_they_use_identified_figures(robot_folder, caplog):
    shutil.copy(VERSION_1 / "identified.toml", robot_folder)
    train(robot_folder, algo="ppo", steps=1, settings={"envs": 2, "eval_episodes": 1})
    mock(robot_folder, stop=StopRequest(requested=True))
    assert caplog.text.count("identified.toml override the model's own") == 2


def test_a_sketch_is_brought_up_to_date_and_keeps_its_identity():
    folder = stored("pendulum_sketch")
    identity = json.loads((folder / ".sim2wire.json").read_text())["identity"]
    assert firmware("furuta", folder).kept == []
    assert identity in (folder / "robot.h").read_text()


def test_a_sweeps_best_settings_train():
    trained = train("CartPole-v1", config=VERSION_1 / "sweep/best.toml", steps=1)
    settings = json.loads((trained.run / "config.json").read_text())["settings"]
    assert f"= {settings['learning_rate']}" in (VERSION_1 / "sweep/best.toml").read_text()
