"""The faster ways of stepping Gymnasium's environments give the same results as Gymnasium."""

import multiprocessing

import gymnasium
import numpy as np
import pytest
import torch

from sim2wire.envs import load_task
from sim2wire.envs.gym import task as gym_task
from sim2wire.envs.gym.mujoco_vec_env import RULES, GymMujocoVecEnv
from sim2wire.envs.gym.subprocess_vec_env import SubprocessVecEnv, worthwhile_process_count
from sim2wire.envs.gym.vec_env import GymVecEnv
from sim2wire.spec.errors import TrainingError


@pytest.mark.parametrize("name", RULES)
def test_batched_mujoco_equals_gymnasium_step_for_step(name):
    ours, theirs = load_task(name).make_env(3, seed=0, training=True), gymnasium.make(name)
    assert isinstance(ours, GymMujocoVecEnv)
    rng, space, endings = np.random.default_rng(0), theirs.action_space, []
    observation, ended = ours.reset(), True
    for _ in range(1200):
        if ended:
            theirs.reset()
            theirs.unwrapped.set_state(ours.batch.qpos[1].copy(), ours.batch.qvel[1].copy())
            np.testing.assert_allclose(observation[1], theirs.unwrapped._get_obs(), atol=1e-5)
        action = rng.uniform(space.low, space.high, (3, *space.shape)).astype(np.float32)
        step = ours.step(torch.from_numpy(action))
        expected, reward, terminated, truncated, _ = theirs.step(action[1])
        np.testing.assert_allclose(step.next_observation[1], expected, atol=1e-5)
        assert float(step.reward[1]) == pytest.approx(reward, abs=1e-5)
        assert (step.terminated[1], step.truncated[1]) == (terminated, truncated)
        observation, ended = step.observation, terminated or truncated
        endings += [terminated] * ended
    assert any(endings) if name != "HalfCheetah-v5" else endings == [False]


@pytest.mark.parametrize("name", RULES)
def test_batched_mujoco_starts_as_gymnasium_does(name):
    ours, env = (
        load_task(name).make_env(300, seed=0, training=True).reset().numpy(),
        gymnasium.make(name),
    )
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(300)])
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.2)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 0.35 * theirs.std(0)).all()


def test_custom_arguments_and_all_scoring_use_gymnasiums_own(monkeypatch):
    monkeypatch.setattr(gym_task, "worthwhile_process_count", lambda *_: 1)
    assert isinstance(load_task("Hopper-v5").make_env(1, seed=0), GymVecEnv)
    monkeypatch.setitem(gymnasium.spec("Hopper-v5").kwargs, "healthy_reward", 2)
    assert isinstance(load_task("Hopper-v5").make_env(1, seed=0, training=True), GymVecEnv)


def test_only_slow_environments_use_several_processes():
    assert worthwhile_process_count(16, 10e-6) <= 1
    assert worthwhile_process_count(1, 1) == 1


def test_processes_change_no_result_and_leave_none_behind(monkeypatch):
    task, envs = load_task("CartPole-v1"), []
    for processes in (1, 3):
        monkeypatch.setattr(gym_task, "worthwhile_process_count", lambda *_, count=processes: count)
        envs.append(task.make_env(7, seed=0))
    alone, shared = envs
    assert isinstance(shared, SubprocessVecEnv)
    assert torch.equal(alone.reset(), shared.reset())
    for action in torch.randint(2, (60, 7), generator=torch.Generator().manual_seed(0)):
        torch.testing.assert_close(alone.step(action)[:5], shared.step(action)[:5], rtol=0, atol=0)
    multiprocessing.active_children()[0].kill()
    with pytest.raises(TrainingError, match="died"):
        [shared.step(action) for _ in range(1000)]
    shared.close()
    assert multiprocessing.active_children() == []
