"""Train with Stable-Baselines3 or SBX, and print one line of JSON for each seed on stdin.

Run this in the peers' virtual environment. Its argument is the job as JSON, with sim2wire's names
for the settings. The clock starts after the imports, and pauses during evaluations.
"""

import json
import sys
from pathlib import Path
from time import perf_counter

import gymnasium
import numpy as np
import stable_baselines3
import torch
import torch._dynamo  # Its optimisers import this at first use.
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

job = json.loads(sys.argv[1])
library = __import__("sbx") if job["library"] == "sbx" else stable_baselines3
ours = job["settings"]
if ours.get("batch_size", 1) * max(ours["hidden"]) ** 2 < 4e6:
    torch.set_num_threads(1)  # One thread is faster for small updates. sim2wire does the same.
gymnasium.make(job["task"]).close()  # Imports the environment's module.


def arguments(env) -> dict:
    """Translate sim2wire's settings to the arguments of the peer's algorithm."""
    shared = {key: ours[key] for key in ("gamma", "learning_rate", "batch_size") if key in ours}
    shared["policy_kwargs"] = network = {"net_arch": ours["hidden"]}
    if job["algo"] == "a2c":
        names = {"n_steps": "rollout", "gae_lambda": "gae_lambda", "ent_coef": "entropy_bonus"}
        return shared | {theirs: ours[key] for theirs, key in names.items()}
    if job["algo"] == "ppo":
        rate = ours["learning_rate"]
        share = ours["final_learning_rate_share"]
        if share != 1:
            shared["learning_rate"] = lambda left: rate * (share + (1 - share) * left)
        network["log_std_init"] = float(np.log(ours["initial_std"]))
        if ours.get("relu"):
            relu = __import__("flax.linen").linen.relu if job["library"] == "sbx" else torch.nn.ReLU
            network |= {"activation_fn": relu, "ortho_init": False}
        return shared | {
            "n_steps": ours["rollout"],
            "n_epochs": ours["epochs"],
            "gae_lambda": ours["gae_lambda"],
            "clip_range": ours["clip"],
            "ent_coef": ours["entropy_bonus"],
            "max_grad_norm": ours["max_gradient_norm"],
            "vf_coef": ours.get("value_weight", 0.5),
        }
    shared |= {key: ours[key] for key in ("tau", "learning_starts", "buffer_size")} | {
        "train_freq": ours["rollout"],
        "gradient_steps": round(ours["envs"] * ours["rollout"] * ours["updates_per_step"]),
        "n_steps": ours["n_step"],
    }
    if job["algo"] == "dqn":
        return shared | {
            "tau": 1.0 if ours["target_every"] else ours["tau"],
            "target_update_interval": ours["target_every"] or round(1 / ours["updates_per_step"]),
            "exploration_fraction": ours["exploration_share"],
            "exploration_final_eps": ours["final_epsilon"],
        }
    if job["algo"] == "ddpg":
        zeros = np.zeros(env.action_space.shape)
        shared["action_noise"] = NormalActionNoise(zeros, zeros + ours["noise_std"])
    if job["algo"] == "sac":
        shared["ent_coef"] = f"auto_{ours['initial_temperature']}"
    return shared


def evaluate(model) -> float:
    env = make_vec_env(job["task"], 20, seed=model.seed + 1000)
    normaliser = model.get_vec_normalize_env()
    observation = env.reset()
    returns = np.zeros(20)
    playing = np.ones(20, bool)
    while playing.any():
        seen = normaliser.normalize_obs(observation) if normaliser else observation
        observation, reward, done, _ = env.step(model.predict(seen, deterministic=True)[0])
        returns += reward * playing
        playing &= ~done
    return float(returns.mean())


class Timer(BaseCallback):
    def __init__(self):
        super().__init__()
        self.origin_s = perf_counter()
        self.curve = []
        self.next_step = 0
        self.reached = False

    def _on_step(self):
        now_s = perf_counter()
        if self.num_timesteps > self.next_step + job["eval_every"]:
            self.next_step += job["eval_every"]
            score = evaluate(self.model) if job["until"] else None
            self.curve.append([self.num_timesteps, now_s - self.origin_s, score])
            self.reached = score is not None and score >= job["until"]
            self.origin_s += perf_counter() - now_s
        return not self.reached and perf_counter() - self.origin_s < job["limit_s"]


for seed in map(int, sys.stdin):
    timer = Timer()
    env = make_vec_env(job["task"], ours["envs"], seed=seed)
    if ours.get("normalise"):
        env = VecNormalize(env, norm_reward=job["algo"] in ("ppo", "a2c"), gamma=ours["gamma"])
    model = getattr(library, job["algo"].upper())("MlpPolicy", env, seed=seed, **arguments(env))
    model.learn(job["steps"], callback=timer)
    if not timer.reached and job["until"]:
        timer.curve.append([model.num_timesteps, perf_counter() - timer.origin_s, evaluate(model)])
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    result = {"curve": timer.curve, "reached": timer.reached, "peak_mb": peak_kb * 1024 / 1e6}
    print(json.dumps(result), flush=True)
