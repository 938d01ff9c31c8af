"""Some training episodes must lack each imperfection, so that a policy can't rely on it."""

import numpy as np
import pytest
import torch
from helpers import edit

from sim2wire.envs import load_task

NUM_ENVS = 300


def observations(task, ticks, command=lambda tick: 0.0, *, num_envs=NUM_ENVS, training=True):
    """Run a task, and return each input by name, with the shape `[ticks + 1, num_envs]`."""
    env = task.make_env(num_envs, seed=0, training=training)
    shape, rows = (num_envs, len(task.robot.actuators)), [env.reset()]
    rows += [env.step(torch.full(shape, command(tick))).observation for tick in range(ticks)]
    return dict(zip(task.inputs, torch.stack(rows).permute(2, 0, 1), strict=True))


def fraction_true(mask):
    return float(np.mean(np.asarray(mask)))


@pytest.mark.parametrize("training", [True, False])
def test_a_third_of_episodes_have_a_perfect_link_and_the_mean_loss_is_as_given(training):
    def back_and_forth(tick):
        return (-1) ** tick * (1 + tick / 1000)

    seen = observations(load_task("furuta"), 120, back_and_forth, training=training)
    lost = seen["motor.applied"].diff(dim=0) == 0
    steady = (seen["dt"] == 0.02).all(0)
    assert fraction_true(~lost.any(0) & steady) == pytest.approx(1 / 3, abs=0.08)
    assert fraction_true(lost) == pytest.approx(0.05, abs=0.01)
    if not training:  # It starts at rest, so its first readings are the errors of its zeros.
        exact = (seen["arm"][0] == 0) & (seen["pendulum"][0] == 0)
        assert exact[steady].all()
        assert not exact[~steady].all()


def test_some_episodes_have_no_imu_noise_but_a_mock_always_has_it():
    task = load_task("balancer")
    env = task.make_env(NUM_ENVS, seed=0, training=True)
    env.reset()
    noise = np.std([env.physics.sensors[0].read()[:, 0] for _ in range(50)], axis=0)
    assert fraction_true(noise < 1e-9) == pytest.approx(1 / 3, abs=0.08)
    assert np.sqrt(np.mean(noise**2)) == pytest.approx(0.01, rel=0.1)
    for seed in range(8):
        plant = task.make_plant(seed)
        assert plant.sense() != plant.sense()


@pytest.mark.parametrize(("training", "expected"), [(True, 0.2), (False, 0)])
def test_some_training_episodes_have_no_pushes_or_dead_zone_or_keep_their_setpoints(
    robot_folder, training, expected
):
    file = robot_folder / "robot.toml"
    edit(file, 'unit = "V"', 'unit = "V"\ndead_zone = 1')
    edit(robot_folder / "task.py", "def scatter", "def unused")
    file.write_text(
        file.read_text()
        + '[setpoints.goal]\nkind = "position"\nunit = "rad"\nrange = [-1, 1]\n'
        + "[simulation.setpoints]\nevery_s = [0.1, 0.2]\n"
        + '[simulation.pushes]\nbody = "pendulum"\nforce_n = [0.1, 0.2]\nevery_s = [0.1, 0.2]\n'
    )
    task = load_task(robot_folder)
    idle = observations(task, 15, training=training)
    assert fraction_true((idle["pendulum.change"] == 0).all(0)) == pytest.approx(expected, abs=0.07)
    assert fraction_true((idle["goal"].diff(dim=0) == 0).all(0)) == pytest.approx(
        expected, abs=0.07
    )
    within_the_zone = observations(task, 4, lambda tick: 0.9, training=training)
    assert fraction_true(within_the_zone["arm.change"].any(0)) == pytest.approx(expected, abs=0.07)


def test_an_episode_ends_where_the_guard_would_call_an_encoder_frozen(robot_folder):
    edit(robot_folder / "furuta.xml", 'damping="1e-4"', 'damping="1e4"')
    env = load_task(robot_folder).make_env(2, seed=0)
    env.reset()
    ended = torch.stack([env.step(torch.tensor([[2.0], [0.1]])).terminated for _ in range(30)])
    assert 19 <= int(ended[:, 0].int().argmax()) <= 22  # Its frozen_s is 20 ticks.
    assert not ended[:, 1].any()
