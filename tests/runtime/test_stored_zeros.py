"""A run never takes a displaced joint for the rest pose."""

import itertools
import signal
import time
from pathlib import Path

import pytest
from helpers import VERSION_1, at_a_terminal, started, wait_for
from worn import worn

from sim2wire.runtime import Log, preflight, run
from sim2wire.runtime.arming.stored_zeros import StoredZeros

FURUTA = VERSION_1 / "furuta.onnx"
RESETS_AS_AN_UNO_DOES = {"reset_on_open_s": 0.05}
BRIEFLY = {"seconds": 0.02, "preflight": False}
LONG_ENOUGH_TO_MOVE = {"seconds": 0.3, "preflight": False}


def move_by_hand(plant, arm_rad, pendulum_rad=0.0):
    plant.physics.batch.qpos[0], plant.physics.batch.qvel[0] = [arm_rad, pendulum_rad], 0


def first_angle(result):
    return next(iter(Log(result.log)))["observation"]["arm"]


def test_the_zero_lasts_while_the_board_has_not_reset():
    with worn("furuta") as (options, plant):
        run(FURUTA, **LONG_ENOUGH_TO_MOVE, **options)
        for angle in (2.0, -4.0):
            move_by_hand(plant, angle)
            assert first_angle(run(FURUTA, **BRIEFLY, **options)) == pytest.approx(angle, abs=0.02)
        move_by_hand(plant, 7.0)
        refused = run(FURUTA, **BRIEFLY, **options)
        assert (refused.stopped_by, len(plant.episodes)) == ("displaced", 3)
        assert "arm is at 7 rad, outside its range" in refused.fault
        assert first_angle(run(FURUTA, at_rest=True, **BRIEFLY, **options)) == 0


def test_the_zero_lasts_through_a_change_of_the_calibration():
    with worn("furuta", {"flip": "arm"}) as (options, plant):
        move_by_hand(plant, 1.0)  # That is where it is zeroed.
        run(FURUTA, **BRIEFLY, **options)
        move_by_hand(plant, 1.5)
        identity = plant.simulated_robot.devices["board"].description.identity
        Path("mine.json").write_text(
            f'{{"robot": "furuta", "board": {{"identity": "{identity}", '
            '"sensors": {"arm": {"scale": -1}}}}'
        )
        result = run(FURUTA, calibration="mine.json", **BRIEFLY, **options)
    assert first_angle(result) == pytest.approx(0.5, abs=0.02)


def test_after_a_reset_only_the_operator_can_say_that_the_robot_is_at_rest(furuta_policy):
    with worn("furuta", RESETS_AS_AN_UNO_DOES) as (options, plant):
        run(furuta_policy, **LONG_ENOUGH_TO_MOVE, **options)
        refused = run(furuta_policy, **BRIEFLY, **options)
        assert (refused.stopped_by, len(plant.episodes)) == ("displaced", 1)
        assert "arm" in refused.fault
        assert "pendulum" not in refused.fault  # It falls back by itself.

        options["yes"] = False
        with at_a_terminal(lambda words: "put it back" not in words):
            assert run(furuta_policy, **BRIEFLY, **options).stopped_by == "declined"
        assert len(plant.episodes) == 1
        with at_a_terminal():
            assert run(furuta_policy, **BRIEFLY, **options).stopped_by == "time"


def test_a_joint_that_was_left_at_rest_needs_no_question_after_a_reset():
    with worn("furuta", RESETS_AS_AN_UNO_DOES | {"dead_motor": "motor"}) as (options, _):
        assert [run(FURUTA, **BRIEFLY, **options).stopped_by for _ in range(2)] == ["time"] * 2


def test_a_run_that_never_finished_may_have_left_a_joint_anywhere(monkeypatch):
    monkeypatch.setattr(StoredZeros, "finish", lambda *_: None)  # As if it were killed.
    with worn("furuta", RESETS_AS_AN_UNO_DOES) as (options, _):
        run(FURUTA, **BRIEFLY, **options)
        assert "position of arm is unknown" in run(FURUTA, **BRIEFLY, **options).fault


def test_a_count_that_jumped_is_not_trusted_again():
    with worn("furuta", {"jump": "arm", "sensor_at_s": 0.1}) as (options, _):
        assert run(FURUTA, **LONG_ENOUGH_TO_MOVE, **options).stopped_by == "jump"
        assert run(FURUTA, **BRIEFLY, **options).stopped_by == "displaced"


@pytest.mark.parametrize("board", [{}, RESETS_AS_AN_UNO_DOES], ids=["stays on", "resets"])
def test_a_joint_whose_encoder_froze_is_not_taken_to_have_stayed_at_rest(board):
    with worn("furuta", board) as (options, plant):
        plant.sense = lambda: [0, 0]
        assert run(FURUTA, seconds=10, preflight=False, **options).stopped_by == "frozen"
        assert run(FURUTA, **BRIEFLY, **options).stopped_by == "displaced"


def test_a_joint_that_was_nudged_with_a_dead_encoder_may_be_anywhere():
    with worn("furuta", {"dead": "arm"}) as (options, _):
        assert preflight(FURUTA, **options).findings[0].kind == "dead"
        assert run(FURUTA, **BRIEFLY, **options).stopped_by == "displaced"


def test_small_displacements_add_up_from_one_reset_to_the_next():
    step_rad = 0.015  # Less than the arm's still_within.
    with worn("furuta", RESETS_AS_AN_UNO_DOES) as (options, plant):
        plant.advance = lambda seconds: move_by_hand(plant, step_rad * len(plant.episodes))
        endings = [run(FURUTA, **BRIEFLY, **options).stopped_by for _ in range(3)]
    assert endings == ["time", "time", "displaced"]


def test_a_joint_that_was_moved_by_hand_in_a_dry_run_is_not_zeroed_there():
    with worn("furuta", RESETS_AS_AN_UNO_DOES) as (options, plant):
        plant.advance = lambda seconds: move_by_hand(plant, 0)
        run(FURUTA, **BRIEFLY, **options)  # Until it has been driven, a mock says that it is new.
        times_s = itertools.count(-2, 0.02)  # The hand waits until the zeros have been found.
        plant.advance = lambda seconds: move_by_hand(plant, min(max(next(times_s), 0), 1))
        assert run(FURUTA, dry_run=True, seconds=3, **options).stopped_by == "time"
        assert run(FURUTA, **BRIEFLY, **options).stopped_by == "displaced"


def test_a_pendulum_that_is_held_aside_is_not_zeroed_there(furuta_policy):
    with worn("furuta") as (options, plant):
        run(furuta_policy, **BRIEFLY, **options)
        move_by_hand(plant, 0, pendulum_rad=0.5)
        plant.advance = lambda seconds: None
        refused = run(furuta_policy, **BRIEFLY, **options)
    assert (refused.stopped_by, "pendulum should return" in refused.fault) == ("displaced", True)


def test_a_new_mock_is_a_new_robot():
    for _ in range(2):
        with worn("furuta") as (options, _):
            assert run(FURUTA, **LONG_ENOUGH_TO_MOVE, **options).stopped_by == "time"


@pytest.mark.real_time
def test_in_real_time_the_boards_counters_show_whether_it_has_reset(monkeypatch):
    def after_this(action):
        move_by_hand(plant, 1.0)
        action()
        return run(FURUTA, **BRIEFLY, **options)

    def others_take_many_readings():
        board.firmware._reading_number += 500

    def a_day_passes():
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 86_400)

    def it_resets_and_another_host_arms_it():
        board.reset()
        board.firmware.status = type(board.firmware.status).STOPPED

    with worn("furuta", lockstep=False) as (options, plant):
        board = plant.simulated_robot.devices["board"]
        run(FURUTA, **BRIEFLY, **options)
        for action in (others_take_many_readings, a_day_passes):
            assert first_angle(after_this(action)) == pytest.approx(1, abs=0.02)
        assert after_this(it_resets_and_another_host_arms_it).stopped_by == "displaced"


def test_a_service_waits_for_the_second_signal_for_a_displaced_robot():
    with worn("furuta", RESETS_AS_AN_UNO_DOES) as (options, plant):
        run(FURUTA, **LONG_ENOUGH_TO_MOVE, **options)
        move_by_hand(plant, 0)
        arguments = "--port", options["port"]["board"], "--arm-on-signal", "--seconds=0.1"
        with started("run", FURUTA, *arguments) as host:
            for sent in (signal.SIGUSR1, signal.SIGUSR2):
                assert any("kill -USR2" in line for line in host.stderr)
                assert len(plant.episodes) == 1
                host.send_signal(sent)
            wait_for(lambda: host.poll() is not None)
    assert (host.returncode, len(plant.episodes) > 1) == (0, True)
