"""The example plug-in, built and installed by pip, used through the commands as a user would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, edit, sim2wire

from sim2wire.envs import MockDevice

PIP_INSTALL = ["-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-cache-dir"]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """A copy of the example. It is installed in `site` beside it, where only these tests look."""
    folder = tmp_path_factory.mktemp("plug-in")
    copy = Path(shutil.copytree(ROOT / "examples/rangefinder", folder / "rangefinder"))
    options = ["--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, *PIP_INSTALL, *options, copy], check=True)
    shutil.rmtree(copy / "sim2wire_rangefinder")
    return copy


def put_on_the_path(package, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(package.parent / "site"), prepend=os.pathsep)


@pytest.fixture
def installed(package, monkeypatch):
    put_on_the_path(package, monkeypatch)


def result_of(*arguments):
    finished = sim2wire(*map(str, arguments), "--json")
    assert finished.stdout, finished.stderr
    return json.loads(finished.stdout)


def port_options(device):
    return [f"--port={name}={port}" for name, port in device.port.items()]


@pytest.fixture(scope="module")
def exported(package):
    with pytest.MonkeyPatch.context() as monkeypatch:
        put_on_the_path(package, monkeypatch)
        trained = result_of("train", package / "cart", "--until=82", "--out", package / "run")
        assert trained["reached"], trained
        return result_of("export", package / "run", "-o", package / "cart.onnx")


def test_it_passes_the_contract_tests(package, installed):
    command = [sys.executable, "-m", "pytest", package / "test_contracts.py"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert "2 passed" in finished.stdout, finished.stdout


def test_the_policy_names_its_plug_ins_and_the_columns_of_its_state(exported, installed):
    metadata = result_of("inspect", exported["policy"])
    assert exported["success"] > 0.9
    assert metadata["state_names"] == ["wall.previous", "wall.speed"]
    assert [(each["name"], each["package"]) for each in metadata["plugins"]] == [
        ("text_rangefinder", "sim2wire-rangefinder"),
        ("rangefinder", "sim2wire-rangefinder"),
    ]


@pytest.mark.parametrize(
    "lockstep",
    [
        pytest.param(True, id="generic mock"),
        pytest.param(False, id="its own mock", marks=pytest.mark.real_time),
    ],
)
def test_the_cart_passes_its_preflight_and_parks(package, exported, installed, lockstep):
    with MockDevice(package / "cart", lockstep=lockstep) as device:
        assert device.port["front"].startswith("mock:") == lockstep
        options = [*port_options(device), "--yes", "--seconds=4", "--log=run.mcap"]
        result = result_of("run", exported["policy"], *options)
        episodes = device.finish().episodes
    assert (result["stopped_by"], result["stop_confirmed"]) == ("time", True), result
    assert len(episodes) > 1
    assert episodes[-1].success
    assert result_of("replay", "run.mcap", exported["policy"])["reproduced"]


def test_preflight_and_the_guard_watch_the_new_sensor(package, exported, installed):
    with MockDevice(package / "cart", lockstep=True, faults={"dead": "wall"}) as device:
        result = result_of("preflight", exported["policy"], *port_options(device), "--yes")
    assert not result["passed"]
    assert result["findings"]

    with MockDevice(package / "cart", lockstep=True, faults={"jump": "wall"}) as device:
        options = [*port_options(device), "--yes", "--no-preflight", "--seconds=4"]
        result = result_of("run", exported["policy"], *options, "--log=run.mcap")
    assert result["stopped_by"] == "sensor"
    assert "The reading wall is" in result["fault"]
    assert result_of("report", "run.mcap", "--task", package / "cart")["stopped_by"] == "sensor"


def test_a_policy_whose_plug_in_is_missing_says_what_to_install(exported):
    finished = sim2wire("run", exported["policy"], "--port=absent", "--yes")
    assert finished.returncode == 2
    assert "the driver 'text_rangefinder' and the sensor kind 'rangefinder'" in finished.stderr
    assert finished.stderr.strip().endswith("pip install sim2wire-rangefinder")


def test_a_robot_whose_plug_in_is_missing_says_so(package):
    error = result_of("check", package / "cart")["error"]
    assert "sensors.wall.kind: There is no sensor kind 'rangefinder'" in error
    assert "install that plug-in" in error


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('["wall"]', '["wal"]', "there is no sensor or actuator 'wal'; did you mean 'wall'?"),
        ('["wall"]', '["wall", "motor"]', "devices.front: this device has one distance sensor"),
        ('["wall"]', '["wall"]\nbaud = 1200', "devices.front.baud must be 3750 or more"),
        ('"text_rangefinder"', '"mcu"', "devices.front.driver: There is no driver 'mcu'"),
        ("devices.front", "devices.board", "'board' is the microcontroller"),
        ('site = "lens"', 'site = "lense"', "has no site 'lense'; did you mean 'lens'?"),
    ],
)
def test_a_mistake_in_robot_toml_is_named(package, installed, old, new, words):
    shutil.copytree(package / "cart", "cart")
    edit(Path("cart/robot.toml"), old, new)
    command = "firmware" if "site" not in words else "check"
    arguments = ["--out", "sketch"] if command == "firmware" else []
    assert words in result_of(command, "cart", *arguments)["error"]
