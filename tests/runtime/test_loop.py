"""The control loop against the real protocol, on a clock that needs no sleeping."""

import dataclasses
import math

import pytest
from helpers import BENCH_ROBOT, BenchPlant
from hypothesis import given
from hypothesis import strategies as st
from rig import INPUTS, Rig, metadata_for

from sim2wire.hardware.device import Reading, Status, describe_robot
from sim2wire.runtime.binding import ChannelBinding
from sim2wire.runtime.handshake import check_match
from sim2wire.spec.channels import wrap
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.robot import StartSettings

COUNT_RAD = math.tau / 1000


def test_it_runs_for_the_time_asked_and_stops():
    rig = Rig()
    result = rig.run(seconds=2)
    assert (result.ticks, result.missed, result.stopped_by) == (100, 0, "time")
    assert result.stop_confirmed
    assert rig.plant.commands == [[1, -2]] * 100
    assert rig.plant.command is None


def test_the_first_tick_sees_no_jump():
    rig = Rig()
    rig.plant.sensors[0] = 321
    rig.run()
    first, second = rig.policy.seen[:2]
    assert first == pytest.approx(dict(zip(INPUTS, [0, 0, 12, 0.02, 0, 0], strict=True)))
    assert (second["left.applied"], second["right.applied"]) == (1, -2)


def test_channels_bind_by_name():
    backwards = {
        key: dict(reversed(getattr(BENCH_ROBOT, key).items())) for key in ("sensors", "actuators")
    }
    rig = Rig(plant=BenchPlant(BENCH_ROBOT.model_copy(update=backwards), sensors=(12.0, 0)))
    check_match(BENCH_ROBOT, rig.wire.board.description)
    rig.sense_at(1.5, 1, 10)
    rig.run()
    assert rig.plant.commands[-1] == [-2, 1]
    expected = dict(zip(INPUTS, [10 * COUNT_RAD, 0, 12, 0.02, 1, -2], strict=True))
    assert rig.policy.seen[-1] == pytest.approx(expected)


def test_a_late_tick_is_skipped_and_the_policy_is_told_the_true_time():
    rig = Rig()
    rig.wire.at(1.49, lambda: rig.wire.sleep_until(rig.wire.time_s + 0.041))
    result = rig.run()
    assert (result.ticks, result.missed) == (48, 2)
    elapsed = [round(each["dt"], 3) for each in rig.policy.seen]
    assert (min(elapsed), max(elapsed)) == (0.019, 0.061)


def test_a_lost_reading_gets_no_command():
    rig = Rig()
    rig.wire.at(1.49, lambda: setattr(rig.wire, "connected", False))
    rig.wire.at(1.51, lambda: setattr(rig.wire, "connected", True))
    result = rig.run()
    assert (result.ticks, result.missed, result.stopped_by) == (49, 1, "time")
    assert len(rig.plant.commands) == 49


def test_a_silent_link_ends_the_run_and_the_watchdog_stops_the_motor():
    rig = Rig()
    rig.wire.at(1.5, lambda: setattr(rig.wire, "connected", False))
    result = rig.run()
    assert (result.stopped_by, result.stop_confirmed) == ("link", False)
    assert rig.plant.command is None


def test_a_host_that_was_suspended_does_not_resume():
    rig = Rig()
    rig.wire.at(1.49, lambda: rig.wire.sleep_until(1.8))
    result = rig.run()
    assert (result.stopped_by, result.ticks) == ("watchdog", 25)


@pytest.mark.parametrize("when_s", [0.5, 1.5])
def test_a_reset_ends_the_run_because_the_zero_is_lost(when_s):
    rig = Rig()
    rig.wire.at(when_s, rig.wire.board.reset)
    assert rig.run().stopped_by == "reset"
    assert rig.plant.command is None


@pytest.mark.parametrize(
    ("value", "words"), [(20.5, "outside its range of 0 to 20"), (math.nan, "not a finite")]
)
def test_a_bad_reading_never_reaches_the_policy(value, words):
    rig = Rig()
    rig.sense_at(1.49, 1, value)
    result = rig.run()
    assert (result.stopped_by, result.ticks, rig.plant.command) == ("sensor", 25, None)
    assert "supply" in result.fault
    assert words in result.fault
    assert {each["supply"] for each in rig.policy.seen} == {12}


@pytest.mark.parametrize("value", [3.01, -math.inf, math.nan])
def test_a_bad_action_never_reaches_the_device(value):
    rig = Rig()
    rig.policy.action = lambda: [0, value]
    result = rig.run()
    assert (result.stopped_by, rig.plant.commands) == ("command", [])
    assert "right" in result.fault


def test_any_exception_stops_the_device_first():
    rig = Rig()
    rig.wire.at(1.5, lambda: setattr(rig.policy, "action", lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        rig.run()
    assert rig.wire.board.firmware.status is Status.STOPPED


@pytest.mark.parametrize(("when_s", "ticks"), [(0.5, 0), (1.49, 25)])
def test_a_stop_request_is_answered_at_the_next_tick(when_s, ticks):
    rig = Rig()
    rig.wire.at(when_s, rig.stop.request)
    result = rig.run(seconds=None)
    assert (result.stopped_by, result.ticks, result.fault) == ("interrupt", ticks, None)
    assert rig.plant.command is None


def swing(rig, amplitude_of):
    for tick in range(500):
        time_s = tick / 50
        rig.sense_at(
            time_s, 0, 400 + round(amplitude_of(time_s) * math.sin(math.tau * time_s / 0.8))
        )


def test_zeroing_waits_out_a_swing_and_takes_its_middle():
    rig = Rig()
    swing(rig, lambda time_s: 200 * math.exp(-time_s))
    rig.run(seconds=6)
    assert rig.wire.time_s > 10
    assert rig.policy.seen[-1]["wheel"] == pytest.approx(0, abs=1.01 * COUNT_RAD)


def test_a_robot_that_never_rests_is_never_armed_and_the_wait_names_the_channel(caplog):
    caplog.set_level("INFO")
    rig = Rig(BENCH_ROBOT.model_copy(update={"start": StartSettings(timeout_s=5)}))
    swing(rig, lambda _: 5)
    result = rig.run()
    assert (result.stopped_by, rig.wire.board.firmware.status) == ("not-still", Status.BOOTED)
    assert "wheel" in result.fault
    assert "Still waiting: the reading wheel varies by 0.063 rad" in caplog.text


def test_the_hello_is_retried_while_the_board_boots():
    rig = Rig()
    rig.wire.connected = False
    rig.wire.at(3, lambda: setattr(rig.wire, "connected", True))
    assert rig.run().ticks == 50


def test_a_port_with_no_device_is_named():
    rig = Rig()
    rig.wire.connected = False
    with pytest.raises(Fault, match="No sim2wire device answers on the test wire"):
        rig.run()


@given(
    st.integers(-(2**31), 2**31 - 1) | st.just(2**31 - 3),
    st.integers(0, 2**32 - 1) | st.just(2**32 - 30_000),
    st.lists(st.integers(-(10**9), 10**9) | st.integers(-9, 9), max_size=20),
)
def test_angles_and_times_are_exact_across_every_wrap(zero, start_us, moves):
    binding = ChannelBinding(
        metadata_for(BENCH_ROBOT), describe_robot(BENCH_ROBOT), {"wheel": zero}
    )
    travelled = 0
    for tick, move in enumerate([0, *moves]):
        travelled += move
        counts, time_us = wrap(zero + travelled, 2**32), (start_us + 20_000 * tick) % 2**32
        seen = binding.observation(
            binding.signals(Reading(tick, time_us, Status.ARMED, (counts, 12), (0, 0)))
        )
        assert seen[:2] == [((travelled + 500) % 1000 - 500) * COUNT_RAD, move * COUNT_RAD]
        assert seen[3] == 0.02


@pytest.mark.parametrize(
    ("role", "change", "words"),
    [
        (None, {"period_us": 10_000}, "period (µs) of the robot is 10000 on the device and 20000"),
        (None, {"watchdog_us": 10**6}, "watchdog time"),
        (None, {"robot": "other"}, "name of the robot is other"),
        ("sensors", {"name": "tyre"}, "there is no sensor wheel on the device"),
        ("sensors", {"unit": "deg"}, "unit of sensor wheel is deg"),
        ("sensors", {"resolution": 0.001}, "resolution of sensor wheel"),
        ("sensors", {"kind": "value"}, "kind of sensor wheel"),
        ("actuators", {"high": 12.0}, "upper limit of actuator left is 12 on the device and 6"),
        ("actuators", {"low": math.nan}, "lower limit of actuator left is nan"),
        ("actuators", {"safe": "off"}, "safe state of actuator left"),
        ("actuators", {"name": "right"}, "two actuators on the device share a name"),
    ],
)
def test_every_difference_in_a_device_is_named(role, change, words):
    device = describe_robot(BENCH_ROBOT)
    if role:
        first, second = getattr(device, role)
        change = {role: (dataclasses.replace(first, **change), second)}
    with pytest.raises(InputError) as error:
        check_match(BENCH_ROBOT, dataclasses.replace(device, **change))
    assert words in str(error.value)
