import math
import warnings

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import edit

from sim2wire.envs import load_task
from sim2wire.spec.errors import TrainingError

COUNT_RAD = math.tau / 2048


@pytest.fixture(scope="module")
def task():
    return load_task("furuta")


@pytest.fixture
def nominal(robot_folder):
    """A copy of the pendulum's folder, with no randomisation."""
    path = robot_folder / "robot.toml"
    path.write_text(path.read_text().partition("[simulation.randomise]")[0])
    return robot_folder


@pytest.mark.parametrize("options", [{}, {"discrete": True}, {"scatter": True}])
def test_it_is_a_valid_gymnasium_environment(options):
    env = gymnasium.make("sim2wire/Furuta-v0", **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped, skip_render_check=True)


def test_its_gymnasium_id_trains_the_robot_itself(task):
    assert load_task("sim2wire/Furuta-v0").robot == task.robot


def test_it_senses_whole_counts_and_nothing_else(task):
    assert task.inputs == [
        "arm",
        "pendulum",
        "arm.change",
        "pendulum.change",
        "dt",
        "motor.applied",
    ]
    env = task.make_env(200, seed=0, training=True)
    first = env.reset()
    assert (first[:, 2:4] == 0).all()
    step = env.step(torch.full((200, 1), 2.0))
    counts = step.observation[:, :4] / COUNT_RAD
    assert torch.allclose(counts, counts.round(), atol=1e-3)
    assert torch.allclose(step.observation[:, 0] - first[:, 0], step.observation[:, 2], atol=1e-6)
    assert set(step.observation[:, 5].tolist()) == {0, 2}  # A few commands are lost.


def test_the_motor_follows_its_datasheet(nominal):
    """At top speed, the torque volts × kt / R equals the losses to back-EMF and damping."""
    plant = load_task(nominal).make_plant(0)
    plant.drive([0.5])
    plant.advance(20)
    top_speed = 0.5 * 0.042 / 8.4 / (0.042**2 / 8.4 + 1e-4)
    assert plant.physics.batch.qvel[0, 0] == pytest.approx(top_speed, rel=0.01)


def test_braking_stops_the_arm_sooner_than_coasting(nominal):
    def coasting_counts(folder):
        plant = load_task(folder).make_plant(0)
        plant.drive([0.5])
        plant.advance(5)
        plant.drive(None)
        before = plant.sense()[0]
        plant.advance(20)
        return plant.sense()[0] - before

    braked = coasting_counts(nominal)
    edit(nominal / "robot.toml", 'safe = "brake"', 'safe = "off"')
    assert coasting_counts(nominal) / braked == pytest.approx((2.1e-4 + 1e-4) / 1e-4, rel=0.05)


def test_each_episode_draws_its_own_physics_within_the_ranges(task):
    env = task.make_env(200, seed=0)
    batch, model = env.physics.batch, env.physics.batch.model

    def drawn():
        env.reset()
        elapsed_s = env.step(torch.zeros(200, 1)).observation[:, 4].numpy()
        return {
            (0.9, 1.1): batch.expand("body_mass")[:, 2] / model.body_mass[2],
            (0.5, 2.0): batch.expand("dof_damping")[:, 1] / model.dof_damping[1],
            (0.85, 1.15): batch.expand("actuator_gainprm")[:, 0, 0] / 0.005,
            (0.0, 0.012): batch.expand("actuator_delay")[:, 0].copy(),
            (0.018, 0.022): elapsed_s,
        }

    first, second = drawn(), drawn()
    for (low, high), values in first.items():
        assert low <= values.min() < values.max() <= high
        assert np.ptp(values) > 0.7 * (high - low)
        assert not np.array_equal(values, second[low, high])


def test_a_delay_holds_the_command_back_by_that_long(nominal):
    def speed_after_a_tick(folder):
        env = load_task(folder).make_env(1, seed=0)
        env.reset()
        env.step(torch.ones(1, 1))
        return env.physics.batch.qvel[0, 0]

    prompt = speed_after_a_tick(nominal)
    with (nominal / "robot.toml").open("a") as file:
        file.write("[simulation.randomise]\ndelay_s = [0.012, 0.012]\n")
    assert speed_after_a_tick(nominal) / prompt == pytest.approx(8 / 20, rel=0.1)


def test_leaving_the_arms_range_ends_the_episode_with_the_true_last_observation(task):
    env = task.make_env(1, seed=0)
    env.reset()
    while not (step := env.step(torch.full((1, 1), 2.0))).terminated:
        assert not step.truncated
    assert step.next_observation[0, 0] > 6.3
    assert step.observation[0].tolist() == pytest.approx([0, 0, 0, 0, 0.02, 0], abs=0.01)
    assert not step.success


def test_an_episode_is_ten_seconds(task):
    env = task.make_env(1, seed=0)
    env.reset()
    cut = [bool(env.step(torch.zeros(1, 1)).truncated) for _ in range(501)]
    assert cut == [False] * 499 + [True, False]


def test_a_missed_tick_does_not_double_the_speed(task):
    observation_pipeline, steady = task.observation_pipeline(), torch.tensor([[5.0, 5.0]])
    for elapsed_s in (0.02, 0.04):
        observation = torch.tensor([[0, 0, 5 * elapsed_s, 5 * elapsed_s, elapsed_s, 0]])
        assert torch.allclose(observation_pipeline(observation, steady)[1], steady)


def test_levels_make_it_discrete(task):
    assert task.action_pipeline(discrete=True)(torch.arange(5), None).flatten().tolist() == [
        -4,
        -1.5,
        0,
        1.5,
        4,
    ]


def test_a_divergence_is_an_error_and_not_a_silent_restart(task):
    env = task.make_env(2, seed=0)
    env.reset()
    env.physics.batch.qvel[1] = 1e12
    with pytest.raises(TrainingError, match="diverged"):
        env.step(torch.zeros(2, 1))
