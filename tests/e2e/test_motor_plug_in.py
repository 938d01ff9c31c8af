"""A robot whose motor and joints come from a plug-in is as safe as one with built-in parts."""

import dataclasses
import os
import shutil
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import motor_plug_in
import pytest
from helpers import edit
from motor_plug_in import MagneticEncoder, TextMotor
from slider import make_slider
from worn import WEAR, worn

from sim2wire._util import registry
from sim2wire.envs import MockDevice, load_task
from sim2wire.export import export
from sim2wire.firmware import firmware
from sim2wire.hardware.device import read_with_retries
from sim2wire.runtime import Log, preflight, run
from sim2wire.runtime.connection import connect
from sim2wire.sensors.encoder.simulation import EncoderSimulation
from sim2wire.spec.channels import SensorChannel
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.sensor import Sensor
from sim2wire.testing.drivers import check_driver
from sim2wire.testing.sensors import check_sensor
from sim2wire.train import train

BRIEFLY = {"seconds": 0.1, "preflight": False}
DEVICE = '[devices.drive]\ndriver = "text_motor"\nchannels = ["cart", "motor"]\n\n[simulation]'


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """Install the plug-in for this process and its children, as pip would."""
    site = tmp_path_factory.mktemp("site")
    shutil.copy(motor_plug_in.__file__, site)
    (info := site / "motor_plug_in-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: motor-plug-in\nVersion: 1\n")
    (info / "entry_points.txt").write_text(motor_plug_in.ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        registry._installed.cache_clear()
        yield
    registry._installed.cache_clear()


@pytest.fixture(scope="module")
def robot(installed, tmp_path_factory):
    """The cart and its motor are on the plug-in's device. The pole's encoder is on the board."""
    folder = make_slider(tmp_path_factory.mktemp("robot") / "slider")
    toml = folder / "robot.toml"
    edit(toml, 'kind = "encoder"\njoint = "pole"', 'kind = "magnetic"\njoint = "pole"')
    edit(toml, "[simulation]", DEVICE)
    edit(toml, "rate_hz = 50", "rate_hz = 20\nwatchdog_s = 0.4\nstart.still_s = 0.1")
    edit(toml, "max_speed = 0.2", "max_speed = 1")
    return folder


@pytest.fixture(scope="module")
def policy(robot):
    settings = {"envs": 2, "hidden": 4}
    trained = train(robot, algo="ppo", steps=1, settings=settings, out=robot.parent / "run")
    return export(trained.run).policy


@contextmanager
def generic_mock(robot):
    with worn(robot) as (options, plant):
        options["port"]["drive"] = f"mock:{options['port']['drive']}"
        yield options, plant


def place(plant, cart_m=0.0, pole_rad=0.0):
    plant.physics.batch.qpos[0], plant.physics.batch.qvel[0] = [cart_m, pole_rad], 0


def test_a_subclass_of_the_encoder_passes_the_contract_check(robot):
    check_sensor(robot, "pole")


def test_a_simulation_that_gives_radians_for_counts_fails_it(robot, monkeypatch):
    counts = EncoderSimulation.read
    monkeypatch.setattr(EncoderSimulation, "read", lambda *given: counts(*given) / 318)
    with pytest.raises(AssertionError, match="must give pole in whole counts"):
        check_sensor(robot, "pole")


@pytest.mark.real_time
def test_the_driver_passes_the_contract_check(robot):
    check_driver(robot, "drive")


@pytest.mark.real_time
def test_a_driver_whose_halt_does_nothing_fails_it(robot, monkeypatch):
    monkeypatch.setattr(TextMotor, "halt", lambda self: None)
    with pytest.raises(AssertionError, match="halt must disarm the device"):
        check_driver(robot, "drive")


def test_the_zero_of_an_encoder_on_the_second_device_lasts_between_runs(robot, policy):
    with generic_mock(robot) as (options, plant):
        run(policy, **BRIEFLY, **options)
        place(plant, cart_m=0.1)
        first_tick = next(iter(Log(run(policy, **BRIEFLY, **options).log)))
    assert first_tick["observation"]["cart"] == pytest.approx(0.1, abs=WEAR["backlash"])


def test_preflight_moves_nothing_if_an_absolute_joint_is_out_of_its_rest_pose(robot, policy):
    with generic_mock(robot) as (options, plant):
        plant.physics.batch.bind("qfrc_applied")[0, 1] = 0.05  # It holds the pole at 0.44 rad.
        place(plant, pole_rad=0.44)
        (found,) = preflight(policy, **options).findings
    assert (found.names, found.fixable, plant.episodes) == (("pole",), False, [])
    assert "pole at +0.4" in found.problem


def test_the_sketch_says_that_an_absolute_encoder_counts_from_rest(robot):
    firmware(robot, "sketch")
    assert "count, which must be 0 in the rest pose" in Path("sketch/sketch.ino").read_text()


def fail(*_):
    raise KeyError("oops")


def once_armed(change):
    """A `read` that works until the device is armed, and then changes each reading."""
    read = TextMotor.read

    def broken(self, timeout_s):
        reading = read(self, timeout_s)
        return change(reading) if reading and reading.status.name == "ARMED" else reading

    return broken


@pytest.mark.real_time
@pytest.mark.parametrize(
    ("method", "broken", "words"),
    [
        ("write", fail, "failed in `write` (KeyError: 'oops')"),
        ("read", once_armed(fail), "failed in `read` (KeyError: 'oops')"),
        ("read", once_armed(lambda x: x._replace(sensors=[])), "one value for each channel"),
        ("read", once_armed(lambda x: x._replace(sensors=[0.5])), "0.5 for cart"),
        ("read", once_armed(lambda x: x._replace(sensors=["1"])), "the wrong type"),
        ("read", once_armed(lambda x: x._replace(number=0)), "the same number"),
    ],
)
def test_a_bug_in_the_driver_stops_every_device(robot, policy, monkeypatch, method, broken, words):
    monkeypatch.setattr(TextMotor, method, broken)
    with MockDevice(robot) as mock:
        result = run(policy, port=mock.port, yes=True, seconds=2, preflight=False)
    assert (result.stopped_by, result.stop_confirmed) == ("device", True)
    assert result.fault.startswith("The driver of the device drive")
    assert words in result.fault


@pytest.mark.real_time
def test_a_stop_that_raises_is_reported_as_unconfirmed(robot, policy, monkeypatch, caplog):
    monkeypatch.setattr(TextMotor, "halt", fail)
    monkeypatch.setattr(TextMotor, "stop", fail)
    with MockDevice(robot) as mock:
        assert not run(policy, port=mock.port, yes=True, **BRIEFLY).stop_confirmed
    assert "failed in `stop`" in caplog.text


@pytest.mark.real_time
def test_a_reset_of_the_plug_ins_device_stops_the_run(robot, policy):
    with MockDevice(robot, faults={"reset_at_s": 0.3, "device": "drive"}) as mock:
        result = run(policy, port=mock.port, yes=True, seconds=2, preflight=False)
    assert result.stopped_by == "reset"
    assert "drive restarted" in result.fault


@pytest.mark.real_time
@pytest.mark.parametrize("was_armed", [False, True])
def test_a_restart_is_noticed_while_the_device_is_not_armed(robot, was_armed):
    with worn(robot, lockstep=False) as (options, plant), ExitStack() as stack:
        device = connect(plant.robot, options["port"], None, stack).corrected_devices["drive"]
        if was_armed:
            device.arm()
            device.stop()
        for _ in range(2):
            read_with_retries(device)
            time.sleep(0.3)
        plant.simulated_robot.devices["drive"].reset()
        for _ in range(2):
            with pytest.raises(Fault, match="drive restarted"):
                read_with_retries(device)


@pytest.mark.real_time
def test_after_a_driver_crash_the_zeros_are_not_trusted(robot, policy, monkeypatch):
    with MockDevice(robot) as mock:
        with monkeypatch.context() as patch:
            patch.setattr(TextMotor, "write", fail)
            assert run(policy, port=mock.port, yes=True, **BRIEFLY).stopped_by == "device"
        assert run(policy, port=mock.port, yes=True, **BRIEFLY).stopped_by == "displaced"


def test_a_device_needs_an_identity(robot, policy, monkeypatch):
    describe = TextMotor.describe
    monkeypatch.setattr(
        TextMotor, "describe", lambda self: dataclasses.replace(describe(self), identity="")
    )
    with MockDevice(robot) as mock:
        assert "drive gave no identity" in run(policy, port=mock.port, yes=True, **BRIEFLY).fault


def a_voltage(**fields):
    return SensorChannel(quantity="voltage", unit="V", range=(0, 5), **fields)


JOINT = MagneticEncoder.channels


@pytest.mark.parametrize(
    ("channels", "words"),
    [
        (lambda self, name: {"angle": a_voltage()}, "named pole or pole.PART"),
        (lambda self, name: JOINT(self, name) | {"pole.v": a_voltage()}, "must not mix"),
        (lambda self, name: {name: a_voltage(zeroed_at_rest=True)}, "needs a rest_check"),
        (
            lambda self, name: {name: dataclasses.replace(JOINT(self, name)[name], resolution=0)},
            "needs a resolution",
        ),
    ],
)
def test_channels_that_cannot_work_are_refused_on_loading(robot, monkeypatch, channels, words):
    monkeypatch.setattr(MagneticEncoder, "channels", channels)
    monkeypatch.setattr(MagneticEncoder, "rest_check", Sensor.rest_check)
    with pytest.raises(InputError, match=f"sensors.pole: .*{words}"):
        load_task(robot)
