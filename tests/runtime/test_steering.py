"""Setpoints and IMUs through the port, on the bundled robots."""

import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import edit, served, serving, started
from servo_rig import served_robot

from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.export import export
from sim2wire.runtime import Log, Policy, Remote, run
from sim2wire.runtime.setpoints import SetpointLineReader, SetpointTracker
from sim2wire.spec.errors import InputError
from sim2wire.train import train


def trained(robot, steps, folders):
    settings = {"eval_every": steps, "eval_episodes": 2}
    return export(
        train(robot, steps=steps, settings=settings, out=folders.mktemp(robot)).run
    ).policy


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return trained("arm", 300_000, tmp_path_factory)


@pytest.fixture(scope="module")
def balancer(tmp_path_factory):
    return trained("balancer", 1_000_000, tmp_path_factory)


@contextmanager
def arm_on_a_bus(tmp_path):
    with served_robot("arm") as (ports, simulated_robot, plant):
        simulated_robot.calibration().save(tmp_path / "arm.json")
        yield (
            {"port": ports, "calibration": tmp_path / "arm.json", "yes": True, "preflight": False},
            plant,
        )


def logged(result, name):
    return np.array([tick["observation"][name] for tick in Log(result.log)])


def test_the_arm_follows_a_wandering_target_over_its_bus(arm, simulate):
    trial = simulate(arm, "arm")
    assert trial.success
    assert trial.error < 0.02


def test_the_quadruped_stands_through_its_two_ports(tmp_path_factory, simulate):
    policy = trained("quadruped", 1, tmp_path_factory)
    trial = simulate(policy, "quadruped", seconds=2, setpoints={"speed": 0.2})
    assert (trial.run.stopped_by, trial.success) == ("time", False)
    assert trial.error == pytest.approx(0.2, abs=0.02)

    # In lockstep too, the IMU is read as soon as the servos have answered, and not a tick later.
    _, simulated_robot = make_simulated_robot(load_task("quadruped"), {}, 0, lockstep=True)
    simulated_robot.calibration().save(calibration := Path("legs.json"))
    (legs, board), gaps_us = simulated_robot.devices.values(), []
    options = {"calibration": calibration, "seconds": 0.5, "yes": True, "preflight": False}
    with serving(simulated_robot) as ports:
        run(
            policy,
            ports,
            steer=lambda _: gaps_us.append(board.last_read_request_us - legs.last_read_request_us),
            **options,
        )
    assert [each for each in gaps_us[-20:] if not 0 < each < 8000] == []


def test_a_speed_falls_to_zero_when_its_source_goes_quiet(balancer):
    plant = load_task("balancer").make_plant(0)
    with served(plant, baud=500_000) as (port, _):
        result = run(
            balancer,
            port,
            steer=lambda t: {"speed": 0.3} if t < 2 else None,
            seconds=4,
            yes=True,
            preflight=False,
        )
    speeds = logged(result, "speed")
    assert result.stopped_by == "time"
    assert (speeds[:249] > 0.29).all()
    assert not speeds[251:].any()
    assert plant.physics.batch.qpos[0, 0] > 0.3


def test_a_position_is_waited_for_and_then_holds(arm, tmp_path):
    remote = Remote(policy := Policy.load(arm))
    with pytest.raises(InputError, match=r"target\.z must be from 0\.05 to 0\.2 m, not 20"):
        remote.set(target=(0.2, 0, 20))
    with arm_on_a_bus(tmp_path) as (options, plant):
        with pytest.raises(InputError, match="Give --setpoint target=X,Y,Z"):
            run(policy, **options)
        moved_early = []

        def speak():
            moved_early.append(bool(plant.episodes))
            remote.set(target=np.array([0.2, 0.1, 0.1]))

        threading.Timer(0.5, speak).start()
        run(policy, steer=remote, seconds=3, **options)
    assert moved_early == [False]
    assert plant.physics.batch.site("tip").xpos[0] == pytest.approx([0.2, 0.1, 0.1], abs=0.02)


def test_a_wrong_value_from_a_function_stops_the_run(arm, tmp_path):
    with arm_on_a_bus(tmp_path) as (options, _):
        result = run(arm, steer=lambda t: {"target": (0.2, 0, 0.1 + t)}, seconds=3, **options)
    assert (result.stopped_by, result.ticks, result.stop_confirmed) == ("setpoint", 6, True)


def test_the_command_line_steers_by_lines(arm, tmp_path):
    with arm_on_a_bus(tmp_path) as (options, plant):
        arguments = "--port", options["port"]["arm"], "--calibration", options["calibration"]
        with started(
            "run",
            arm,
            *arguments,
            "--steer",
            "--yes",
            "--no-preflight",
            "--seconds",
            2,
            stdin=subprocess.PIPE,
        ) as host:
            _, said = host.communicate("targte=1\r\ntarget = 0.2, -0.1, 0.15\r\n")
    assert host.returncode == 0
    assert "did you mean 'target'?" in said
    assert plant.physics.batch.site("tip").xpos[0] == pytest.approx([0.2, -0.1, 0.15], abs=0.02)


def test_lines_count_only_when_whole_valid_and_fresh():
    robot, (ours, theirs), complaints = load_task("balancer").robot, os.pipe(), []
    setpoint_tracker = SetpointTracker(
        robot, {}, SetpointLineReader(robot, ours, complaints.append)
    )
    os.write(theirs, b"speed=0.4\n")
    setpoint_tracker.catch_up()
    assert setpoint_tracker.at(0) == [0, 0]
    for now_s, data, expected in [
        (0.1, b"speed=0.1 turn=1\nspeed=0.2\nspeed=0.", [0.2, 1]),
        (0.2, b"1\nspeed=  0.3\nspeed=oops\n", [0.3, 1]),
        (0.3, b"speed=nan turn=0,5 \xff\x1b[2J\n", [0.3, 1]),
        (0.65, b"speed=0.25\n" * 5000, [0.25, 0]),
        (1.2, b"speed=0.1", [0, 0]),
    ]:
        os.write(theirs, data)
        assert setpoint_tracker.at(now_s) == expected
    os.close(theirs)
    assert setpoint_tracker.at(1.3) == setpoint_tracker.at(1.4) == [0, 0]
    os.close(ours)
    assert len(complaints) == 4
    assert all(each.isprintable() for each in complaints)


def with_imu(plant, change):
    """Pass its six readings through `change`."""
    sense = plant.sense
    plant.sense = lambda: [*change(np.array((values := sense())[:6])), *values[6:]]
    return plant


def test_a_gyros_bias_is_taken_off(balancer):
    plant = with_imu(load_task("balancer").make_plant(0), lambda x: x + np.eye(6)[1] * 0.3)
    with served(plant) as (port, _):
        result = run(balancer, port, seconds=2, yes=True, preflight=False)
    assert result.stopped_by == "time"
    assert abs(logged(result, "imu.gyro_y").mean()) < 0.1


@pytest.mark.parametrize(
    ("change", "cause", "words", "armed"),
    [
        (lambda x: x / 9.81, "sensor", "Check its scale", False),
        (lambda x: x * np.nan, "sensor", "imu.gyro_x is nan", False),
        (lambda x: x[[0, 1, 2, 5, 4, 3]], "not-still", "imu is not upright", False),
        (lambda x: np.eye(6)[5] * 9.81, "frozen", "exactly the same readings", True),
    ],
)
def test_an_imu_that_is_wrong_is_named(balancer, change, cause, words, armed):
    policy, plant = Policy.load(balancer), with_imu(load_task("balancer").make_plant(0), change)
    vars(policy.metadata.robot.start)["timeout_s"] = 1
    with served(plant) as (port, _):
        result = run(policy, port, seconds=2, yes=True, preflight=False)
    assert (result.stopped_by, bool(plant.episodes)) == (cause, armed)
    assert words in result.fault


def test_a_fall_stops_the_run_and_the_next_waits_to_be_picked_up(balancer, copy_of):
    folder = copy_of("balancer")
    edit(folder / "robot.toml", "force_n = [1, 2.5]", "force_n = [30, 30]")
    with served(load_task(folder).make_plant(0)) as (port, periods):
        fallen = run(balancer, port, seconds=6, yes=True, preflight=False)
        assert (fallen.stopped_by, periods[-1].command) == ("fallen", [0, 0])
        assert run(balancer, port, seconds=1, yes=True, preflight=False).stopped_by == "time"
