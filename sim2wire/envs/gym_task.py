"""Any Gymnasium environment as a task."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.envs import spaces
from sim2wire.envs.actuation import Actuation, Lookup, Scaling
from sim2wire.envs.sensing import Sensing, SpaceSensing
from sim2wire.envs.task import Step
from sim2wire.hardware.mock import Episode
from sim2wire.spec.errors import InputError, one_line
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import validate

DEFAULT_TIME_LIMIT = 10_000
"""In steps, for an environment that declares none, so that every evaluation ends."""
_DEFAULT_RATE_HZ = 50

Env = gymnasium.Env[Any, Any]


def _make(name: str, rendered: bool = False) -> Env:
    if ":" in name and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Where `my_module:MyEnv-v0` is most likely to be.
    options: dict[str, Any] = {"render_mode": "rgb_array"} if rendered else {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*render_mode")
            env = gymnasium.make(name, disable_env_checker=True, **options)
    except Exception as error:  # Making one runs the user's code, which may raise anything.
        reason = (
            "it has no render mode rgb_array" if "render_mode" in str(error) else one_line(error)
        )
        raise InputError(f"Gymnasium can't make {name}: {reason}.") from error
    limited = env.spec is not None and env.spec.max_episode_steps is not None
    return env if limited else gymnasium.wrappers.TimeLimit(env, DEFAULT_TIME_LIMIT)


def _try_out(env: Env, name: str, width: int) -> None:
    """Find an environment's mistakes before any work is done."""
    try:
        first, _ = env.reset(seed=0)
        env.action_space.seed(0)
        second, reward, _, _, _ = env.step(env.action_space.sample())
        float(reward)
        sizes = {spaces.flattener(env.observation_space)(each).size for each in (first, second)}
    except Exception as error:
        raise InputError(
            f"{name} fails at its first reset or step ({type(error).__name__}: {one_line(error)}); "
            "try gymnasium.utils.env_checker.check_env on it."
        ) from error
    if sizes != {width}:
        raise InputError(
            f"The observations of {name} don't have the shape of its observation_space."
        )


class GymTask:
    defines_success = False

    def __init__(self, name: str) -> None:
        self.name = name
        with _make(name) as env:
            self._observations = spaces.observation_columns(env.observation_space, name)
            self._actions = spaces.action_columns(env.action_space, name)
            step_s = getattr(env.unwrapped, "dt", None)
            rate_hz = 1 / step_s if step_s else env.metadata.get("render_fps") or _DEFAULT_RATE_HZ
            _try_out(env, name, len(self._observations))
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

    def sensing(self) -> Sensing:
        return SpaceSensing([column.categories for column in self._observations])

    def actuation(self, discrete: bool | None = None) -> Actuation:
        choices = self._actions[0].categories
        if discrete is not None and discrete != (choices is not None):
            raise InputError(f"{self.name} has {'discrete' if choices else 'continuous'} actions")
        if choices:
            return Lookup(torch.arange(choices.start, choices.stop))
        return Scaling([column.bounds for column in self._actions])

    def make_env(
        self, copies: int, seed: int, *, training: bool = False, rendered: bool = False
    ) -> "GymBatch":
        return GymBatch([_make(self.name, rendered) for _ in range(copies)], len(self.inputs), seed)

    def make_plant(self, seed: int) -> "GymPlant":
        return GymPlant(self.robot, self.make_env(1, seed))


class GymBatch:
    """Gymnasium's own environments, stepped in turn."""

    def __init__(self, envs: Sequence[Env], width: int, seed: int) -> None:
        self.copies = len(envs)
        self._envs = envs
        self._seeds: list[int | None] = (
            np.random.SeedSequence(seed).generate_state(len(envs)).tolist()
        )
        self._flatten = spaces.flattener(envs[0].observation_space)
        self._width = width

    def reset(self) -> Tensor:
        rows = [
            self._flatten(env.reset(seed=seed)[0])
            for env, seed in zip(self._envs, self._seeds, strict=True)
        ]
        self._seeds = [None] * self.copies  # Seeded once, each goes on from its own generator.
        return torch.from_numpy(np.array(rows, np.float32))

    def step(self, action: Tensor) -> Step:
        actions = spaces.unflatten_actions(self._envs[0].action_space, action.numpy())
        reached = np.empty((self.copies, self._width), np.float32)
        reward = np.empty(self.copies, np.float32)
        terminated, truncated = np.empty(self.copies, bool), np.empty(self.copies, bool)
        ended = []
        for row, env in enumerate(self._envs):
            observed, reward[row], terminated[row], truncated[row], _ = env.step(actions[row])
            reached[row] = self._flatten(observed)
            if terminated[row] or truncated[row]:
                ended.append(row)
        observation = next_observation = torch.from_numpy(reached)
        if ended:
            restarted = reached.copy()
            for row in ended:
                restarted[row] = self._flatten(self._envs[row].reset()[0])
            observation = torch.from_numpy(restarted)
        return Step(
            observation,
            next_observation,
            torch.from_numpy(reward),
            torch.from_numpy(terminated),
            torch.from_numpy(truncated),
        )

    def render(self) -> NDArray[Any]:
        return np.asarray(self._envs[0].render())

    def close(self) -> None:
        for env in self._envs:
            env.close()


class GymPlant:
    """An environment behind a simulated device. It takes a step a period, and only when driven."""

    def __init__(self, robot: Robot, env: GymBatch) -> None:
        self.robot = robot
        self.episodes: list[Episode] = []
        self._env = env
        self._observation = env.reset()
        self._command: Sequence[float] | None = None
        self._episode: Episode | None = None

    def sense(self) -> list[float]:
        return self._observation[0].tolist()

    def drive(self, command: Sequence[float] | None) -> None:
        self._command = command
        if command is None and self._episode:
            self._episode, self._observation = None, self._env.reset()

    def at_rest(self) -> list[float]:
        return [0.0] * len(self.robot.actuators)

    def advance(self, seconds: float) -> None:
        """Nothing moves between steps."""

    def end_period(self) -> None:
        if self._command is None:
            return
        if self._episode is None:
            self._episode = Episode()
            self.episodes.append(self._episode)
        step = self._env.step(torch.tensor([self._command]))
        self._observation = step.observation
        self._episode.score += float(step.reward)
        self._episode.ticks += 1
        if step.terminated or step.truncated:
            self._episode.finished, self._episode = True, None
