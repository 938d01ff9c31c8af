"""Any Gymnasium environment as a task."""

import sys
import timeit
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from sim2wire.controller.action import ActionLookup, ActionPipeline, ActionScaling
from sim2wire.controller.observation import ObservationPipeline
from sim2wire.envs.gym import spaces
from sim2wire.envs.gym.observation import GymObservationPipeline
from sim2wire.envs.gym.plant import GymPlant
from sim2wire.envs.gym.subprocess_vec_env import SubprocessVecEnv, worthwhile_process_count
from sim2wire.envs.gym.vec_env import Env, GymVecEnv
from sim2wire.envs.mock_robot.faults import RobotFaults
from sim2wire.envs.task import Capture, Task, VecEnv, without_capture
from sim2wire.spec.errors import InputError, one_line
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import validate

DEFAULT_TIME_LIMIT = 10_000
"""The time limit in steps for an environment that has none, so that every evaluation ends."""
_DEFAULT_RATE_HZ = 50


def _mujoco_warning_once(name: str) -> AbstractContextManager[None]:
    """Return `warning_once()` if the environment uses MuJoCo, without importing it otherwise."""
    entry_point = getattr(gymnasium.registry.get(name), "entry_point", "")
    if "mujoco" not in sys.modules and "mujoco" not in str(entry_point):
        return nullcontext()
    from sim2wire.envs.physics.mujoco_batch import warning_once

    return warning_once()


def make_gym_env(name: str, rendered: bool = False) -> Env:
    """Make one Gymnasium environment, and give it a time limit if it has none."""
    if ":" in name and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Where `my_module:MyEnv-v0` is most likely to be.
    options: dict[str, Any] = {"render_mode": "rgb_array"} if rendered else {}
    try:
        with warnings.catch_warnings(), _mujoco_warning_once(name):
            warnings.filterwarnings("error", ".*render_mode")
            env = gymnasium.make(name, disable_env_checker=True, **options)
    except Exception as error:  # Making one runs the user's code, which may raise anything.
        reason = (
            "it has no render mode rgb_array" if "render_mode" in str(error) else one_line(error)
        )
        raise InputError(f"Gymnasium can't make {name}: {reason}.") from error
    limited = env.spec is not None and env.spec.max_episode_steps is not None
    return env if limited else gymnasium.wrappers.TimeLimit(env, DEFAULT_TIME_LIMIT)


def _check_and_time(env: Env, name: str, width: int) -> float:
    """Reset and step an environment, to find its mistakes early. Return the seconds per step."""
    try:
        first, _ = env.reset(seed=0)
        env.action_space.seed(0)
        action = env.action_space.sample()
        second, reward, _, _, _ = env.step(action)
        cost_s = min(timeit.repeat(lambda: env.step(action), env.reset, number=1, repeat=3))
        float(reward)
        sizes = {spaces.flattener(env.observation_space)(each).size for each in (first, second)}
    except Exception as error:
        raise InputError(
            f"{name} fails at its first reset or step ({type(error).__name__}: "
            f"{one_line(error)}). Try gymnasium.utils.env_checker.check_env on it."
        ) from error
    if sizes != {width}:
        raise InputError(
            f"The observations of {name} don't have the shape of its observation_space."
        )
    return cost_s


class GymTask(Task):
    """A Gymnasium environment, described as a robot with a channel for each of its numbers."""

    def __init__(self, name: str) -> None:
        self.name = name
        with make_gym_env(name) as env:
            self._observations = spaces.observation_columns(env.observation_space, name)
            self._actions = spaces.action_columns(env.action_space, name)
            step_s = getattr(env.unwrapped, "dt", None)
            rate_hz = 1 / step_s if step_s else env.metadata.get("render_fps") or _DEFAULT_RATE_HZ
            self._step_cost_s = _check_and_time(env, name, len(self._observations))
            self._batched_factory = _batched_factory(env)
        self.is_batched = self._batched_factory is not None
        self.inputs = [column.name for column in self._observations]
        description = {
            "name": name.rpartition(":")[2],
            "rate_hz": float(np.clip(rate_hz, 1, 1000)),
            "sensors": {c.name: {"kind": "value", "range": c.bounds} for c in self._observations},
            "actuators": {
                c.name: {"unit": "", "range": c.bounds, "safe": "off"} for c in self._actions
            },
        }
        self.robot = validate(Robot, description, name)

    def observation_pipeline(self, *, one_hot: bool = True) -> ObservationPipeline:
        if one_hot:
            count = sum(len(column.categories or [None]) for column in self._observations)
            spaces.check_feature_count(count, self.name)
        return GymObservationPipeline(self._observations, one_hot=one_hot)

    def action_pipeline(self, discrete: bool | None = None) -> ActionPipeline:
        choices = self._actions[0].categories
        if discrete is not None and discrete != (choices is not None):
            raise InputError(f"{self.name} has {'discrete' if choices else 'continuous'} actions")
        if choices:
            return ActionLookup(torch.arange(choices.start, choices.stop))
        return ActionScaling([column.bounds for column in self._actions])

    def make_env(
        self,
        num_envs: int,
        seed: int,
        *,
        training: bool = False,
        rendered: bool = False,
        privileged: bool = False,
        capture: Capture = without_capture,
        warp: torch.device | None = None,
    ) -> VecEnv:
        """Create the environments. Only training uses a batched version of a MuJoCo task.

        Every score therefore comes from Gymnasium's own implementation.
        """
        if training and self._batched_factory:
            from sim2wire.envs.physics.engine import engine_for

            return self._batched_factory(num_envs, engine_for(seed, warp), capture)

        def make_vec_env(seeds: Sequence[int]) -> GymVecEnv:
            return GymVecEnv(
                [make_gym_env(self.name, rendered) for _ in seeds], len(self.inputs), seeds
            )

        seeds = np.random.SeedSequence(seed).generate_state(num_envs).tolist()
        processes = worthwhile_process_count(num_envs, self._step_cost_s)
        return (
            SubprocessVecEnv(make_vec_env, seeds, processes)
            if processes > 1
            else make_vec_env(seeds)
        )

    def make_plant(self, seed: int, faults: RobotFaults | None = None) -> GymPlant:
        if faults:
            raise InputError(f"Faults: {min(faults.model_fields_set)} needs a robot with a model.")
        return GymPlant(self.robot, self.make_env(1, seed))


def _batched_factory(env: Env) -> Callable[..., VecEnv] | None:
    """Return a function that makes the batched version of `env`, or None if it has none.

    Only the unmodified MuJoCo tasks in `RULES` have one.
    """
    spec: Any = env.spec
    inner: Any = env.unwrapped
    stock = type(inner).__module__.startswith("gymnasium.envs.mujoco.")
    if not stock or spec.kwargs or spec.additional_wrappers:
        return None
    from sim2wire.envs.gym.mujoco_vec_env import RULES, GymMujocoVecEnv

    if spec.id not in RULES:
        return None
    return partial(
        GymMujocoVecEnv, RULES[spec.id], inner.fullpath, inner.frame_skip, spec.max_episode_steps
    )
