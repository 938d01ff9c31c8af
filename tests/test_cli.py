"""The commands as processes: their output, their exit status, and what signals do to them."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import read_trace, served, sim2wire, started, wait_for

from sim2wire.envs import load_task

WORKSTATION_PACKAGES = ["torch", "gymnasium", "mujoco", "onnx", "tqdm"]


def on_a_board(*arguments):
    """Run a command as if only the base install were there."""
    absent = dict.fromkeys(WORKSTATION_PACKAGES)
    code = f"import sys; sys.modules.update({absent}); import sim2wire.__main__"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def cartpole_file(tmp_path_factory):
    run = tmp_path_factory.mktemp("cartpole")
    trained = sim2wire(
        "train",
        "CartPole-v1",
        "--steps=1000",
        "--until=1e6",
        "--set",
        "hidden=8,8",
        "--out",
        run,
        "--json",
    )
    result = json.loads(trained.stdout)
    assert (trained.returncode, result["reached"]) == (0, False)
    assert result["steps"] >= 1000
    assert min(result["score"], result["train_seconds"]) > 0
    return json.loads(sim2wire("export", run, "--json").stdout)["policy"]


@pytest.fixture(scope="module")
def cartpole_mock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mock")
    with started("mock", "CartPole-v1", "--link", folder / "port", "--trace", folder / "trace"):
        wait_for((folder / "port").exists)
        yield folder / "port", folder / "trace"


def test_the_demo_balances_in_real_time():
    finished = sim2wire("demo", "--json", "--seed", 1)
    result = json.loads(finished.stdout)
    assert (finished.returncode, result["balanced"]) == (0, True), finished.stderr
    assert result["held_s"] >= 5
    assert result["run"]["ticks"] + result["run"]["missed"] == 500
    assert Path(result["policy"]).is_file()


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
    assert "100 ms, it brakes" in ran.stderr
    assert (mock.returncode, report["episodes"][0]["success"]) == (0, True)
    assert report["score"] > 350
    assert not Path("port").is_symlink()

    *_, balancing, stopped = read_trace("trace")
    assert set(stopped) == {"t", "armed", "command", "sensors"}
    assert began_s < stopped["t"] < time.time()
    assert (balancing["armed"], stopped["armed"], stopped["command"]) == (True, False, [0])
    assert math.cos(balancing["sensors"][1]) < -0.96


@pytest.mark.parametrize("command", ["demo", "train furuta", "eval x", "export x", "mock furuta"])
def test_a_missing_extra_prints_the_line_that_installs_it(command):
    finished = on_a_board(*command.split())
    assert finished.returncode == 2
    assert finished.stderr.endswith('pip install "sim2wire[train]"\n')


@pytest.mark.parametrize(
    "ending",
    [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL],
    ids=lambda each: each.name,
)
def test_the_device_stops_however_the_host_ends(cartpole_file, cartpole_mock, ending):
    port, trace = cartpole_mock
    with started("run", cartpole_file, "--port", port, "--yes", "--json") as host:
        wait_for(lambda: any(line["armed"] for line in read_trace(trace)[-1:]))
        host.send_signal(ending)
        stdout, _ = host.communicate()
    wait_for(lambda: not read_trace(trace)[-1]["armed"])
    if ending != signal.SIGKILL:
        result = json.loads(stdout)
        assert (host.returncode, result["stopped_by"], result["stop_confirmed"]) == (
            0,
            "interrupt",
            True,
        )


def test_an_unplug_is_a_fault(cartpole_file):
    with served(load_task("CartPole-v1").make_plant(0)) as (port, periods):
        command = [
            sys.executable,
            "-m",
            "sim2wire",
            "run",
            cartpole_file,
            "--port",
            port,
            "--yes",
            "--json",
        ]
        host = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: periods and periods[-1].armed)
    stdout, stderr = host.communicate()
    assert (host.returncode, json.loads(stdout)["stopped_by"]) == (1, "link")
    assert "check the cable" in stderr
    assert "Traceback" not in stderr


@pytest.mark.parametrize(
    ("answer", "status", "moves"), [(b"y\n", 0, True), (b"\n", 0, False), (None, 2, False)]
)
def test_run_asks_before_it_arms(cartpole_file, answer, status, moves):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer or b"y\n")
    with served(load_task("CartPole-v1").make_plant(0)) as (port, periods):
        stdin = terminal if answer else subprocess.DEVNULL
        finished = sim2wire("run", cartpole_file, "--port", port, "--seconds=1", stdin=stdin)
    os.close(keyboard)
    os.close(terminal)
    assert (finished.returncode, any(each.armed for each in periods)) == (status, moves)
    assert ("Arm it?" if answer else "pass --yes") in finished.stderr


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
        ("mock furuta --link notes.txt", "exists already"),
    ],
)
def test_bad_input_is_one_sentence_and_status_2(furuta_file, command, words):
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
