"""Each fault that can be injected into the mock, and how the runtime responds to it."""

import itertools
import os
import select
import threading
import tty
from contextlib import contextmanager

import pytest
from helpers import BenchPlant, served
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import Rig

from sim2wire.envs import load_task
from sim2wire.hardware.device import Status
from sim2wire.runtime import Log, Policy, run
from sim2wire.runtime.arming import link_speed
from sim2wire.spec.errors import Fault, InputError


@pytest.mark.parametrize(
    "faults",
    [
        {"duplicate": 1},
        {"split": 1},
        {"stray": 1},
        {"chatter": True},
        {"reset_on_open_s": 3, "chatter": True},
        {"delay_s": 0.004, "jitter_s": 0.004},
        {"baud": 57_600},
        {"adapter_s": 0.016},
        {"receive_buffer": 63},
        {"drift": 0.02},
        {"near_wrap": True},
    ],
    ids=str,
)
def test_harmless_faults_cost_no_tick_and_change_no_reading(faults):
    rig = Rig(**faults)
    result = rig.run(seconds=5)
    assert (result.stopped_by, result.ticks, result.missed) == ("time", 250, 0)
    assert rig.plant.commands == [[1, -2]] * 250
    assert {(each["wheel"], each["supply"]) for each in rig.policy.seen} == {(0, 12)}
    assert sum(each["dt"] for each in rig.policy.seen) == pytest.approx(
        5 * (1 + faults.get("drift", 0)), abs=0.02
    )


@pytest.mark.parametrize(
    ("faults", "readings_lost", "commands_lost"),
    [
        ({"drop": 0.02}, 0.04, 0.02),
        ({"corrupt": 0.02}, 0.04, 0.02),
        ({"drop_to_host": 0.04}, 0.04, 0),
        ({"drop_to_device": 0.03}, 0.03, 0.03),
    ],
    ids=str,
)
def test_a_dirty_link_costs_ticks_but_not_the_run(faults, readings_lost, commands_lost):
    rig = Rig(**faults)
    result = rig.run(seconds=40)
    assert result.stopped_by == "time"
    assert result.missed / 2000 == pytest.approx(readings_lost, rel=0.35)
    assert 1 - len(rig.plant.commands) / result.ticks == pytest.approx(commands_lost, rel=0.35)
    assert {(each["wheel"], each["supply"]) for each in rig.policy.seen} == {(0, 12)}


@pytest.mark.parametrize(
    ("faults", "cause", "status"),
    [
        ({"reset_at_s": 0.5}, "reset", Status.BOOTED),
        ({"unplug_at_s": 0.5}, "link", Status.WATCHDOG),
        ({"unplug_at_s": 0.5, "lasts_s": 0.2}, "link", Status.WATCHDOG),
        ({"backlog_at_s": 0.5}, "link", Status.WATCHDOG),
        ({"emergency_stop_at_s": 0.505, "lasts_s": 0.001}, "emergency-stop", Status.EMERGENCY_STOP),
        ({"nan": "supply"}, "sensor", Status.STOPPED),
        ({"jump": "supply"}, "sensor", Status.STOPPED),
        ({"drift": 0.3}, "clock", Status.STOPPED),
    ],
    ids=str,
)
def test_serious_faults_end_the_run_with_their_cause_and_the_outputs_safe(faults, cause, status):
    rig = Rig(**faults)
    assert rig.run(seconds=5).stopped_by == cause
    applied = len(rig.plant.commands)
    rig.wire.sleep_until(20)
    assert (rig.wire.board.firmware.status, rig.plant.command) == (status, None)
    assert len(rig.plant.commands) == applied


def test_a_command_that_a_backlog_held_is_never_applied():
    rig = Rig(delay_s=0.002, backlog_at_s=0.505, backlog_s=0.05)
    count = itertools.count(1)
    rig.policy.action = lambda: [next(count) / 100, 0]
    result = rig.run()
    applied = {round(command[0] * 100) for command in rig.plant.commands}
    assert result.stopped_by == "time"
    assert set(range(1, result.ticks + 1)) - applied == {26}


def test_a_pressed_emergency_stop_keeps_the_next_run_from_arming():
    rig = Rig(emergency_stop_at_s=0.5, lasts_s=5)
    rig.run()
    applied = len(rig.plant.commands)
    assert (rig.run().stopped_by, len(rig.plant.commands)) == ("emergency-stop", applied)
    rig.wire.sleep_until(10)
    assert rig.run(seconds=0.2).stopped_by == "time"


def test_a_buffer_too_small_for_a_command_never_moves_the_motor():
    rig = Rig(receive_buffer=16)
    assert (rig.run().fault is not None, rig.plant.commands) == (True, [])


@pytest.mark.parametrize("direction", ["drop_to_host", "drop_to_device"])
def test_a_line_that_is_dead_one_way_is_named(direction):
    with pytest.raises(Fault, match="No sim2wire device answers"):
        Rig(**{direction: 1}).connect()


@pytest.mark.parametrize(
    ("faults", "round_trip_ms"),
    [({"adapter_s": 0.016}, 16), ({"delay_s": 0.003}, 6), ({"baud": 9600}, (22 + 10 + 33) / 0.96)],
)
def test_a_slow_link_is_measured_without_moving_anything(faults, round_trip_ms):
    rig = Rig(**faults)
    speed = link_speed.measure(rig.connect(), None, 20, rig.wire.now_s)
    assert speed.round_trip_s * 1000 == pytest.approx(round_trip_ms, rel=0.02)
    assert link_speed.speed_problem(speed, 200, 25)
    assert not link_speed.speed_problem(speed, 10, 25)
    assert rig.plant.commands == []


def test_a_link_that_loses_much_or_lags_long_is_too_slow():
    for faults, words in [
        ({"drop_to_host": 0.5}, "readings are lost"),
        ({"delay_s": 0.06}, "takes 120 ms"),
    ]:
        rig = Rig(**faults)
        assert words in link_speed.speed_problem(
            link_speed.measure(rig.connect(), None, 20, rig.wire.now_s), 50, 25
        )


probabilities = st.sampled_from([0, 0.05, 0.3])


@settings(max_examples=60)
@given(
    st.integers(0, 1000),
    st.fixed_dictionaries(
        dict.fromkeys(["drop", "corrupt", "duplicate", "split", "stray"], probabilities)
        | {
            "jitter_s": st.sampled_from([0, 0.005, 0.03]),
            "backlog_at_s": st.sampled_from([None, 0.3]),
        }
    ),
)
def test_whatever_the_link_does_only_what_was_sent_is_applied_and_in_order(seed, faults):
    rig, sent = Rig(seed=seed, **faults), []
    rig.policy.action = lambda: (sent.append([len(sent) / 16, 0]), sent[-1])[1]
    try:
        rig.run()
    except Fault:
        assert sent == []
    rig.wire.sleep_until(rig.wire.time_s + 1)
    assert rig.plant.commands == [each for each in sent if each in rig.plant.commands]
    assert {(each["wheel"], each["supply"]) for each in rig.policy.seen} <= {(0, 12)}
    assert rig.plant.command is None


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"corrupt": 0.02, "stray": 0.1, "split": 0.1, "near_wrap": True, "chatter": True}, "time"),
        ({"jump": "pendulum", "sensor_at_s": 5}, "jump"),
        ({"stuck": "pendulum", "sensor_at_s": 0.2}, "frozen"),
    ],
)
def test_the_pendulum_over_a_pty_in_lockstep(furuta_policy, faults, cause):
    def trial():
        plant = load_task("furuta").make_plant(0)
        with served(plant, **faults) as (port, periods):
            return (
                run(furuta_policy, port, seconds=10, yes=True, preflight=False),
                plant.episodes[0],
                periods,
            )

    result, episode, periods = trial()
    assert result.stopped_by == cause
    assert episode.success or cause != "time"
    assert not periods[-1].armed
    assert trial()[2] == periods
    assert list(Log(result.log))[-1]["sent"] == (cause != "jump")


@pytest.mark.real_time
def test_the_check_of_the_link_allows_as_much_loss_as_the_guard(cartpole_file):
    policy = Policy.load(cartpole_file)
    vars(policy.metadata.robot.guard)["missed_ticks"] = 2
    plant = load_task("CartPole-v1").make_plant(0)
    with served(plant, lockstep=False, drop_to_host=0.12) as (port, periods):
        result = run(policy, port, seconds=1, yes=True)
    assert (result.stopped_by, any(each.armed for each in periods)) == ("slow-link", False)
    assert "the guard allows only 2%" in result.fault


def test_run_refuses_a_link_that_is_too_slow(furuta_policy):
    with served(load_task("furuta").make_plant(0), lockstep=False, baud=19_200) as (port, periods):
        result = run(furuta_policy, port, seconds=1, yes=True)
    assert result.stopped_by == "slow-link"
    assert "the policy needs 50 Hz" in result.fault
    assert not any(each.armed for each in periods)


@contextmanager
def null_modem():
    """Two serial ports, wired to each other."""
    pairs, done = [os.openpty(), os.openpty()], threading.Event()
    (one, _), (other, _) = pairs
    for _, terminal in pairs:
        tty.setraw(terminal)

    def carry():
        while not done.is_set():
            for source in select.select([one, other], [], [], 0.05)[0]:
                os.write(other if source == one else one, os.read(source, 4096))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield [os.ttyname(terminal) for _, terminal in pairs]
    finally:
        done.set()
        thread.join()
        for end in itertools.chain(*pairs):
            os.close(end)


def test_the_mock_serves_a_serial_port(cartpole_file):
    plant = load_task("CartPole-v1").make_plant(0)
    with null_modem() as (ours, theirs), served(plant, port=theirs):
        assert run(cartpole_file, ours, seconds=1, yes=True).stopped_by == "time"
    assert sum(each.ticks for each in plant.episodes) == 50


def test_the_mock_serves_a_loopback_socket_to_one_host_after_another(cartpole_file):
    plant = load_task("CartPole-v1").make_plant(0)
    with served(plant, port="socket://127.0.0.1:0") as (port, _):
        assert [run(cartpole_file, port, seconds=1, yes=True).ticks for _ in range(2)] == [50, 50]
    assert sum(each.ticks for each in plant.episodes) == 100


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"port": "socket://0.0.0.0:0"}, "not a loopback socket"),
        ({"stuck": "whel"}, "did you mean 'wheel'"),
        ({"nan": "wheel"}, "whole counts"),
    ],
)
def test_an_invalid_fault_or_port_is_refused(options, words):
    with pytest.raises(InputError, match=words), served(BenchPlant(), **options):
        pass
