"""`run`, `mock`, `scan`, `calibrate` and `doctor` on servo buses, over real ptys."""

import errno
import json
import os
import select
import signal
import termios
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import at_a_terminal, edit, read_trace, sim2wire, started, wait_for
from servo_rig import Sweep, served_robot, servo_robot

from sim2wire.envs import load_task, mock
from sim2wire.export import export
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.runtime import Log, calibrate, doctor, replay, run, scan
from sim2wire.runtime.clock import LockstepClock
from sim2wire.runtime.connection import connect
from sim2wire.runtime.policy_run import PolicyRun
from sim2wire.spec.calibration import BoardCalibration, Calibration, default_path
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest
from sim2wire.train import train


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained(family, board)` gives a robot's folder and its policy, from one run of training."""
    root, policies = tmp_path_factory.mktemp("levers"), {}

    def trained(family, board=False):
        folder = root / f"{family}-{board}"
        if folder not in policies:
            servo_robot(folder, family, board=board)
            settings = {
                "envs": 32,
                "rollout": 32,
                "eval_every": 4000,
                "eval_episodes": 1,
                "gamma": 0.9,
            }
            options = {"until": 85, "settings": settings, "out": folder / "run", "device": "cpu"}
            policies[folder] = export(train(folder, algo="ppo", **options).run).policy
        return folder, policies[folder]

    return trained


@pytest.mark.real_time
def test_a_trained_policy_runs_on_a_bus_with_the_same_commands(trained):
    folder, policy = trained("feetech")
    options = "--link=port", "--calibration=mock.json", "--trace=trace", "--json"
    with started("mock", folder, *options) as device:
        wait_for(Path("port").exists)
        refused = sim2wire("run", policy, "--port=port", "--yes")
        assert (refused.returncode, "have no calibration" in refused.stderr) == (2, True)
        assert not any(each["armed"] for each in read_trace("trace"))
        assert doctor(policy, port="port", calibration="mock.json").link.lost == 0
        ran = sim2wire(
            "run",
            policy,
            "--port=arm=port",
            "--calibration=mock.json",
            "--seconds=2",
            "--yes",
            "--json",
        )
        device.send_signal(signal.SIGINT)
        report = json.loads(device.communicate()[0])
    result = json.loads(ran.stdout)
    assert (result["stopped_by"], report["episodes"][-1]["success"]) == ("time", True), ran.stderr
    assert "If this computer dies, it goes on to its last goal" in ran.stderr
    assert replay(result["log"], policy).reproduced


def test_the_fixture_calibrates_its_own_mock(trained, simulate):
    folder, policy = trained("dynamixel", board=True)
    trial = simulate(policy, folder, seconds=2, faults={"corrupt": 0.01, "near_wrap": True})
    assert (trial.success, trial.run.damaged > 0) == (True, True)
    last = list(Log(trial.run.log))[-1]["observation"]
    driven = [each for each in trial.trace if each["armed"]]
    assert [last[name] for name in ("j0", "j1")] == pytest.approx(
        driven[-1]["sensors"][:2], abs=0.03
    )


def test_the_controller_keeps_goals_near_the_joint_so_that_the_driver_changes_nothing():
    action_pipeline = load_task(servo_robot("levers", "feetech")).action_pipeline()
    angles, applied = [0, 0, 0.5], [0.3, -0.28, 0]
    observation = torch.tensor([[*angles, 0, 0, 0, 0.02, *applied]])
    goals = action_pipeline(torch.tensor([[1.0, -1, -1]]), observation)
    assert goals[0].tolist() == pytest.approx([0.3, -0.3, 0.06])


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"device": "board", "unplug_at_s": 0.5}, "link"),
        ({"device": "arm", "unplug_at_s": 0.5}, "link"),
        ({"emergency_stop_at_s": 0.5}, "emergency-stop"),
        ({"servo": "j0", "servo_fault": "overheat"}, "heat"),
    ],
)
def test_losing_either_device_stops_both(trained, faults, cause):
    folder, policy = trained("dynamixel", board=True)
    with served_robot(folder, **faults) as (ports, simulated_robot, _):
        simulated_robot.calibration().save(Path("mock.json"))
        result = run(policy, ports, calibration="mock.json", seconds=5, yes=True, preflight=False)
    bus, board = simulated_robot.devices.values()
    assert (result.stopped_by, 20 < result.ticks < 60) == (cause, True)
    if faults.get("device") != "board":
        assert board.status in ("stopped", "emergency-stop")
    if faults.get("device") != "arm":
        assert [servo["torque"] for servo in bus.servos.values()] == [1, 1, 0]


@pytest.mark.parametrize(
    ("ports", "words"),
    [
        (["a"], "--port arm=PORT --port board=PORT"),
        (["arm=a", "board=a"], "a port of its own"),
        (["arm=a", "bord=b"], "did you mean 'board'"),
    ],
)
def test_each_device_needs_a_port_by_name(trained, ports, words):
    with pytest.raises(InputError, match=words):
        run(trained("dynamixel", board=True)[1], ports, yes=True)


def by_hand(plant, swapped=False):
    """An operator who moves the simulated joints, a little at a time."""
    qpos = plant.physics.batch.qpos[0]
    plant.advance = lambda seconds: None  # The hand holds them.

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
        result = calibrate(policy, ports, operator=by_hand(plant))
        for name, truth in simulated_robot.calibration().joints.items():
            expected = truth.model_copy(update={"range": pytest.approx((-1.15, 1.1), abs=0.002)})
            assert result.joints[name] == dict(expected)
        del plant.advance
        plant.physics.batch.qpos[0] = 0
        for servo in simulated_robot.devices["arm"].servos.values():
            servo.boot()  # What it stored must outlast the power.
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
        with pytest.raises(InputError, match="were the ends swapped"):
            calibrate(folder, ports, out="mine.json", operator=by_hand(plant, swapped=True))
        ended = sim2wire("calibrate", folder, "--port", ports["arm"], input="\n\n", stdin=None)
        assert (ended.returncode, "no terminal" in ended.stderr) == (2, True)
    assert {servo["tag"] for servo in simulated_robot.devices["arm"].servos.values()} == {10}
    assert not Path("mine.json").exists()


def stored_settings(simulated_robot):
    return [bytes(servo._stored) for servo in simulated_robot.devices["arm"].servos.values()]


def in_another_mode(simulated_robot):
    for servo in simulated_robot.devices["arm"].servos.values():
        servo["mode"], servo._stored[servo.registers["mode"].address] = 1, 1


@pytest.mark.parametrize("family", ["feetech", "dynamixel"])
@pytest.mark.parametrize("last_words", ["rest pose", "Move j2", "about to be stored"])
def test_an_aborted_calibration_leaves_the_servos_as_they_were(family, last_words):
    folder = servo_robot("levers", family)
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        in_another_mode(simulated_robot)
        before, hand = stored_settings(simulated_robot), by_hand(plant)

        def operator(instruction):
            if last_words in instruction:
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
            calibrate(folder, ports, out="out/mine.json", operator=by_hand(plant))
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
            calibrate(folder, ports, out="mine.json", operator=by_hand(plant))
    assert (stored_settings(simulated_robot), list(Path().glob("mine*"))) == (before, [])


def test_calibrate_keeps_the_servos_old_settings_and_the_boards_corrections():
    folder = servo_robot("levers", "feetech")
    with served_robot(folder, uncalibrated=True, near_wrap=True) as (ports, simulated_robot, plant):
        board, old = (
            BoardCalibration(identity="mine", reversed=["wheel"]),
            simulated_robot.calibration(),
        )
        fingerprints = {name: joint.servo for name, joint in old.joints.items()}
        old.model_copy(update={"board": board}).save(default_path("levers", fingerprints))
        result = calibrate(folder, ports, operator=by_hand(plant))
    assert simulated_robot.devices["arm"].servos["j0"]["offset"] != 0
    assert json.loads(result.old_settings.read_text())["j0"]["registers"] == {
        "tag": {"address": 39, "was": 10},
        "offset": {"address": 31, "was": 0},
    }
    assert Calibration.load(result.file).board == board


def test_the_mock_leaves_a_real_boards_corrections_alone():
    Calibration(robot="arm", board=BoardCalibration(identity="a1b2c3")).save(
        path := Path("mine.json")
    )
    before, stop = path.read_bytes(), StopRequest(requested=True)
    with pytest.raises(InputError, match="a real robot's calibration"):
        mock("arm", calibration=path, stop=stop)
    assert path.read_bytes() == before


def test_a_mock_keeps_an_earlier_trace_and_changes_nothing_if_it_cannot_serve():
    Path("trace.jsonl").write_text("earlier")
    Path("port").write_text("in the way")
    options = {"trace": "trace.jsonl", "calibration": "c.json", "stop": StopRequest(requested=True)}
    with pytest.raises(InputError, match="can't be opened"):
        mock("arm", port="port", **options)
    assert sorted(each.name for each in Path().iterdir()) == ["port", "trace.jsonl"]
    mock("arm", **options)
    assert Path("trace.previous.jsonl").read_text() == "earlier"


def test_scan_leaves_out_a_baud_rate_that_the_system_refuses(monkeypatch, caplog):
    """With glibc 2.42 or later, this is how pyserial fails."""
    set_attributes = termios.tcsetattr

    def refuse_unusual_rates(descriptor, when, attributes):
        if attributes[4] != termios.B1000000:
            raise termios.error(errno.EINVAL, "Invalid argument")
        set_attributes(descriptor, when, attributes)

    with served_robot(servo_robot("levers", "feetech")) as (ports, _, _):
        monkeypatch.setattr(termios, "tcsetattr", refuse_unusual_rates)
        found = scan(ports["arm"], family="feetech", bauds=[1_000_000, 128_000])
    assert [each.id for each in found.servos] == [1, 2, 3]
    assert "can't do 128000 baud" in caplog.text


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


def test_two_slow_buses_are_armed_before_either_watchdog_trips():
    folder = servo_robot("levers", "dynamixel", 4)
    edit(folder / "robot.toml", "j2 = {", "[buses.leg.servos]\nj2 = {")
    edit(folder / "robot.toml", "rate_hz = 50", "rate_hz = 25")
    with (
        served_robot(folder, adapter_s=0.016) as (ports, simulated_robot, plant),
        ExitStack() as stack,
    ):
        simulated_robot.calibration().save(Path("mock.json"))
        device = connect(plant.robot, ports, "mock.json", stack).device
        result = PolicyRun(
            Sweep(plant.robot, [0.5] * 4), device, LockstepClock(), StopRequest()
        ).run(1)
    assert (result.stopped_by, result.stop_confirmed) == ("time", True)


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


@pytest.mark.parametrize(("family", "baud"), [("dynamixel", 2_000_000), ("feetech", 500_000)])
def test_scan_finds_servos_at_another_baud_rate_and_a_shared_id(family, baud):
    folder = servo_robot("levers", family)
    edit(
        folder / "robot.toml",
        "[buses.arm.servos]",
        f"[buses.arm]\nbaud = {baud}\n[buses.arm.servos]",
    )
    with served_robot(folder, duplicate_id=True, echo=family == "feetech") as (
        ports,
        simulated_robot,
        _,
    ):
        found = scan(ports["arm"], bauds=[1_000_000, baud])
    servo = simulated_robot.devices["arm"].servos["j1"]
    assert [(x.family, x.baud, x.id, x.duplicate) for x in found.servos] == [
        (family, baud, 1, True),
        (family, baud, 2, False),
    ]
    assert (found.duplicates, found.servos[1].position) == ([1], servo["position"])


def test_doctor_recognises_a_sketch_that_prints_lines_and_points_to_the_guide():
    outlet, done = choose_mock_port(None, None, 0), threading.Event()
    outlet.plug_in()

    def chatter():
        while not done.wait(0.02):
            line = f"{time.time() % 3:.2f},-17\r\n".encode()
            os.write(outlet.fileno(), line if outlet.host_baud() == 115_200 else b"\x80\xf8" * 9)

    (thread := threading.Thread(target=chatter)).start()
    try:
        problem = doctor(port=outlet.name).problems[-1]
    finally:
        done.set()
        thread.join()
        assert not select.select([outlet], [], [], 0)[0], "doctor sent something"
        outlet.unplug()
    assert "comma-separated lines at 115200 baud" in problem.problem
    assert "Porting a sketch" in problem.cure
