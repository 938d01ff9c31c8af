"""Import a loaded Stable-Baselines3 (SB3) model, with its VecNormalize and VecFrameStack."""

import copy
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from sim2wire.controller.controller import near_ties
from sim2wire.envs.gym.spaces import flattener
from sim2wire.envs.gym.task import make_gym_env
from sim2wire.envs.gym_env import RobotEnv
from sim2wire.envs.loading import load_task
from sim2wire.envs.task import FolderTask, Task
from sim2wire.export.exporter import ExportResult, check_policy_path, write_policy
from sim2wire.export.importers.foreign import ForeignPolicy, action_pipeline_for, controller_for
from sim2wire.export.importers.torch_module import frozen_copy
from sim2wire.export.verified_policy import provenance
from sim2wire.hardware.device import describe_robot
from sim2wire.runtime.handshake import differences
from sim2wire.spec.errors import ExportError, InputError
from sim2wire.spec.policy_file.metadata import TOLERANCE, disagreement

_ALGORITHMS = ("PPO", "A2C", "DQN", "DDPG", "TD3", "SAC")
# These two sets of wrappers can be ignored, because they don't change what a policy sees.
_HARMLESS_VEC_WRAPPERS = {"VecMonitor", "VecCheckNan", "VecVideoRecorder"}
_HARMLESS_WRAPPERS = {
    "Monitor",
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "ClipAction",
    "TransformReward",
    "ClipReward",
    "NormalizeReward",
}
# How long the imported policy is compared with the model's own `predict`.
_EPISODES = 3
_MAX_STEPS = 1000


class _Normalise(nn.Module):
    """Reproduces VecNormalize.

    SB3's mean is a float64, and may be far larger than the standard deviation. To keep its
    precision, it is stored as the sum of two float32s: `mean` and `rest_of_mean`.
    """

    mean: Tensor
    rest_of_mean: Tensor
    std: Tensor
    limit: Tensor
    memory_size = 0

    def __init__(self, wrapper: Any) -> None:
        super().__init__()
        space = wrapper.venv.observation_space
        statistics = wrapper.obs_rms
        columns = []
        if not isinstance(statistics, dict):
            space, statistics = {"": space}, {"": statistics}
        for key, part in space.items():
            # The rows are mean, std and limit. These defaults leave a value unchanged.
            column = np.tile([[0], [1], [np.finfo(np.float32).max]], spaces.flatdim(part))
            if each := statistics.get(key):
                std = np.sqrt(each.var + wrapper.epsilon).ravel()
                column = np.stack([each.mean.ravel(), std, np.full_like(std, wrapper.clip_obs)])
            columns.append(column)
        mean, std, limit = torch.from_numpy(np.hstack(columns).astype(np.float64))
        values = {"mean": mean, "rest_of_mean": mean - mean.float(), "std": std, "limit": limit}
        for name, value in values.items():
            self.register_buffer(name, value.float())

    def forward(self, values: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        normalised = (values - self.mean - self.rest_of_mean) / self.std
        return normalised.clamp(-self.limit, self.limit), memory


class _Stack(nn.Module):
    """Reproduces VecFrameStack. The oldest frame is first, and frames before the start are zero."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__()
        space = wrapper.venv.observation_space
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise InputError(f"VecFrameStack can be imported only on a flat Box, not on {space}.")
        self._width = space.shape[0]
        self.memory_size = wrapper.observation_space.shape[0] - self._width

    def forward(self, values: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        frames = torch.cat([memory, values], 1)
        return frames, frames[:, self._width :]


class _Sb3Policy(ForeignPolicy):
    """An SB3 model's deterministic policy, after the wrappers that transform its observations."""

    low: Tensor
    high: Tensor

    def __init__(self, model: Any, wrappers: list[Any]) -> None:
        super().__init__()
        stages = [_Stack(x) if _name(x) == "VecFrameStack" else _Normalise(x) for x in wrappers]
        self.stages = nn.ModuleList(stages)
        self._sizes = [int(x.memory_size) for x in stages]
        self.memory_size = sum(self._sizes)
        self.network = _network(model)
        self._squashed = bool(model.policy.squash_output)
        if isinstance(model.action_space, spaces.Box):
            self.register_buffer("low", torch.tensor(model.action_space.low.ravel()).float())
            self.register_buffer("high", torch.tensor(model.action_space.high.ravel()).float())

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        memories = memory[:, : self.memory_size].split(self._sizes or [0], 1)
        kept = []
        for stage, its_memory in zip(self.stages, memories, strict=False):
            features, next_memory = stage(features, its_memory)
            if stage.memory_size:
                kept.append(next_memory)
        output = self.network(features)
        if self._squashed:
            output = self.low + (output + 1) / 2 * (self.high - self.low)
        return output, torch.cat(kept, 1) if kept else memory


def _name(thing: object) -> str:
    return type(thing).__name__


def _is_from_sb3(thing: object) -> bool:
    return type(thing).__module__.startswith("stable_baselines3.")


def _network(model: Any) -> nn.Module:
    """Return a frozen copy of the layers that compute the model's deterministic action.

    They take flat features, with discrete ones one-hot encoded. They give the action, from −1 to 1
    if the policy squashes its output, or else a preference for each discrete choice.
    """
    policy, space = model.policy, model.observation_space
    if _name(model) in ("PPO", "A2C"):
        extractor = policy.pi_features_extractor
        layers = [policy.mlp_extractor.policy_net, policy.action_net]
        if policy.squash_output:
            layers.append(nn.Tanh())
    elif _name(model) == "DQN":
        extractor = policy.q_net.features_extractor
        layers = [policy.q_net.q_net]
    else:
        actor = policy.actor
        extractor = actor.features_extractor
        layers = [actor.latent_pi, actor.mu, nn.Tanh()] if _name(model) == "SAC" else [actor.mu]
    if not (
        _is_from_sb3(extractor) and _name(extractor) in ("FlattenExtractor", "CombinedExtractor")
    ):
        if not isinstance(space, spaces.Box):
            raise InputError(f"The extractor {_name(extractor)} can be imported only on a Box.")
        layers = [nn.Unflatten(1, space.shape), extractor, *layers]
    return frozen_copy(nn.Sequential(*layers))


def _wrappers(model: Any, env: Any, task_env: gymnasium.Env[Any, Any]) -> list[Any]:
    """Return the model's wrappers that change what the policy sees, innermost first.

    Raises InputError for a wrapper that a policy file can't reproduce.
    """
    found: list[Any] = []
    env = env or model.get_env()
    if not hasattr(env, "env_method"):
        raise InputError(
            "A saved model doesn't record the wrappers of its environment. Pass env, a VecEnv "
            "with the same wrappers as in training."
        )
    while hasattr(env, "venv"):
        if not (
            _is_from_sb3(env)
            and _name(env) in {"VecNormalize", "VecFrameStack", *_HARMLESS_VEC_WRAPPERS}
        ):
            raise InputError(f"The wrapper {_name(env)} can't be reproduced in a policy file.")
        found.insert(0, env)
        env = env.venv
    # An on-policy model sets `_last_original_obs` only if it was trained with a VecNormalize.
    was_normalised = _name(model) in ("PPO", "A2C") and model._last_original_obs is not None
    if was_normalised and "VecNormalize" not in map(_name, found):
        raise InputError("This model was trained with a VecNormalize. Pass that as env.")
    _check_same_environment(env, task_env)
    for each in found:
        statistics = vars(each).get("obs_rms", {})
        parts = statistics.values() if isinstance(statistics, dict) else [statistics]
        if model.num_timesteps and any(part.count < 1 for part in parts):
            raise InputError(
                "This VecNormalize has no statistics. Load the one from training with "
                "VecNormalize.load."
            )
    return [
        x
        for x in found
        if _name(x) == "VecFrameStack" or (_name(x) == "VecNormalize" and x.norm_obs)
    ]


def _check_same_environment(innermost: Any, task_env: gymnasium.Env[Any, Any]) -> None:
    """Check that the model's environment is the same as the task's.

    The model's environment may be in another process, so its wrappers are read from its
    description, such as <TimeLimit<CartPoleEnv<CartPole-v1>>>.
    """
    texts = innermost.env_method("__str__", indices=0)[0], str(task_env)
    theirs, ours = (set(re.findall(r"<(\w+)(?=<| instance)", text)) for text in texts)
    if extra := theirs - ours - _HARMLESS_WRAPPERS:
        raise InputError(
            f"The model's environment uses the wrapper or class {min(extra)}, but the task's "
            "environment doesn't. Name the task that the model was trained on, or train it again "
            f"without {min(extra)}."
        )
    if isinstance(task_env, RobotEnv):
        trained_on = innermost.get_attr("robot", indices=0)[0]
        if found := differences(trained_on, describe_robot(task_env.robot), "in the task"):
            raise InputError(f"The model was trained on another robot ({found}).")
    if innermost.observation_space != task_env.observation_space:
        raise _mismatch_error(
            "observation", innermost.observation_space, task_env.observation_space
        )


def _rewrapped(task_env: gymnasium.Env[Any, Any], wrappers: list[Any]) -> Any:
    """Wrap the task's environment in new SB3 wrappers with the same settings as `wrappers`."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

    env: Any = DummyVecEnv([lambda: task_env])
    for wrapper in wrappers:
        if not _same_layout(env.observation_space, wrapper.venv.observation_space):
            raise _mismatch_error(
                "observation", wrapper.venv.observation_space, env.observation_space
            )
        if _name(wrapper) == "VecFrameStack":
            env = VecFrameStack(env, wrapper.stacked_obs.n_stack)
            continue
        same = {key: getattr(wrapper, key) for key in ("clip_obs", "epsilon", "norm_obs_keys")}
        env = VecNormalize(env, training=False, **same)
        env.obs_rms = copy.deepcopy(wrapper.obs_rms)
    return env


def _same_layout(ours: Any, theirs: Any) -> bool:
    """Whether two spaces match, ignoring the bounds of a Box, which VecNormalize may change."""
    if isinstance(ours, spaces.Dict) and isinstance(theirs, spaces.Dict):
        return list(ours) == list(theirs) and all(
            _same_layout(ours[key], theirs[key]) for key in ours
        )
    both_boxes = isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box)
    return bool(ours.shape == theirs.shape if both_boxes else ours == theirs)


def _mismatch_error(kind: str, theirs: Any, ours: Any) -> InputError:
    return InputError(
        f"The model's {kind} space is {theirs}, but this task's is {ours}. Name the task that the "
        "model was trained on, and pass its wrapped VecEnv as env."
    )


def _check_against_predict(model: Any, env: Any, task: Task, policy: ForeignPolicy) -> None:
    """Let the model play a few episodes, and check that `policy` picks the same actions."""
    inner = env.unwrapped
    observation_pipeline = task.observation_pipeline()
    flatten = flattener(inner.observation_space)
    space = model.action_space
    env.seed(0)
    for _ in range(_EPISODES):
        seen = env.reset()
        memory = torch.zeros(1, policy.memory_size)
        for _ in range(_MAX_STEPS):
            raw = inner.buf_obs.get(None, inner.buf_obs)
            features = torch.tensor(flatten(raw), dtype=torch.float32)[None]
            # A robot's environment has already applied the observation pipeline.
            if not isinstance(task, FolderTask):
                features = observation_pipeline(features, features)[0]
            output, memory = policy(features, memory)
            action = model.predict(seen, deterministic=True)[0]
            if isinstance(space, spaces.Box):
                low, high = space.low.ravel(), space.high.ravel()
                clipped = output[0].numpy().clip(low, high)
                agrees = disagreement(clipped, action.ravel(), high - low) <= TOLERANCE
            else:
                agrees = bool(near_ties(output)[0, action[0]])
            if not agrees:
                raise ExportError(
                    f"The imported policy gives different actions from the {_name(model)} model's "
                    "own predict. No file was written."
                )
            seen, _, done, _ = env.step(action)
            if done[0]:
                break


def from_sb3(model: Any, task: str | Path, output: str | Path, *, env: Any = None) -> ExportResult:
    """Import a Stable-Baselines3 model as a policy file for `task`, and write it to `output`.

    `env` is a VecEnv with the same wrappers as in training. It is needed if the model has no
    environment attached, as after `load`.
    """
    if not (_is_from_sb3(model) and _name(model) in _ALGORITHMS):
        raise InputError(
            f"from_sb3 takes a loaded {', '.join(_ALGORITHMS[:-1])} or {_ALGORITHMS[-1]} model "
            f"from Stable-Baselines3 itself, not a {_name(model)}."
        )
    if not _is_from_sb3(model.policy):
        raise InputError(
            f"The policy class {_name(model.policy)} is not part of Stable-Baselines3. Use "
            "from_torch."
        )
    path = check_policy_path(output)
    loaded = load_task(task)
    source = f"The {_name(model)} model"
    action_pipeline = action_pipeline_for(
        loaded, isinstance(model.action_space, spaces.Discrete), source
    )
    task_env = (
        RobotEnv(loaded.name, action_pipeline.discrete)
        if isinstance(loaded, FolderTask)
        else make_gym_env(loaded.name)
    )
    with closing(task_env):
        wrappers = _wrappers(model, env, task_env)
        rewrapped = _rewrapped(task_env, wrappers)
        if not _same_layout(rewrapped.observation_space, model.observation_space):
            raise _mismatch_error(
                "observation", model.observation_space, rewrapped.observation_space
            )
        if task_env.action_space != model.action_space:
            raise _mismatch_error("action", model.action_space, task_env.action_space)
        policy = _Sb3Policy(model, wrappers)
        controller = controller_for(loaded, policy, action_pipeline, source, one_hot=True)
        _check_against_predict(model, rewrapped, loaded, policy)
    origin = provenance(
        loaded, f"Stable-Baselines3 {_name(model)}", model.seed, model.num_timesteps
    )
    return write_policy(controller, loaded, origin, path)
