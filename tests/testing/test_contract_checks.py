"""The built-in sensor kinds and drivers pass the contract checks, and broken ones fail them."""

import pytest
import torch
from servo_rig import servo_robot

from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.sensors.imu.features import ImuFeatures
from sim2wire.sensors.imu.schema import Imu
from sim2wire.sensors.imu.simulation import ImuSimulation
from sim2wire.testing.drivers import check_driver
from sim2wire.testing.rules import require_light_import
from sim2wire.testing.sensors import check_sensor


@pytest.mark.parametrize(("robot", "sensor"), [("furuta", "pendulum"), ("balancer", "imu")])
def test_a_built_in_sensor_kind_passes(robot, sensor):
    check_sensor(robot, sensor)


def without_clamping(self, readings, elapsed_s, state):
    return [readings, state], state


def with_its_own_random_numbers(self, true_values, ids):
    return true_values + 1e-3 * torch.rand(true_values.shape).numpy()


@pytest.mark.parametrize(
    ("owner", "name", "broken", "rule"),
    [
        (ImuFeatures, "forward", without_clamping, "must be finite, even from a state of -inf"),
        (ImuSimulation, "_measure", with_its_own_random_numbers, "so that a seed repeats"),
        (Imu, "rest_check", lambda *_: None, "a zero for exactly the channels"),
        (Imu, "controller_keys", ("gravity",), "must name the kind's own fields"),
    ],
)
def test_a_broken_sensor_kind_fails(monkeypatch, owner, name, broken, rule):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=rule):
        check_sensor("balancer", "imu")


def test_a_class_that_imports_torch_is_too_heavy_for_the_robots_computer():
    with pytest.raises(AssertionError, match=r"must not import .*torch"):
        require_light_import(ImuFeatures)


@pytest.mark.real_time
def test_the_microcontrollers_driver_passes():
    check_driver("furuta", "board")


@pytest.mark.real_time
@pytest.mark.parametrize("family", ["dynamixel", "feetech"])
def test_the_servo_bus_driver_passes(tmp_path, family):
    check_driver(servo_robot(tmp_path / "levers", family), "arm")


@pytest.mark.real_time
def test_a_driver_whose_stop_does_nothing_fails(monkeypatch):
    monkeypatch.setattr(Microcontroller, "stop", lambda self: True)
    with pytest.raises(AssertionError, match="stop must disarm the device"):
        check_driver("furuta", "board")
