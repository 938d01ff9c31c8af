"""Test the commands as processes: their output, exit status and response to signals."""

import json
import math
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from altering import altered_policy
from helpers import VERSION_1, read_trace, sim2wire, started, wait_for
from typer.testing import CliRunner

from sim2wire.cli import app

WORKSTATION_PACKAGES = ["torch", "gymnasium", "mujoco", "onnx", "tqdm"]


def on_a_board(*arguments):
    """Run a command as if only the base install were there."""
    absent = dict.fromkeys(WORKSTATION_PACKAGES)
    code = f"import sys; sys.modules.update({absent}); import sim2wire.__main__"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.real_time
def test_the_demo_balances_in_real_time():
    finished = sim2wire("demo", "--json", "--seed", 1)
    result = json.loads(finished.stdout)
    assert (finished.returncode, result["balanced"]) == (0, True), finished.stderr
    assert result["held_s"] >= 5
    assert result["run"]["ticks"] + result["run"]["missed"] == 500
    assert Path(result["policy"]).is_file()


def test_train_export_and_eval_print_json():
    trained = sim2wire(
        "train", "CartPole-v1", "--steps=1k", "--until=1e6", "--set", "hidden=8,8", "--json"
    )
    result = json.loads(trained.stdout)
    assert (trained.returncode, result["reached"]) == (0, False)
    assert result["steps"] >= 1000
    assert min(result["score"], result["train_seconds"]) > 0
    policy = json.loads(sim2wire("export", result["run"], "--json").stdout)["policy"]
    assert 8 <= json.loads(sim2wire("eval", policy, "--json").stdout)["score"] <= 500


def test_the_board_runs_a_policy_without_the_workstations_packages(furuta_file):
    assert "motor: -4 to 4 V, safe state brake" in on_a_board("inspect", furuta_file).stdout
    began_s = time.time()
    with started("mock", "furuta", "--link=port", "--lockstep", "--trace=trace", "--json") as mock:
        wait_for(Path("port").exists)
        ran = on_a_board("run", furuta_file, "--port=port", "--seconds=10", "--yes", "--json")
        mock.send_signal(signal.SIGINT)
        report = json.loads(mock.communicate()[0])
    result = json.loads(ran.stdout)
    assert (ran.returncode, result["ticks"], result["missed"], result["stopped_by"]) == (
        0,
        500,
        0,
        "time",
    )
    assert "100 ms, motor brakes" in ran.stderr
    assert (mock.returncode, report["episodes"][-1]["success"]) == (0, True)
    assert report["score"] > 350
    assert not Path("port").is_symlink()

    trace = read_trace("trace")
    last_armed = max(index for index, period in enumerate(trace) if period["armed"])
    balancing, stopped = trace[last_armed : last_armed + 2]
    assert set(stopped) == {"t", "armed", "command", "sensors", "reading"}
    assert began_s < stopped["t"] < time.time()
    assert (balancing["armed"], stopped["armed"], stopped["command"]) == (True, False, [0])
    assert math.cos(balancing["sensors"][1]) < -0.96


@pytest.mark.parametrize("command", ["demo", "train furuta", "eval x", "export x", "mock furuta"])
def test_a_missing_extra_prints_the_line_that_installs_it(command):
    finished = on_a_board(*command.split())
    assert finished.returncode == 2
    assert finished.stderr.endswith('pip install "sim2wire[train]"\n')


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run POLICY --port absent --yes", "There is no port absent"),
        ("run POLICY --port notes.txt --yes", "can't be opened as a serial port"),
        ("run POLICY --port absent --seconds -1", "above 0"),
        ("run notes.txt --port absent", "not an ONNX file"),
        ("inspect absent.onnx", "Can't read absent.onnx"),
        ("inspect .", "is a folder"),
        ("train furuta --set gamma", "KEY=VALUE"),
        ("export .", "is not a run"),
        ("eval POLICY --video film.avi", ".mp4 or .gif"),
        ("run POLICY --port absent --log notes.txt", "name must end in .mcap"),
        ("run POLICY --port absent --provider cuda", "can't use cuda"),
        ("run POLICY --port socket://robot.invalid:7000", "not a loopback socket"),
        ("replay notes.txt POLICY", "not a log"),
        ("mock furuta --fault corupt=0.1", "did you mean 'corrupt'?"),
        ("mock furuta --link notes.txt", "exists already"),
    ],
)
def test_bad_input_is_one_line_and_status_2(furuta_file, command, words):
    Path("notes.txt").write_text("my notes")
    finished = sim2wire(
        *[furuta_file if word == "POLICY" else word for word in command.split()], "--json"
    )
    assert finished.returncode == 2
    assert finished.stderr.splitlines() == [json.loads(finished.stdout)["error"]]
    assert words in finished.stderr
    assert Path("notes.txt").read_text() == "my notes"


def test_an_environment_in_this_folder_works_and_its_chatter_stays_off_stdout():
    Path("my_module.py").write_text(
        "import toy_envs\ntoy_envs.register('Mine', toy_envs.Counter)\n"
    )
    script = Path(sys.executable).with_name("sim2wire")
    finished = subprocess.run(
        [script, "train", "my_module:Mine-v0", "--steps=1", "--json"], capture_output=True
    )
    assert json.loads(finished.stdout)["score"] == 10


CONTROL_CHARACTERS = "\x1b]0;title\x07\x9b2J\r\u202e"


def test_a_files_text_cannot_control_the_terminal():
    def in_the_provenance(metadata):
        metadata["provenance"].update(task=CONTROL_CHARACTERS, algorithm="ppo\nforged")

    shown = CliRunner().invoke(app, ["inspect", str(altered_policy("a.onnx", in_the_provenance))])
    altered_policy("b.onnx", lambda metadata: metadata.update({CONTROL_CHARACTERS: 1}))
    refused = CliRunner().invoke(app, ["inspect", "b.onnx"])
    log_a_line = (
        "import atexit, logging, sys\n"
        "atexit.register(logging.getLogger('sim2wire.any').info, '%s', sys.argv.pop())\n"
        "import sim2wire.__main__"
    )
    command = [sys.executable, "-c", log_a_line, "--version", CONTROL_CHARACTERS]
    logged = subprocess.run(command, capture_output=True).stderr.decode()
    for said in (shown.output, refused.output, logged):
        assert r"\x1b]0;title\x07\x9b2J\r\u202e" in said
    assert "\nforged" not in shown.output


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("inspect ~/absent.onnx", "Can't read HOME/absent.onnx"),
        ("run ~/p.onnx --port=~/port --yes", "no port HOME/port"),
        ("run ~/p.onnx --port board=~/port --yes", "no port HOME/port"),
        ("run ~/p.onnx --port=board=~/port --yes", "no port HOME/port"),
        ("mock furuta --link=~/p.onnx", "HOME/p.onnx exists already"),
        ("eval ~/p.onnx --task=~", "The folder HOME has no robot.toml"),
        ("train furuta --out=~", "HOME is not empty"),
        ("import ~/p.onnx furuta -o~/p.txt", "called HOME/p.txt"),
        ("inspect ./~/p.onnx", "Can't read ~/p.onnx"),
    ],
)
def test_a_tilde_is_the_home_folder(command, words, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    shutil.copy(VERSION_1 / "furuta.onnx", home / "p.onnx")
    if "train" in command:
        command += " --steps=1"
    if "mock" in command:
        Path("~").write_text("This makes a mock that doesn't expand ~ fail instead of hanging.")
    assert words.replace("HOME", str(home)) in CliRunner().invoke(app, command).output


@pytest.mark.parametrize("command", ["train", "compare --algo=ppo", "sweep"])
def test_steps_may_be_written_as_people_write_them(command):
    for count in ("1e6", "2M"):
        said = CliRunner().invoke(app, f"{command} nowhere --steps {count}")
        assert "There is no task 'nowhere'" in said.output
    said = CliRunner().invoke(app, f"{command} nowhere --steps 1.5 --json")
    assert said.exit_code == 2
    assert '{"error": "--steps: ' in said.output
