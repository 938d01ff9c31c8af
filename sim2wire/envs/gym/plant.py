"""A Gymnasium environment behind a simulated device."""

from collections.abc import Sequence

import torch

from sim2wire.envs.task import VecEnv
from sim2wire.hardware.mock.plant import Episode
from sim2wire.spec.robot import Robot


class GymPlant:
    """The simulation behind a Gymnasium task's mock. It steps once per period, while driven."""

    def __init__(self, robot: Robot, env: VecEnv) -> None:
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
            self._episode = None
            self._observation = self._env.reset()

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
        self._episode.score = (self._episode.score or 0) + float(step.reward)
        self._episode.ticks += 1
        if step.terminated or step.truncated:
            self._episode.finished = True
            self._episode = None
