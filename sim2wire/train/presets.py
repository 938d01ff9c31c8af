"""Default settings for particular tasks, tuned to reach a good score quickly on two CPU cores."""

from typing import Any

Settings = dict[str, Any]

_FURUTA: Settings = {"eval_episodes": 50, "gamma": 0.98}
_FURUTA_OFF_POLICY = _FURUTA | {
    "steps": 200_000,
    "eval_every": 16_000,
    "envs": 32,
    "updates_per_step": 1 / 32,
    "hidden": (64, 64),
    "batch_size": 256,
    "tau": 0.05,
    "learning_rate": 3e-3,
    "n_step": 1,
}
_PENDULUM: Settings = {
    "steps": 20_000,
    "eval_every": 1000,
    "hidden": (64, 64),
    "gamma": 0.98,
    "tau": 0.03,
    "learning_rate": 2e-3,
}
_LEGGED_PPO: Settings = {
    "eval_every": 100_000,
    "envs": 64,
    "rollout": 64,
    "batch_size": 512,
    "epochs": 6,
    "initial_std": 0.5,
}
_LEGGED_OFF_POLICY: Settings = {
    "steps": 1_000_000,
    "eval_every": 50_000,
    "envs": 16,
    "batch_size": 256,
    "updates_per_step": 1 / 8,
    "learning_starts": 10_000,
}
_CARTPOLE_A2C: Settings = {
    "steps": 200_000,
    "eval_every": 2048,
    "envs": 8,
    "rollout": 64,
    "learning_rate": 1e-2,
    "gae_lambda": 0.9,
}
_TABULAR = ("q-learning", "sarsa", "sarsa-lambda")
_CARTPOLE_TABLE: Settings = {
    "bins": (1, 3, 6, 12),
    "ranges": (None, (-1.5, 1.5), (-0.21, 0.21), (-2, 2)),
}
# CliffWalking is deterministic, so one evaluation episode is enough. It also has no time limit, so
# a bad episode takes long.
_CLIFF: Settings = {
    "steps": 40_000,
    "eval_every": 10_000,
    "eval_episodes": 1,
    "envs": 8,
    "step_size": 0.25,
}

PRESETS: dict[tuple[str, str], Settings] = {
    ("furuta", "ddpg"): _FURUTA_OFF_POLICY | {"noise_std": 0.4},
    ("furuta", "td3"): _FURUTA_OFF_POLICY | {"noise_std": 0.4, "steps": 300_000},
    ("furuta", "sac"): _FURUTA_OFF_POLICY,
    ("furuta", "dqn"): _FURUTA_OFF_POLICY
    | {
        "steps": 300_000,
        "eval_episodes": 100,
        "gamma": 0.95,
        "learning_rate": 2e-3,
        "final_epsilon": 0.1,
    },
    ("furuta", "ppo"): _FURUTA
    | {
        "steps": 600_000,
        "envs": 128,
        "rollout": 32,
        "batch_size": 512,
        "epochs": 5,
        "gae_lambda": 0.9,
        "learning_rate": 3e-3,
        "entropy_bonus": 0.01,
    },
    ("CartPole-v1", "ppo"): {
        "steps": 100_000,
        "eval_every": 2048,
        "envs": 8,
        "rollout": 128,
        "learning_rate": 2e-3,
    },
    ("CartPole-v1", "dqn"): {
        "steps": 100_000,
        "eval_every": 2000,
        "envs": 8,
        "hidden": (64, 64),
        "batch_size": 256,
        "updates_per_step": 1 / 8,
        "n_step": 5,
        "tau": 0.2,
        "final_epsilon": 0.15,
        "learning_rate": 2e-3,
        "exploration_share": 0.05,
    },
    **{("Pendulum-v1", algorithm): _PENDULUM for algorithm in ("ddpg", "td3", "sac")},
    **{("CartPole-v1", algorithm): _CARTPOLE_A2C for algorithm in ("a2c", "a3c")},
    ("CartPole-v1", "reinforce"): {"eval_every": 10_000, "envs": 8, "learning_rate": 1e-2},
    ("CartPole-v1", "actor-critic"): {"eval_every": 4096},
    ("CartPole-v1", "acer"): {
        "eval_every": 4096,
        "rollout": 32,
        "learning_rate": 2e-3,
        "entropy_bonus": 0.001,
    },
    **{("CartPole-v1", algorithm): _CARTPOLE_TABLE for algorithm in _TABULAR},
    **{("CliffWalking-v1", algorithm): _CLIFF for algorithm in _TABULAR},
    ("InvertedPendulum-v5", "ddpg"): {"steps": 40_000, "eval_every": 1000, "hidden": (64, 64)},
    ("InvertedPendulum-v5", "ppo"): {"steps": 50_000, "eval_every": 4096},
    ("Hopper-v5", "ppo"): _LEGGED_PPO | {"steps": 1_500_000, "eval_every": 50_000},
    ("Walker2d-v5", "ppo"): _LEGGED_PPO | {"steps": 4_000_000},
    ("HalfCheetah-v5", "sac"): _LEGGED_OFF_POLICY | {"n_step": 1, "gamma": 0.98},
}
"""The presets, by the task's name and the algorithm's name."""
