"""The servo driver against simulated buses, in the real control loop."""

import itertools
from contextlib import suppress

import numpy as np
import pytest
from helpers import edit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from servo_rig import BusRig, Sweep, servo_robot

from sim2wire.envs import load_task
from sim2wire.hardware.servo_bus.bus import ServoBus
from sim2wire.hardware.servo_bus.dynamixel.mock import SimulatedDynamixel
from sim2wire.hardware.servo_bus.packets import Instruction
from sim2wire.runtime.policy_run import PolicyRun
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest

TARGETS = [0.8, -0.8, 0.5]


@pytest.fixture(params=["dynamixel", "feetech"])
def family(request):
    return request.param


@pytest.fixture
def levers(family):
    return servo_robot("levers", family)


def run(rig, seconds=1, targets=TARGETS, **options):
    loop = PolicyRun(Sweep(rig.robot, targets), rig.connect(), rig.wire, StopRequest(), **options)
    return loop.run(seconds)


@pytest.mark.parametrize("faults", [{}, {"near_wrap": True}, {"echo": True}, {"split": 0.5}])
def test_it_ramps_in_from_where_it_is_and_each_servo_takes_its_own_safe_state(levers, faults):
    rig = BusRig(levers, seed=3, **faults)
    rig.wait(0.001)
    result = run(rig)
    assert (result.stopped_by, result.ticks, result.stop_confirmed) == ("time", 50, True)
    assert rig.angles == pytest.approx(TARGETS, abs=0.02)
    assert np.abs(np.diff([each.command for each in rig.periods], axis=0)).max() < 0.065
    rig.wait(3)
    assert rig.torques() == [1, 1, 0]
    assert rig.angles[:2] == pytest.approx(TARGETS[:2], abs=0.02)
    assert rig.angles[2] < 0.3

    rig.periods.clear()
    assert run(rig, targets=[0, 0, 0]).stopped_by == "time"  # From holding, with no drop or jump.
    assert np.abs(np.diff([each.sensors for each in rig.periods], axis=0)).max() < 0.09


def test_a_tick_is_one_sync_read_and_one_sync_write(levers):
    rig, sent = BusRig(levers), []
    device = rig.connect()
    device.arm()
    send = rig.wire.send
    rig.wire.send = lambda data: (sent.extend(rig.bus.codec.split(data)[0]), send(data))
    for _ in range(3):
        device.write(device.read(0.02), [0, 0, 0])
    assert [each.body[0] for each in sent] == [Instruction.SYNC_READ, Instruction.SYNC_WRITE] * 3


def test_a_dry_run_gives_no_torque(levers):
    rig = BusRig(levers)
    assert run(rig, dry_run=True).ticks == 50
    assert rig.torques() == [0, 0, 0]


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ({"servo_fault": "silent"}, "link", "stopped responding"),
        ({"servo_fault": "overheat"}, "heat", "68 °C"),
        ({"servo_fault": "brownout"}, "voltage", "3.3 V"),
        ({"servo_fault": "overload"}, "servo", "overload"),
        ({"servo_fault": "jam"}, "stall", "torque limit for 1 s"),
        ({"reset_at_s": 0.99}, "reset", "restarted"),
        ({"reset_at_s": 1.0}, "reset", "restarted"),
        ({"jump": "j1"}, "jump", "max_speed"),
    ],
)
def test_one_servos_failure_is_named_and_the_others_are_made_safe(levers, fault, cause, words):
    rig = BusRig(levers, servo="j1", **fault)
    result = run(rig, seconds=3, targets=[0.8, -0.3, 0.5])
    assert (result.stopped_by, "j1 (id 2)" in result.fault, words in result.fault) == (
        cause,
        True,
        True,
    )
    rig.wait(1)
    assert rig.torques()[::2] == [1, 0]
    assert rig.angles[0] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("servo", "board_resets_at_s"), [(None, 0.5), ("j1", None)])
def test_a_reset_planned_for_one_servo_spares_the_microcontroller(servo, board_resets_at_s):
    rig = BusRig(servo_robot("levers", "feetech", board=True), servo=servo, reset_at_s=0.5)
    board = rig.simulated_robot.devices["board"]
    assert (rig.bus._faults.reset_at_s, board._faults.reset_at_s) == (0.5, board_resets_at_s)


def test_a_feetech_reboot_shows_even_if_a_goal_has_switched_torque_back_on():
    rig = BusRig(servo_robot("levers", "feetech"))
    device = rig.connect()
    device.arm()
    reading = device.read(0.02)
    rig.servos["j0"].boot()
    device.write(reading, [0, 0, 0])
    assert (device.read(0.02), rig.torques()[0]) == (None, 1)
    with pytest.raises(Fault, match=r"j0 \(id 1\) restarted"):
        device.read(0.02)
    assert (device.stop(), rig.torques()) == (True, [0, 1, 0])


def test_a_feetech_that_reboots_just_before_a_stop_ends_limp():
    rig = BusRig(servo_robot("levers", "feetech"))
    device = rig.connect()
    device.arm()
    for _ in range(5):
        device.write(device.read(0.02), [1, 0, 0])
        rig.wait(0.017)
    rig.servos["j0"].boot()
    assert (device.stop(), rig.torques()) == (False, [0, 1, 0])


def test_no_servo_has_torque_before_its_limit(levers):
    rig = BusRig(levers)
    for _ in rig.connect().arming_steps():
        assert all(x["torque_limit"] <= 500 for x in rig.servos.values() if x["torque"])
    assert rig.torques() == [1, 1, 1]


def test_when_the_host_dies_no_joint_goes_further_than_a_step(levers, family):
    rig = BusRig(levers)
    device = rig.connect()
    device.arm()
    for _ in range(5):
        device.write(reading := device.read(0.02), [1, -1, 1])
        rig.wait(0.017)
    reading, before = device.read(0.02), rig.angles.copy()
    rig.wait(1)
    assert np.abs(rig.angles - before).max() < 0.2
    if family == "dynamixel":
        assert [servo["watchdog"] for servo in rig.servos.values()] == [-1] * 3

    goals = [servo["goal"] for servo in rig.servos.values()]
    device.write(reading, [-1, 1, -1])  # The host resumes, and its command is stale.
    rig.wait(0.01)
    assert [servo["goal"] for servo in rig.servos.values()] == goals
    with pytest.raises(Fault, match="watchdog"):
        device.read(0.02)


def test_a_dynamixels_tripped_watchdog_latches_a_stop():
    rig = BusRig(servo_robot("levers", "dynamixel"))
    rig.wire.at(0.5, rig.servos["j0"].trip)
    assert "j0 (id 1) was stopped by its watchdog" in run(rig).fault


def test_a_blocked_feetech_gets_goals_only_a_step_away_and_under_its_torque_limit():
    rig = BusRig(servo_robot("levers", "feetech"), servo="j0", servo_fault="jam", servo_at_s=0)
    device, servo = rig.connect(), rig.servos["j0"]
    device.arm()
    for _ in range(30):
        device.write(device.read(0.02), [1, 0, 0])
        rig.wait(0.017)
    assert abs(servo["goal"] - servo["position"]) == pytest.approx(0.3 * 4096 / 6.2832, abs=1)
    assert servo["torque_limit"] == 500


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1000))
def test_a_dirty_bus_never_makes_a_joint_jump(levers, seed):
    rig = BusRig(levers, seed=seed, drop=0.01, corrupt=0.02, stray=0.02)
    result = run(rig, seconds=0.6)
    assert (result.stopped_by, result.stop_confirmed, rig.torques()) == ("time", True, [1, 1, 0])
    assert np.abs(np.diff([each.sensors for each in rig.periods], axis=0)).max() < 0.09


def test_a_reading_that_fools_the_checksum_is_caught_as_implausible():
    rig = BusRig(servo_robot("levers", "feetech"))
    device, servo = rig.connect(), rig.servos["j0"]
    device.arm()
    device.write(first := device.read(0.02), [0, 0, 0])
    servo["offset"] += 900
    assert (device.read(0.02), device.damaged_frames) == (None, 1)
    servo["offset"] -= 900
    assert device.read(0.02).sensors == pytest.approx(first.sensors, abs=1)


def test_a_dynamixel_wheel_is_driven_by_current_beside_position_servos():
    rig = BusRig(servo_robot("levers", "dynamixel", wheel=True), seed=1)
    assert run(rig, seconds=2, targets=[0.5, 0, -0.3]).stopped_by == "time"
    assert (rig.angles[0], rig.angles[2] < -7) == (pytest.approx(0.5, abs=0.02), True)
    assert (rig.servos["j2"]["goal_current"], rig.torques()) == (0, [1, 1, 0])


def test_a_dynamixel_with_a_homing_offset_is_never_sent_the_long_way_round():
    rig = BusRig(servo_robot("levers", "dynamixel"), near_wrap=True)
    rig.servos["j0"]["offset"], rig.servos["j0"]["mode"] = 1024, 3
    with pytest.raises(InputError, match="has mode 3, but needs 4"):
        rig.connect()
    rig.servos["j0"]["mode"] = 4
    assert run(rig).stopped_by == "time"
    assert rig.angles == pytest.approx(TARGETS, abs=0.02)


@pytest.mark.parametrize("packets", range(3, 16, 2))
def test_a_wheel_stays_still_if_the_next_host_dies_while_arming(packets):
    rig = BusRig(servo_robot("levers", "dynamixel", wheel=True))
    device = rig.connect()
    device.arm()
    device.write(device.read(0.02), [0, 0, 0.5])
    rig.wait(1)
    device, send, sent = rig.connect(), rig.wire.send, itertools.count()
    rig.wire.send = lambda data: next(sent) < packets and send(data)
    with suppress(Fault):
        device.arm()
    rig.wait(0.2)
    assert not rig.servos["j2"].target()


def test_a_stop_relieves_a_jammed_servo_though_the_first_packet_is_lost(levers):
    rig = BusRig(levers, servo="j0", servo_fault="jam", servo_at_s=0)
    device, servo = rig.connect(), rig.servos["j0"]
    device.arm()
    for _ in range(10):
        device.write(device.read(0.02), [1, 0, 0])
    rig.wire.connected = False
    device.halt()
    rig.wire.connected = True
    assert (device.stop(), servo["goal"], rig.torques()) == (True, servo["position"], [1, 1, 0])


def test_a_loaded_joint_that_is_still_does_not_sag_at_a_stop():
    levers = servo_robot("levers", "feetech")
    edit(levers / "model.xml", 'size="0.01"', 'size="0.01" mass="1"')
    rig = BusRig(levers)
    run(rig, seconds=2)
    before = rig.angles[0]
    rig.wait(1)
    assert rig.angles[0] == pytest.approx(before, abs=0.003)
    assert before < TARGETS[0] - 0.04


def test_a_joint_outside_its_servos_own_limits_is_never_given_torque():
    rig = BusRig(servo_robot("levers", "feetech"))
    zero = rig.simulated_robot.calibration().joints["j0"].zero
    rig.servos["j0"]["min_position"], rig.servos["j0"]["max_position"] = zero - 660, zero + 660
    device, rig.plant.advance, rig.angles[0] = rig.connect(), lambda _: None, 1.15
    with pytest.raises(Fault, match="would jump"):
        device.arm()


def test_an_early_xl330s_indirect_data_is_found(monkeypatch):
    monkeypatch.setattr(SimulatedDynamixel, "indirect_data", 208)
    rig = BusRig(servo_robot("levers", "dynamixel"))
    assert run(rig, 0.2).ticks == 10
    assert sum(period.reading is not None for period in rig.periods) >= 9


def test_a_joint_outside_its_range_is_never_given_torque(levers):
    rig = BusRig(levers)
    device = rig.connect()
    rig.wait(1)
    rig.angles[0] = 1.6
    with pytest.raises(Fault, match="outside its range"):
        device.arm()
    assert rig.torques() == [0, 0, 0]


@pytest.mark.parametrize(
    ("register", "value", "words"),
    [
        ("model", 1060, r"j1 \(id 2\) is a XL430-W250"),
        ("mode", 1, "has mode 1"),
        ("max_position", 0, "Widen the position limits"),
    ],
)
def test_model_mode_and_limits_are_checked_at_connect(levers, register, value, words):
    rig = next(
        x for x in (BusRig(levers, seed) for seed in range(9)) if x.servos["j1"]["mode"] != 4
    )
    rig.servos["j1"][register] = value
    with pytest.raises(InputError, match=words):
        rig.connect()


def test_a_missing_servo_a_shared_id_and_a_short_travel_are_named(levers):
    rig = BusRig(levers)
    short = rig.simulated_robot.calibration()
    short.joints["j0"] = short.joints["j0"].model_copy(update={"range": (-0.5, 1)})
    with pytest.raises(InputError, match=r"travels from -0\.5 to 1"):
        ServoBus(rig.family(), short)
    rig.servos["j1"].silent = True
    with pytest.raises(Fault, match=r"j1 \(id 2\) on the test wire doesn't respond"):
        rig.connect()
    with pytest.raises(Fault, match="a second servo with that id"):
        BusRig(levers, duplicate_id=True).connect()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("id = 2", "id = 1", "2 servos have the id 1"),
        ('"STS3215"', '"sts3251"', "did you mean 'STS3215'"),
        ('"STS3215"', '"XL430-W250"', "can't share a bus"),
        ("j0 = {", "jO = {", "an encoder and an actuator of the same name"),
        ("= 4096", "= 1024", "must have counts_per_turn = 4096"),
        (
            'kind = "position"\nunit = "rad"\nrange = [-1, 1]\nmax_rate = 3\nsafe = "hold"',
            'unit = "A"\nrange = [-1, 1]\nsafe = "off"',
            "positions only",
        ),
        ('"hold"', '"brake"', "has no brake"),
        (
            "[buses.arm.servos]",
            "[buses.arm]\nbaud = 38400\n[buses.arm.servos]",
            "baud must be 59000",
        ),
    ],
)
def test_a_mistake_in_a_bus_is_named(old, new, words):
    edit(servo_robot("levers", "feetech") / "robot.toml", old, new)
    with pytest.raises(InputError, match=words):
        load_task("levers")
