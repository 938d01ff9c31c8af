"""The example plug-in, built and installed by pip, used through the commands as a user would."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, doc_text, edit, shell, sim2wire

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


def page_commands(package, *words):
    """The plug-in page's commands that contain one of `words`, for this copy of the example."""
    lines = re.findall(r"(?m)^\$ (.*)", doc_text("plug-ins.md"))
    script = "\n".join(line for line in lines if any(word in line for word in words))
    return script.replace("examples/rangefinder", shlex.quote(str(package)))


@pytest.fixture(scope="module")
def policy(package):
    with pytest.MonkeyPatch.context() as monkeypatch:
        put_on_the_path(package, monkeypatch)
        monkeypatch.chdir(package)
        shell(page_commands(package, "sim2wire train", "sim2wire export"))
    return package / "cart.onnx"


def test_it_passes_the_contract_tests(package, installed):
    assert "2 passed" in shell(page_commands(package, "pytest"))


def test_the_pages_code_comes_from_the_example():
    files = [x for x in (ROOT / "examples/rangefinder").rglob("*") if x.suffix in (".py", ".toml")]
    blocks = re.findall(r"(?ms)^( *)```(?:py|toml)\n(.*?)^ *```", doc_text("plug-ins.md"))
    assert len(blocks) == 5
    for indent, block in blocks:
        code = re.sub(f"(?m)^{indent}", "", block)
        assert any(code in file.read_text() for file in files), code


def test_the_policy_names_its_plug_ins_and_the_columns_of_its_state(policy, installed):
    metadata = result_of("inspect", policy)
    assert metadata["tolerances"]["success"] > 0.9
    assert metadata["state_names"] == ["wall.previous", "wall.speed"]
    assert [(each["name"], each["package"]) for each in metadata["plugins"]] == [
        ("text_rangefinder", "sim2wire-rangefinder"),
        ("rangefinder", "sim2wire-rangefinder"),
    ]


@pytest.mark.real_time
def test_the_cart_parks_through_the_plug_ins_own_driver(package, policy, installed):
    shutil.copy(policy, ".")
    start_mock = page_commands(package, "sim2wire mock").replace(" &", " --json >mock.json &")
    wait_for_mock = "until [ -e cart-front ]; do sleep 0.1; done"
    shell("\n".join([start_mock, wait_for_mock, page_commands(package, "sim2wire run", "kill")]))
    preflight, *_, parking = json.loads(Path("mock.json").read_text())["episodes"]
    assert (preflight["success"], parking["success"]) == (False, True)


def test_the_cart_parks_with_the_generic_mock(package, policy, installed):
    with MockDevice(package / "cart", lockstep=True) as device:
        assert device.port["front"].startswith("mock:")
        options = [*port_options(device), "--yes", "--seconds=4", "--log=run.mcap"]
        result = result_of("run", policy, *options)
        preflight, *_, parking = device.finish().episodes
    assert (result["stopped_by"], result["stop_confirmed"]) == ("time", True), result
    assert (preflight.success, parking.success) == (False, True)
    assert result_of("replay", "run.mcap", policy)["reproduced"]


def test_preflight_and_the_guard_watch_the_new_sensor(package, policy, installed):
    with MockDevice(package / "cart", lockstep=True, faults={"dead": "wall"}) as device:
        result = result_of("preflight", policy, *port_options(device), "--yes")
    assert not result["passed"]
    assert result["findings"]

    with MockDevice(package / "cart", lockstep=True, faults={"jump": "wall"}) as device:
        options = [*port_options(device), "--yes", "--no-preflight", "--seconds=4"]
        result = result_of("run", policy, *options, "--log=run.mcap")
    assert result["stopped_by"] == "sensor"
    assert "The reading wall is" in result["fault"]
    assert result_of("report", "run.mcap", "--task", package / "cart")["stopped_by"] == "sensor"


def test_the_operator_is_warned_that_the_cart_starts_at_once(package, policy, installed):
    with MockDevice(package / "cart", lockstep=True) as device:
        options = [*port_options(device), "--yes", "--no-preflight", "--seconds=0.1"]
        assert "Keep clear" in sim2wire("run", policy, *options).stderr


def test_a_policy_whose_plug_in_is_missing_says_what_to_install(policy):
    finished = sim2wire("run", policy, "--port=absent", "--yes")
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
        ("devices.front", "devices.board", "'board' is reserved for the microcontroller"),
        ('site = "lens"', 'site = "lense"', "has no site 'lense'; did you mean 'lens'?"),
    ],
)
def test_a_mistake_in_robot_toml_is_named(package, installed, old, new, words):
    shutil.copytree(package / "cart", "cart")
    edit(Path("cart/robot.toml"), old, new)
    command = "firmware" if "site" not in words else "check"
    arguments = ["--out", "sketch"] if command == "firmware" else []
    assert words in result_of(command, "cart", *arguments)["error"]
