"""The guard as pure logic, and the safe states and ramps that go with it."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BENCH_ROBOT, edit, served
from hypothesis import given
from hypothesis import strategies as st
from rig import INPUTS, Rig

from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.hardware.device import Status
from sim2wire.runtime import Log, preflight, run
from sim2wire.runtime.guard.guard import Guard
from sim2wire.spec.errors import Fault
from sim2wire.spec.limits import Limits
from sim2wire.spec.robot import GuardLimits
from sim2wire.train import train

LEFT = BENCH_ROBOT.actuators["left"].model_copy(update={"max_rate": 50})
ROBOT = BENCH_ROBOT.model_copy(
    update={"guard": GuardLimits(), "actuators": BENCH_ROBOT.actuators | {"left": LEFT}}
)
CALM = dict(zip(INPUTS, [0, 0, 12, 0.02, 0, 0], strict=True))


def new_guard():
    return Guard(Limits.of(ROBOT), INPUTS, ["left", "right"])


def signals(changes=()):
    return list((CALM | dict(changes)).values())


def fault_cause(check, *arguments):
    try:
        check(*arguments)
    except Fault as fault:
        return fault.cause
    return None


def near(limit):
    return st.floats(-limit, limit) | st.floats()


@given(near(5), near(25), near(7))
def test_a_reading_passes_exactly_when_it_is_in_range(wheel, supply, applied):
    sound = abs(wheel) <= 4 and 0 <= supply <= 20 and abs(applied) <= 6
    given = signals({"wheel": wheel, "supply": supply, "left.applied": applied})
    assert fault_cause(new_guard().check_signals, given) == (None if sound else "sensor")


@given(near(7), near(4), st.floats(-6, 6))
def test_a_command_passes_only_in_range_and_within_its_slew_rate(left, right, applied):
    found = fault_cause(
        new_guard().check_command, [left, right], signals({"left.applied": applied})
    )
    in_range = abs(left) <= 6 and abs(right) <= 3
    if in_range and abs(left - applied) <= 1:
        assert found is None
    elif not in_range or abs(left - applied) > 1.0001:
        assert found in ("command", "slew")


@pytest.mark.parametrize(
    ("change", "elapsed_s", "cause"),
    [
        (2.0, 0.02, None),
        (-2.1, 0.02, "jump"),
        (2.1, 0.04, None),
        (0, 0, "stale"),
        (0, 4294.9, "stale"),
    ],
)
def test_jumps_and_stale_readings(change, elapsed_s, cause):
    assert (
        fault_cause(new_guard().check_signals, signals({"wheel.change": change, "dt": elapsed_s}))
        == cause
    )


@given(st.lists(st.integers(1, 4), max_size=150))
def test_the_budget_of_missed_ticks_is_over_any_hundred(gaps):
    guard, answered = new_guard(), []
    for tick in (np.cumsum(gaps) - 1).tolist():
        elapsed_s = 0.02 * (tick - (answered[-1] if answered else 0))
        answered.append(tick)
        missed = len(set(range(max(tick - 99, 0), tick)) - set(answered))
        found = fault_cause(guard.check_trends, tick, signals({"dt": elapsed_s}), [])
        assert found == ("missed" if missed > 25 else None)
        if found:
            break


@pytest.mark.parametrize(
    ("applied", "moves_every", "cause"), [(3, 1000, "frozen"), (3, 40, None), (0.1, 1000, None)]
)
def test_an_encoder_is_frozen_only_if_it_stands_still_under_drive(applied, moves_every, cause):
    guard, found = new_guard(), []
    for tick in range(60):
        given = signals({"left.applied": applied, "wheel.change": 0.01 * (tick % moves_every == 0)})
        found.append(fault_cause(guard.check_trends, tick, given, []))
    assert (set(found[:50]), found[-1]) == ({None}, cause)


def test_training_ends_an_episode_exactly_where_the_guard_stops_a_run():
    task = load_task("furuta")
    guard = Guard(Limits.of(task.robot), task.inputs, ["motor"])
    env, verdicts = task.make_env(64, seed=0, training=True), []
    env.reset()
    env.physics.batch.qvel[:] *= 12  # Some are then past a max_speed.
    for _ in range(25):
        step = env.step(torch.full((64, 1), 4.0))
        causes = [fault_cause(guard.check_signals, row) for row in step.next_observation.tolist()]
        assert [bool(each) for each in causes] == step.terminated.tolist()
        verdicts += causes
    assert set(verdicts) == {None, "sensor", "jump"}


def test_a_state_that_is_not_finite_is_a_fault():
    assert fault_cause(new_guard().check_trends, 0, signals(), [1, math.nan]) == "command"


def test_a_dry_run_infers_but_never_arms():
    rig = Rig()
    assert rig.run(dry_run=True).ticks == len(rig.policy.seen) == 50
    assert (rig.wire.board.firmware.status, rig.plant.commands) == (Status.BOOTED, [])


@pytest.fixture
def servo():
    """A weight on a level arm, which falls when its servo lets go."""
    folder = Path("servo")
    folder.mkdir()
    (folder / "task.py").write_text(
        "def reward(state):\n    return state.position('elbow').cos()\n"
    )
    (folder / "arm.xml").write_text(
        """<mujoco><option integrator="implicitfast"/>
        <worldbody><body>
          <joint name="elbow" axis="0 1 0" damping="0.05"/>
          <geom size="0.02" pos="0.1 0 0" mass="0.1"/>
        </body></worldbody>
        <actuator><position name="goal" joint="elbow" kp="10" kv="0.3"/></actuator></mujoco>"""
    )
    (folder / "robot.toml").write_text(
        """format = 1
        name = "servo"
        rate_hz = 50
        simulation = {model = "arm.xml", episode_s = 1, randomise.motor_gain = [0.5, 0.7]}
        [sensors.elbow]
        kind = "encoder"
        joint = "elbow"
        unit = "rad"
        counts_per_turn = 4096
        range = [-4, 4]
        [actuators.goal]
        kind = "position"
        unit = "rad"
        range = [-2, 2]
        safe = "hold"
        max_rate = 1"""
    )
    return folder


@pytest.mark.parametrize(
    ("safe", "low", "high"), [("hold", -0.5, -0.45), ("brake", -0.3, 0), ("off", 0.5, 2)]
)
def test_each_safe_state_does_what_it_says(servo, safe, low, high):
    edit(servo / "robot.toml", '"hold"', f'"{safe}"')
    edit(servo / "robot.toml", "rate_hz", "start.held = true\nrate_hz")
    plant = load_task(servo).make_plant(0)
    plant.drive([-0.5])
    plant.advance(1)
    plant.drive(None)
    for _ in range(50):
        plant.advance(0.02)
    assert low < plant.physics.batch.qpos[0, 0] < high


def test_a_position_actuator_ramps_in_from_where_it_is_and_never_jumps_into_its_range(servo):
    policy = export(train(servo, algo="ppo", steps=1).run).policy  # Untrained, it asks for about 0.
    outside = load_task(servo).make_plant(0)
    outside.drive([2.8])
    outside.advance(1)
    with served(outside) as (port, periods):
        result = preflight(policy, port, yes=True)
    assert (result.stopped_by, any(each.armed for each in periods)) == ("sensor", False)
    assert "outside its range of -2 to 2" in result.fault

    plant = load_task(servo).make_plant(0)
    plant.drive([1.5])
    plant.advance(1)
    with served(plant) as (port, periods):
        result = run(policy, port, seconds=2, yes=True, preflight=False)
    goals = np.array([each.command[0] for each in periods if each.armed])
    assert (result.stopped_by, goals[0], goals[-1]) == (
        "time",
        pytest.approx(1.5, abs=0.03),
        pytest.approx(0, abs=0.1),
    )
    assert np.abs(np.diff(goals)).max() == pytest.approx(0.02, abs=1e-5)
    assert next(iter(Log(result.log)))["applied"]["goal"] == pytest.approx(goals[0])
