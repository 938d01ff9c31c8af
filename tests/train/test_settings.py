"""How a run's settings may be written: names in any case, large counts, and settings files."""

from pathlib import Path

import pytest

from sim2wire._util.key_value import parse_pairs
from sim2wire.envs.loading import load_task
from sim2wire.spec.errors import InputError
from sim2wire.train import train
from sim2wire.train.config import new_config, read_settings

TASK = "toy_envs:IdentityBox-v0"
TINY = {"hidden": 8, "envs": 4, "rollout": 8, "batch_size": 16, "eval_episodes": 1}


def test_an_algorithm_may_be_named_in_any_case(robot_folder):
    Path("settings.toml").write_text('algo = "Ppo"')
    first = train(TASK, algo="PPO", config="settings.toml", steps=32, settings=TINY)
    assert (first.algorithm, first.run.name) == ("ppo", "IdentityBox-v0-ppo-1")
    assert train(TASK, algo="PPO", resume=True, steps=64).run == first.run
    assert train(TASK, algo="PPO", init=first.run, steps=32).algorithm == "ppo"

    with (robot_folder / "robot.toml").open("a") as file:
        file.write('[training]\nalgo = "SAC"\nsteps = "2M"\n')
    for asked in (None, "sac", "Sac"):
        config = new_config(load_task(robot_folder), asked, 0, {})
        assert (config.algorithm, config.schedule.steps) == ("sac", 2_000_000)


@pytest.mark.parametrize(
    "count", ["1.5M", "1.5m", "1500k", "1.5e6", 1.5e6, "1_500_000", "1,500,000", " 1500000 "]
)
def test_a_count_may_be_written_as_people_write_it(count):
    config = new_config(load_task(TASK), "ddpg", 0, {"steps": count, "buffer_size": count})
    assert config.schedule.steps == config.settings["buffer_size"] == 1_500_000


@pytest.mark.parametrize("count", ["1.5", "1,5M", "2Mb", "M", "", "inf", "1e999999999", "1/2"])
def test_text_that_is_not_a_whole_number_is_refused(count):
    with pytest.raises(InputError, match=r"steps: .* is not a whole number\. Write one such as"):
        new_config(load_task(TASK), "ddpg", 0, {"steps": count})


def test_a_settings_file_can_say_null():
    file = Path("settings.toml")
    file.write_text('format = 2\nuntil = "null"\nranges = ["null", [-1, 1]]')
    assert read_settings(file) == {"until": None, "ranges": [None, [-1, 1]]}
    file.write_text("format = 3")
    with pytest.raises(InputError, match="Upgrade sim2wire"):
        read_settings(file)


def test_none_may_be_typed_as_results_show_it():
    assert parse_pairs("--set", ["a=None", "b=null", "c=none"]) == {
        "a": None,
        "b": None,
        "c": "none",
    }
