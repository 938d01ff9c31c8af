"""`calibrate` on simulated servo buses, over real ptys."""

import errno
import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import at_a_terminal, edit, sim2wire, started, wait_for
from servo_rig import served_robot, servo_robot

from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.runtime import calibrate, run
from sim2wire.spec.calibration import BoardCalibration, Calibration, default_path
from sim2wire.spec.errors import InputError, Sim2WireError


def simulated_operator(plant, swapped=False):
    """An operator who moves the simulated joints, a little at a time."""
    qpos = plant.physics.batch.qpos[0]
    plant.advance = lambda seconds: None  # The operator holds the joints against gravity.

    def operator(instruction):
        joint = next((index for index in range(3) if f"Move j{index}" in instruction), None)
        end = 1.1 if ("positive" in instruction) != swapped else -1.15
        path = iter(np.linspace(qpos[joint], end, 6) if joint is not None else [])

        def done():
            if (angle := next(path, None)) is not None:
                qpos[joint] = angle
            return angle is None

        return done

    return operator


@pytest.mark.parametrize(("family", "board"), [("feetech", False), ("dynamixel", True)])
def test_a_robot_calibrated_across_the_wrap_runs_and_no_other_may_use_its_file(
    trained, family, board
):
    folder, policy = trained(family, board)
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        result = calibrate(policy, ports, operator=simulated_operator(plant))
        for name, truth in simulated_robot.calibration().joints.items():
            expected = truth.model_copy(update={"range": pytest.approx((-1.15, 1.1), abs=0.002)})
            assert result.joints[name] == dict(expected)
        del plant.advance
        plant.physics.batch.qpos[0] = 0
        for servo in simulated_robot.devices["arm"].servos.values():
            servo.boot()  # The stored settings must survive a restart.
        assert run(policy, ports, seconds=2, yes=True).stopped_by == "not-checked"
        with at_a_terminal():
            assert run(policy, ports, seconds=2).stopped_by == "time"
    assert plant.physics.batch.qpos[0, :2] == pytest.approx([0.5, -0.4], abs=0.15)
    with (
        served_robot(folder, seed=1) as (ports, _, _),
        pytest.raises(InputError, match="another robot"),
    ):
        run(policy, ports, calibration=result.file, yes=True)


def test_a_calibration_that_fails_changes_nothing():
    folder = servo_robot("levers", "feetech")
    edit(folder / "robot.toml", "range = [-1, 1]", "range = [-1.15, 1]")
    with served_robot(folder, uncalibrated=True) as (ports, simulated_robot, plant):
        with pytest.raises(InputError, match="Did you swap the two ends"):
            calibrate(
                folder, ports, out="mine.json", operator=simulated_operator(plant, swapped=True)
            )
        ended = sim2wire("calibrate", folder, "--port", ports["arm"], input="\n\n", stdin=None)
        assert (ended.returncode, "no terminal" in ended.stderr) == (2, True)
    assert {servo["tag"] for servo in simulated_robot.devices["arm"].servos.values()} == {10}
    assert not Path("mine.json").exists()


def stored_settings(simulated_robot):
    return [bytes(servo._stored) for servo in simulated_robot.devices["arm"].servos.values()]


def store_a_wrong_mode(simulated_robot):
    for servo in simulated_robot.devices["arm"].servos.values():
        servo["mode"], servo._stored[servo.registers["mode"].address] = 1, 1


@pytest.mark.parametrize("family", ["feetech", "dynamixel"])
@pytest.mark.parametrize("abort_at", ["rest pose", "Move j2", "about to be stored"])
def test_an_aborted_calibration_leaves_the_servos_as_they_were(family, abort_at):
    folder = servo_robot("levers", family)
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        store_a_wrong_mode(simulated_robot)
        before, hand = stored_settings(simulated_robot), simulated_operator(plant)

        def operator(instruction):
            if abort_at in instruction:
                raise KeyboardInterrupt
            return hand(instruction)

        with pytest.raises(KeyboardInterrupt):
            calibrate(folder, ports, out="mine.json", operator=operator)
    assert stored_settings(simulated_robot) == before


@pytest.mark.parametrize("unwritable", ["settings", "calibration"])
def test_on_a_full_disk_calibrate_changes_no_servo(monkeypatch, unwritable):
    write = Path.write_bytes

    def fill_the_disk(path, content):
        if ("settings" in path.name) == (unwritable == "settings"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    folder = servo_robot("levers", "feetech")
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        before = stored_settings(simulated_robot)
        monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            calibrate(folder, ports, out="out/mine.json", operator=simulated_operator(plant))
    assert (stored_settings(simulated_robot), list(Path("out").iterdir())) == (before, [])


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_while_calibrate_stores_leaves_the_servos_as_they_were(monkeypatch, number):
    store = ServoFamily.store

    def store_and_get_the_signal(*arguments):
        store(*arguments)
        signal.raise_signal(number)

    folder = servo_robot("levers", "feetech")
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        before = stored_settings(simulated_robot)
        monkeypatch.setattr(ServoFamily, "store", store_and_get_the_signal)
        with pytest.raises(KeyboardInterrupt):
            calibrate(folder, ports, out="mine.json", operator=simulated_operator(plant))
    assert (stored_settings(simulated_robot), list(Path().glob("mine*"))) == (before, [])


@pytest.mark.parametrize("family", ["feetech", "dynamixel"])
def test_undoing_goes_on_past_a_silent_servo_and_names_the_backup(monkeypatch, family):
    folder = servo_robot("levers", family)
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        before = stored_settings(simulated_robot)

        def lose_a_servo_and_fail(calibration, path):
            simulated_robot.devices["arm"].servos["j1"].silent = True
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(Calibration, "save", lose_a_servo_and_fail)
        with pytest.raises(Sim2WireError, match="could not be restored") as raised:
            calibrate(folder, ports, out="mine.json", operator=simulated_operator(plant))

    after = stored_settings(simulated_robot)
    assert [now == was for now, was in zip(after, before, strict=True)] == [True, False, True]
    (backup,) = Path().glob("mine*")
    assert json.loads(backup.read_text())["j1"]["registers"]["tag"]["was"] == 10
    message = str(raised.value)
    assert "No space left on device" in message
    assert backup.name in message
    assert [name for name in ("j0", "j1", "j2") if f"{name} (id" in message] == ["j1"]


def test_calibrate_keeps_the_servos_old_settings_and_the_boards_corrections():
    folder = servo_robot("levers", "feetech")
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        board, old = (
            BoardCalibration(identity="mine", reversed=["wheel"]),
            simulated_robot.calibration(),
        )
        fingerprints = {name: joint.servo for name, joint in old.joints.items()}
        old.model_copy(update={"board": board}).save(default_path("levers", fingerprints))
        result = calibrate(folder, ports, operator=simulated_operator(plant))
    assert simulated_robot.devices["arm"].servos["j0"]["offset"] != 0
    assert json.loads(result.old_settings.read_text())["j0"]["registers"] == {
        "tag": {"address": 39, "was": 10},
        "offset": {"address": 31, "was": 0},
    }
    assert Calibration.load(result.file).board == board


def test_an_enter_typed_ahead_does_not_drop_the_robot():
    ours, terminal = os.openpty()
    os.write(ours, b"\n\n")
    with served_robot(folder := servo_robot("levers", "feetech")) as (ports, simulated_robot, _):
        (servo := simulated_robot.devices["arm"].servos["j0"])["torque"] = 1
        with started("calibrate", folder, "--port", ports["arm"], stdin=terminal) as process:
            assert process.stderr.read(7) == "Support"
            time.sleep(0.3)
            assert servo["torque"] == 1
            os.write(ours, b"\n")
            wait_for(lambda: servo["torque"] == 0)
    os.close(ours)
    os.close(terminal)


def test_a_calibration_replaces_only_a_calibration_and_keeps_that():
    first, second = (Calibration(robot=name, joints={}) for name in ("first", "second"))
    first.save(path := Path("mine.json"))
    second.save(path)
    assert Calibration.load(Path("mine.previous.json")) == first
    Calibration(robot="third").save(path)
    assert Calibration.load(Path("mine.previous-1.json")) == first
    path.write_text('{"my": "notes"}')
    with pytest.raises(InputError, match="'my' is not a known key"):
        first.save(path)
