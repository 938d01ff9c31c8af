"""Settings tuned for particular tasks, by the task's name and the algorithm."""

from typing import Any

_FURUTA_OFF_POLICY = {
    "steps": 200_000,
    "eval_every": 16_000,
    "eval_episodes": 50,
    "envs": 32,
    "updates_per_step": 1 / 32,
    "hidden": (64, 64),
    "batch_size": 256,
    "gamma": 0.98,
    "tau": 0.05,
}

PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("furuta", "ddpg"): _FURUTA_OFF_POLICY | {"learning_rate": 3e-3, "noise_std": 0.4},
    ("furuta", "dqn"): _FURUTA_OFF_POLICY
    | {"steps": 300_000, "learning_rate": 2e-3, "final_epsilon": 0.1},
    ("furuta", "ppo"): {
        "steps": 600_000,
        "entropy_bonus": 0.01,
        "eval_episodes": 50,
        "envs": 128,
        "rollout": 32,
        "batch_size": 512,
        "epochs": 5,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "learning_rate": 3e-3,
    },
    ("CartPole-v1", "ppo"): {"steps": 100_000, "envs": 8, "rollout": 128, "learning_rate": 2e-3},
    ("CartPole-v1", "dqn"): {
        "steps": 80_000,
        "eval_every": 2000,
        "hidden": (64, 64),
        "batch_size": 256,
        "updates_per_step": 1 / 8,
        "gamma": 0.98,
        "tau": 0.05,
        "learning_rate": 2e-3,
        "exploration_share": 0.0625,
    },
    ("Pendulum-v1", "ddpg"): {
        "steps": 15_000,
        "eval_every": 1000,
        "gamma": 0.98,
        "hidden": (64, 64),
        "tau": 0.03,
        "learning_rate": 2e-3,
    },
    ("InvertedPendulum-v5", "ddpg"): {"steps": 30_000, "eval_every": 1000, "hidden": (64, 64)},
    ("InvertedPendulum-v5", "ppo"): {"steps": 50_000, "eval_every": 4096},
}
