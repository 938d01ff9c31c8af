"""`run`, `mock`, `scan` and `doctor` on servo buses, over real ptys."""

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

import pytest
import torch
from helpers import edit, read_trace, sim2wire, started, wait_for
from servo_rig import Sweep, served_robot, servo_robot

from sim2wire.envs import load_task, mock
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.runtime import Log, doctor, replay, run, scan
from sim2wire.runtime.clock import LockstepClock
from sim2wire.runtime.connection import connect
from sim2wire.runtime.policy_run import PolicyRun
from sim2wire.spec.calibration import BoardCalibration, Calibration
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest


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
    assert "If this computer dies, j0 goes on to its last goal" in ran.stderr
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
    assert "doesn't support 128000 baud" in caplog.text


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
    port, done = choose_mock_port(None, None, 0), threading.Event()
    port.plug_in()

    def chatter():
        while not done.wait(0.02):
            line = f"{time.time() % 3:.2f},-17\r\n".encode()
            os.write(port.fileno(), line if port.host_baud() == 115_200 else b"\x80\xf8" * 9)

    (thread := threading.Thread(target=chatter)).start()
    try:
        problem = doctor(port=port.name).problems[-1]
    finally:
        done.set()
        thread.join()
        assert not select.select([port], [], [], 0)[0], "doctor sent something"
        port.unplug()
    assert "comma-separated lines at 115200 baud" in problem.problem
    assert "Porting a sketch" in problem.cure
