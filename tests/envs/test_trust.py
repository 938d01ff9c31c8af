"""A policy or a log from a stranger runs no code that the user has not named."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from altering import altered_policy, write_log
from helpers import VERSION_1

from sim2wire.analysis import check, evaluate, identify, report, stress, view
from sim2wire.export import export
from sim2wire.runtime import Log
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot_file import BUNDLED

MARKER_CODE = "\nopen('code_ran', 'w').close()\n"


def copy_robot_with_marker(robot, folder):
    shutil.copytree(BUNDLED[robot], folder)
    with Path(folder, "task.py").open("a") as file:
        file.write(MARKER_CODE)


def policy_naming(task):
    return altered_policy("policy.onnx", lambda metadata: metadata["provenance"].update(task=task))


@pytest.mark.parametrize("command", [evaluate, view, stress])
@pytest.mark.parametrize(
    "task", ["./robot", "Pendulum-v1", "stranger:CartPole-v1", "pack.age:X-v0"]
)
def test_a_policy_runs_no_code_that_it_names(command, task, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    copy_robot_with_marker("furuta", "robot")
    copy_robot_with_marker("furuta", "Pendulum-v1")  # A folder may hide behind a registered id.
    Path("stranger.py").write_text(MARKER_CODE)
    Path("pack").mkdir()
    Path("pack/__init__.py").write_text(MARKER_CODE)
    with pytest.raises(InputError, match=r"would run its code.*--task"):
        command(policy_naming(task))
    assert not Path("code_ran").exists()


def test_a_log_runs_no_code_that_it_names():
    copy_robot_with_marker("arm", "robot")
    log = Log(VERSION_1 / "arm.mcap")
    log.header["policy"]["provenance"]["task"] = "./robot"
    write_log("sent.mcap", log.header, list(log)[:20], log.ending)
    assert "--task" in "".join(report("sent.mcap").notes)
    with pytest.raises(InputError, match="would run its code"):
        identify("sent.mcap")
    assert not Path("code_ran").exists()


@pytest.mark.parametrize("command", [evaluate, export])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"task": "stranger:CartPole-v1", "robot_folder": None}, "would run its code"),
        ({"task": "./robot", "robot_folder": None}, "would run its code"),
        ({"robot_folder": "../robot"}, "must be inside the run"),
    ],
)
def test_a_run_runs_no_code_from_outside_its_folder(command, changes, words):
    copy_robot_with_marker("furuta", "robot")
    Path("stranger.py").write_text(MARKER_CODE)
    config = Path(shutil.copytree(VERSION_1 / "furuta_dqn_run", "run"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(InputError, match=words):
        command("run")
    assert not Path("code_ran").exists()


def test_a_task_that_the_user_named_loads_later_but_its_namesake_does_not(monkeypatch):
    copy_robot_with_marker("furuta", "mine/robot")
    copy_robot_with_marker("furuta", "download/robot")
    policy = policy_naming("./robot").absolute()
    check("mine/robot")
    monkeypatch.chdir("download")
    with pytest.raises(InputError, match="would run its code"):
        evaluate(policy)
    assert not Path("code_ran").exists()
    # As in a new process.
    monkeypatch.setattr("sim2wire.envs.trust._trusted_in_this_process", set())
    monkeypatch.chdir("../mine")
    assert evaluate(policy, episodes=1).episodes == 1


def test_a_module_is_trusted_by_its_place(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    policy = policy_naming("namesake:CartPole-v1").absolute()
    for folder in ("mine", "download"):
        Path(folder).mkdir()
        Path(folder, "namesake.py").write_text(MARKER_CODE)
    monkeypatch.chdir("mine")
    check("namesake:CartPole-v1")
    with pytest.raises(InputError, match="is not what the policy was trained on"):
        evaluate(policy)
    # As in a new process, in another folder.
    del sys.modules["namesake"]
    sys.path.remove(str(Path.cwd()))
    monkeypatch.chdir("../download")
    with pytest.raises(InputError, match="would run its code"):
        evaluate(policy)
    assert not Path("code_ran").exists()


def test_naming_a_task_works_with_no_home_folder(monkeypatch):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setattr(Path, "home", no_home)
    copy_robot_with_marker("furuta", "robot")
    with pytest.raises(InputError, match="would run its code"):
        evaluate(policy_naming("./robot"))
    check("./robot")
    assert evaluate("policy.onnx", episodes=1).episodes == 1
