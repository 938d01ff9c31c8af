"""IMUs, history, the clock, actuators' filters, pushes, and what only a critic sees."""

import math

import numpy as np
import pytest
import torch
from helpers import edit
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sim2wire.analysis import evaluate
from sim2wire.envs import load_task
from sim2wire.sensors.imu.features import ImuFeatures
from sim2wire.sensors.imu.schema import Imu
from sim2wire.train import train
from sim2wire.train.core.collector import Collector
from sim2wire.train.runs.curves import read_curves
from sim2wire.train.runs.run_folder import RunFolder


def features_of(task, observations):
    observation_pipeline, rows = task.observation_pipeline(), []
    state = observation_pipeline.initial_state(1)
    for given_now in observations:
        row = torch.tensor([[given_now.get(name, 0.0) for name in task.inputs]])
        features, state = observation_pipeline(row, state)
        rows.append(
            dict(
                zip(
                    (x.name for x in observation_pipeline.features),
                    features[0].tolist(),
                    strict=True,
                )
            )
        )
    return rows


@settings(max_examples=20)
@given(st.lists(st.floats(-2, 2), min_size=6, max_size=6))
def test_gravity_is_right_from_the_first_tick_and_through_any_turn(numbers):
    pose, spin = Rotation.from_rotvec(numbers[:3]), np.array(numbers[3:])
    attitude, state = ImuFeatures("imu", Imu(kind="imu", site="")), torch.zeros(1, 3)
    for _ in range(100):
        up = pose.inv().apply([0, 0, 1])
        readings = torch.tensor([[*spin, *(9.81 * up)]], dtype=torch.float32)
        _, state = attitude(readings, torch.tensor([[0.005]]), state)
        assert state[0].numpy() == pytest.approx(-up, abs=0.02)
        pose *= Rotation.from_rotvec(spin * 0.005)


def test_a_jolt_barely_moves_gravity_and_a_gyros_bias_is_bounded():
    attitude, state = ImuFeatures("imu", Imu(kind="imu", site="")), torch.tensor([[0, 0, -1.0]])
    tick = torch.tensor([[0.01]])
    assert attitude(torch.tensor([[0, 0, 0, 9.81, 0, 9.81]]), tick, state)[1][0, 0].abs() < 0.011
    for _ in range(1000):
        _, state = attitude(torch.tensor([[0, 0.02, 0, 0, 0, 9.81]]), tick, state)
    assert state[0, 0] == pytest.approx(0.02, rel=0.02)  # The bias times gravity_s.


def test_the_estimate_follows_a_falling_robot_until_max_tilt_ends_the_episode():
    task = load_task("balancer")
    env, observation_pipeline = task.make_env(1, 0), task.observation_pipeline()
    observation, state = env.reset(), observation_pipeline.initial_state(1)
    assert observation[0, task.inputs.index("imu.accel_z")] == pytest.approx(9.81, abs=1)
    for _ in range(200):
        _, state = observation_pipeline(observation, state)
        up = env.physics.batch.site("imu").xmat[0, 6:].copy()
        assert state[0, :3].numpy() == pytest.approx(-up, abs=0.12)
        observation, _, _, terminated, *_ = env.step(torch.ones(1, 2))
        if terminated:
            break
    assert math.acos(up[2]) == pytest.approx(0.7, abs=0.08)


def test_history_starts_without_a_jump_and_the_clock_keeps_measured_time(robot_folder):
    wanted = "[features]\nhistory = 2\nphase_s = 0.4\nprevious_action = false\n[simulation]"
    edit(robot_folder / "robot.toml", "[simulation]", wanted)
    ticks = [
        {"arm": 1, "dt": 0.02},
        {"arm": 2, "dt": 0.04},
        {"arm": 3, "dt": 0.02},
        {"arm": 4, "dt": 0.02},
    ]
    rows = features_of(load_task(robot_folder), ticks)
    assert [(x["arm[-1]"], x["arm[-2]"]) for x in rows] == [(1, 1), (1, 1), (2, 1), (3, 2)]
    assert (rows[-1]["phase.sin"], rows[-1]["phase.cos"]) == pytest.approx((1, 0), abs=1e-6)
    assert "motor.applied" not in rows[0]


def test_a_dead_zone_does_nothing_and_the_controller_steps_over_it(robot_folder):
    edit(robot_folder / "robot.toml", 'unit = "V"', 'unit = "V"\ndead_zone = 1')
    task = load_task(robot_folder)
    commands = task.action_pipeline()(torch.tensor([[0], [0.1], [-0.5], [1]]), torch.zeros(4, 6))
    assert commands.flatten().tolist() == pytest.approx([0, 1.3, -2.5, 4])
    for volts, moves in ((0.99, False), (1.3, True)):
        plant = task.make_plant(0)
        plant.drive([volts])
        plant.advance(0.2)
        assert bool(plant.sense()[0]) == moves


def test_smoothing_covers_two_thirds_of_a_step_in_its_time_constant(robot_folder):
    edit(robot_folder / "robot.toml", 'unit = "V"', 'unit = "V"\nsmoothing_s = 0.4')
    action_pipeline, observation = load_task(robot_folder).action_pipeline(), torch.zeros(1, 6)
    for _ in range(20):
        observation[:, -1:] = action_pipeline(torch.ones(1, 1), observation)
    assert observation[0, -1] == pytest.approx(4 * (1 - 1 / math.e), rel=0.02)


def test_pushes_follow_their_settings_and_each_environment_has_its_own_floor():
    env = load_task("quadruped").make_env(16, 0)
    env.reset()
    batch, forces = env.physics.batch, []
    for _ in range(260):
        env.step(torch.zeros(16, 8))
        forces.append(np.linalg.norm(batch.body("trunk").xfrc_applied, axis=1))
    forces = np.array(forces)
    assert not forces[:148].any()
    assert ((forces > 0).sum(0) == 5).all()
    assert 0.5 <= forces[forces > 0].min() < forces.max() <= 1.5
    assert len(set(batch.expanded("geom_friction")[:, 0, 0])) == 16
    assert np.ptp(batch.body("trunk").ipos, axis=0).min() > 0.008


def test_the_bases_velocity_is_along_its_own_axes():
    env = load_task("quadruped").make_env(1, 0)
    env.reset()
    physics = env.physics
    physics.batch.qpos[0, 3:7], physics.batch.qvel[0, :3] = [0.5**0.5, 0, 0, 0.5**0.5], [0, 1, 0]
    physics.refresh(np.arange(1))
    commands = np.zeros((1, 8))
    state = physics.sim_state.state(
        physics.sim_state.values(commands, commands, np.zeros((1, 2)), np.zeros(1))
    )
    assert state.base.velocity[0].tolist() == pytest.approx([1, 0, 0], abs=1e-6)
    assert state.base.up[0].tolist() == pytest.approx([0, 0, 1], abs=1e-6)


@pytest.mark.parametrize("algo", ["ppo", "sac", "ddpg", "a2c"])
def test_only_the_critic_sees_privileged_values_and_terms_are_logged(algo, copy_of, caplog):
    folder = copy_of("arm")
    edit(folder / "robot.toml", "episode_s = 8\nhold_s = 7", "episode_s = 1\nhold_s = 1")
    settings = {"envs": 8, "eval_every": 1200, "eval_episodes": 2}
    run = train(folder, algo=algo, steps=1200, settings=settings, progress_bar=False).run
    assert "eager" not in caplog.text
    opened = RunFolder.open(run)
    actor = opened.controller(task := opened.task())[1].actor
    assert actor.network.sizes[0] == len(actor.mean) == task.observation_pipeline().feature_size
    assert Collector(task, 1, 0, privileged=True).features().shape == (1, len(actor.mean) + 4)
    privileged_inputs = torch.cat(
        [torch.zeros(2, len(actor.mean)), torch.tensor([[0.0], [9.0]])], 1
    )
    assert torch.equal(*actor.network(actor.weights, privileged_inputs))

    curves, scored = read_curves(run), evaluate(run, episodes=2)
    terms = ["reward/near", "reward/on_target", "reward/calm"]
    assert sum(curves[name][-1] for name in terms) == pytest.approx(curves["score"][-1], rel=1e-4)
    assert sum(scored.terms.values()) == pytest.approx(scored.score, rel=1e-4)


def test_success_may_hold_for_a_fraction_of_the_time(robot_folder):
    edit(robot_folder / "robot.toml", "hold_s = 5", "hold_s = 0.2\nhold_share = 0.7")
    with (robot_folder / "task.py").open("a") as file:
        file.write(
            "success = lambda s: s.command('motor') > 0\nerror = lambda s: s.command('motor')"
        )
    env = load_task(robot_folder).make_env(1, 0)
    env.reset()
    steps = [env.step(torch.tensor([[volts]])) for volts in [0.5] * 8 + [0.0] * 4]
    assert [int(each.success) for each in steps] == [0] * 6 + [1] * 5 + [0]
    assert float(steps[-1].error) == pytest.approx(0.3)
