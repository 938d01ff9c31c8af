"""Batched versions of Gymnasium's MuJoCo tasks, with the same models, rewards and endings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import mujoco
import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.physics.mujoco_batch import warning_once
from sim2wire.envs.task import Capture, Step


@dataclass(frozen=True)
class Rules:
    """The definition of one task, as in Gymnasium's v5 with its default arguments."""

    healthy: Callable[[Tensor, Tensor], Tensor]
    """Takes qpos and qvel. An episode terminates when it returns false."""
    healthy_reward: float = 1.0
    forward_reward: float = 1.0
    control_cost: float = 0.0
    contact_cost: float = 0.0
    """If it isn't 0, contact forces are also observed, and progress is measured at the torso."""
    hidden_positions: int = 1
    """The number of leading columns of qpos that the observation leaves out."""
    max_observed_speed: float = math.inf
    reset_noise: float = 0.1
    normal_velocity_noise: bool = False


def _hopper_is_healthy(qpos: Tensor, qvel: Tensor) -> Tensor:
    in_bounds = torch.cat([qpos[:, 2:], qvel], 1).abs().amax(1) < 100
    return in_bounds & (qpos[:, 1] > 0.7) & (qpos[:, 2].abs() < 0.2)


RULES = {
    "InvertedPendulum-v5": Rules(
        lambda qpos, _: qpos[:, 1].abs() <= 0.2,
        forward_reward=0,
        hidden_positions=0,
        reset_noise=0.01,
    ),
    "Hopper-v5": Rules(
        _hopper_is_healthy, control_cost=1e-3, max_observed_speed=10, reset_noise=5e-3
    ),
    "Walker2d-v5": Rules(
        lambda qpos, _: (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2) & (qpos[:, 2].abs() < 1),
        control_cost=1e-3,
        max_observed_speed=10,
        reset_noise=5e-3,
    ),
    "HalfCheetah-v5": Rules(
        lambda qpos, _: torch.ones_like(qpos[:, 0], dtype=torch.bool),
        healthy_reward=0,
        control_cost=0.1,
        normal_velocity_noise=True,
    ),
    "Ant-v5": Rules(
        lambda qpos, _: (qpos[:, 2] >= 0.2) & (qpos[:, 2] <= 1),
        control_cost=0.5,
        contact_cost=5e-4,
        hidden_positions=2,
        normal_velocity_noise=True,
    ),
}
_TORSO = 1


def _reward_and_termination(
    rules: Rules,
    step_s: float,
    qpos: Tensor,
    qvel: Tensor,
    action: Tensor,
    moved: Tensor,
    contacts: Tensor,
) -> tuple[Tensor, Tensor]:
    """The reward, and whether the episode terminates."""
    healthy = rules.healthy(qpos, qvel)
    reward = rules.healthy_reward * healthy + rules.forward_reward / step_s * moved
    reward = reward - rules.control_cost * action.square().sum(1)
    if rules.contact_cost:
        reward = reward - rules.contact_cost * contacts.square().sum((1, 2))
    return reward.float(), ~healthy


class GymMujocoVecEnv:
    """A `VecEnv` that steps all its environments in one batched physics call."""

    def __init__(
        self,
        rules: Rules,
        model_file: str,
        frame_skip: int,
        time_limit: int,
        num_envs: int,
        engine: Engine,
        capture: Capture,
    ) -> None:
        self.num_envs = num_envs
        self.diverged = 0
        self._rules = rules
        self._engine = engine
        self._frame_skip = frame_skip
        self._time_limit = time_limit
        with warning_once():
            self._model = model = mujoco.MjModel.from_xml_path(model_file)
        self.batch = engine.batch(model, num_envs, frame_skip, persistent=bool(rules.contact_cost))
        self._qpos, self._qvel = (engine.as_tensor(self.batch.bind(f)) for f in ("qpos", "qvel"))
        self._reward_and_termination = capture(
            partial(_reward_and_termination, rules, model.opt.timestep * frame_skip)
        )
        self._ticks = engine.zeros(num_envs, int)
        self._forward = self.batch.bind("qpos")[:, 0]
        contact_bodies = model.nbody if rules.contact_cost else 0
        self._contacts = engine.zeros((num_envs, contact_bodies, 6))
        if rules.contact_cost:
            self._forward = self.batch.bind("xpos")[:, _TORSO, 0]

    def reset(self) -> Tensor:
        self._restart(self._engine.array(range(self.num_envs), int))
        return self._observe()

    def step(self, action: Tensor) -> Step:
        engine = self._engine
        before = self._forward + 0  # Adding 0 copies both an array and a tensor.
        self.batch.bind("ctrl")[:] = engine.from_tensor(action)
        broken = self.batch.advance(self._frame_skip, "the model")
        if self._rules.contact_cost:
            self._contacts[:] = self.batch.contact_forces().clip(-1, 1)
        moved, contacts = engine.as_tensor(self._forward - before), engine.as_tensor(self._contacts)
        reward, terminated = self._reward_and_termination(
            self._qpos, self._qvel, action, moved, contacts
        )
        self._ticks += 1
        truncated = engine.as_tensor(self._ticks >= self._time_limit)
        if broken is not None:
            truncated = truncated | broken
            self.diverged = self.diverged + broken.sum()
        observation = reached = self._observe()
        if len(ended := engine.true_indices(engine.from_tensor(terminated | truncated))):
            self._restart(ended)
            observation = self._observe()
        return Step(observation, reached, reward, terminated, truncated)

    def render(self) -> NDArray[Any]:
        raise NotImplementedError(
            "A batched MuJoCo task can't render. To render it, create it with gymnasium.make."
        )

    def close(self) -> None:
        pass

    def _observe(self) -> Tensor:
        limit = self._rules.max_observed_speed
        positions = self._qpos[:, self._rules.hidden_positions :]
        # Body 0 is the world, which Gymnasium leaves out.
        contacts = self._engine.as_tensor(self._contacts[:, 1:]).flatten(1)
        return torch.cat([positions, self._qvel.clamp(-limit, limit), contacts], 1).float()

    def _restart(self, ids: Array) -> None:
        model, noise, engine = self._model, self._rules.reset_noise, self._engine
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        self.batch.bind("qpos")[ids] += engine.uniform(-noise, noise, (len(ids), model.nq))
        shape, is_normal = (len(ids), model.nv), self._rules.normal_velocity_noise
        speeds = noise * engine.normal(shape) if is_normal else engine.uniform(-noise, noise, shape)
        self.batch.bind("qvel")[ids] = speeds
        self._ticks[ids] = self._contacts[ids] = 0
        if self._rules.contact_cost:
            self.batch.forward(ids)
