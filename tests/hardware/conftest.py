"""Fixtures that the tests of servo buses share."""

import pytest
from servo_rig import servo_robot

from sim2wire.export import export
from sim2wire.train import train


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained(family, board)` gives a robot's folder and its policy, from one run of training."""
    root, policies = tmp_path_factory.mktemp("levers"), {}

    def trained(family, board=False):
        folder = root / f"{family}-{board}"
        if folder not in policies:
            servo_robot(folder, family, board=board)
            settings = {
                "envs": 32,
                "rollout": 32,
                "eval_every": 4000,
                "eval_episodes": 1,
                "gamma": 0.9,
            }
            options = {"until": 85, "settings": settings, "out": folder / "run", "device": "cpu"}
            policies[folder] = export(train(folder, algo="ppo", **options).run).policy
        return folder, policies[folder]

    return trained
