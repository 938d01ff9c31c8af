"""The errors for the mistakes that people make in robot.toml, the model and task.py."""

import shutil

import pytest
from helpers import edit

from sim2wire._util.files import copy_together
from sim2wire.analysis import check
from sim2wire.envs import load_task
from sim2wire.envs.loading import BUNDLED
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot_file import MAX_BYTES

IMU = "[sensors.imu]\nkind = 'imu'\nsite = 'x'\n"
SPEED = "[setpoints.v]\nkind = 'speed'\nunit = ''\nrange = "
TRAINING = "rate_hz = 50\ntraining = {algo = 'ppo', "


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("robot.toml", "rate_hz = 50", "rate_hz = ", "not valid TOML"),
        ("robot.toml", "rate_hz = 50", "", "rate_hz is missing"),
        ("robot.toml", "rate_hz = 50", "rate_hz = nan", "rate_hz: input should be a finite"),
        ("robot.toml", "rate_hz = 50", "rate_hz = true", "rate_hz can't be true"),
        ("robot.toml", "rate_hz = 50", "rate_hz = 50\nwatchdog_s = 0.03", "two periods or more"),
        ("robot.toml", "format = 1", "format = 2", "Upgrade sim2wire"),
        ("robot.toml", "format = 1", "x = " + "[" * 5000, "not valid TOML"),
        ("robot.toml", "format = 1", "#" * MAX_BYTES, "over the limit"),
        (
            "robot.toml",
            "counts_per_turn",
            "count_per_turn",
            "sensors.arm: 'count_per_turn' is not a known key; did you mean 'counts_per_turn'?",
        ),
        (
            "robot.toml",
            'safe = "brake"',
            'safe = "break"',
            "actuators.motor.safe: it can't be 'break'; did you mean 'brake'?",
        ),
        ("robot.toml", "range = [-4, 4]", "range = [4, -4]", "lower bound first"),
        ("robot.toml", "range = [-4, 4]", "range = [-3, 3]", "level -4 is outside"),
        ("robot.toml", "range = [-6.3, 6.3]", "range = [1, 2]", "both sides of 0"),
        ("robot.toml", "[sensors.arm]", '[sensors."my arm"]', "ASCII letters"),
        ("robot.toml", "[sensors.arm]", "[sensors.dt]", "time between readings"),
        ("robot.toml", 'joint = "pendulum"', 'joint = "pendulm"', "did you mean 'pendulum'?"),
        ("robot.toml", "[actuators.motor]", "[actuators.moter]", "no actuator 'moter'"),
        ("robot.toml", "furuta.xml", "other.xml", "there is no file"),
        (
            "robot.toml",
            "[0.0, 0.012]",
            "[0, 12]",
            "delay_s: both numbers are in seconds, and must be from 0 to 1",
        ),
        ("robot.toml", "mass = [0.9, 1.1]", "mass = [-0.1, 0.1]", "factors"),
        ("robot.toml", "rate_hz = 50", "rate_hz = 50\nbaud = 9600", "baud must be 28500 or more"),
        ("robot.toml", 'safe = "brake"', 'safe = "hold"', "can hold"),
        ("robot.toml", 'safe = "brake"', 'safe = "hold"\nkind = "position"', "needs max_rate"),
        (
            "robot.toml",
            'safe = "brake"',
            'safe = "hold"\nkind = "position"\nmax_rate = 1',
            "not a position servo",
        ),
        (
            "robot.toml",
            'kind = "encoder"',
            'kind = "Encodre"',
            "arm.kind: There is no sensor kind 'Encodre'; did",
        ),
        ("robot.toml", 'kind = "encoder"', "", "sensors.arm.kind is missing"),
        ("robot.toml", 'unit = "rad"', 'unit = "m"\nmetres_per_turn = 1', "needs a hinge"),
        ("robot.toml", 'unit = "V"', 'unit = "V"\nkind = "velocity"', "not a velocity servo"),
        ("robot.toml", 'unit = "V"', 'unit = "V"\ndead_zone = 4', "smaller than the largest"),
        (
            "robot.toml",
            "[simulation]",
            IMU + "[simulation]",
            "imu.site: furuta.xml has no site 'x'",
        ),
        ("robot.toml", "[simulation]", SPEED + "[1, 2]\n[simulation]", "setpoints.v: a speed's"),
        (
            "robot.toml",
            "[simulation]",
            SPEED + "{x = [1, 0]}\n[simulation]",
            "v.range.x: the range is backwards",
        ),
        ("robot.toml", "hold_s = 5", "pushes = {body = 'am', force_n = [1, 2]}", "mean 'arm'?"),
        (
            "robot.toml",
            "rate_hz = 50",
            TRAINING + "gama = 1}",
            "training: ppo has no setting 'gama'",
        ),
        ("robot.toml", "rate_hz = 50", TRAINING + "gamma = 2}", "training: gamma: input should"),
        (
            "task.py",
            "height**2 / (1 + cost)",
            "{'a b': height}",
            "a term of the reward has an invalid name",
        ),
        ("task.py", "height**2 / (1 + cost)", "{'up': 1}", "reward's term up must give a tensor"),
        ("task.py", "height**2 / (1 + cost)", "state.base.up[:, 2]", "no floating base"),
        ("task.py", "def success", "def sucess", "doesn't recognise. Did you mean 'success'?"),
        ("task.py", " < -math.cos(UPRIGHT_WITHIN_RAD)", "", "success must return true or false"),
        (
            "task.py",
            "def scatter",
            "privileged = lambda s: 1\ndef scatter",
            "a row for each environment",
        ),
        ("furuta.xml", "</worldbody>", "", "MuJoCo can't load"),
        ("task.py", "def reward", "def prize", "no function reward"),
        ("task.py", "import math", "import math +", "SyntaxError"),
        ("task.py", 'position("arm")', 'position("amr")', "line 17: there is no joint 'amr'"),
        (
            "task.py",
            "return height**2 / (1 + cost)",
            "return 1.0",
            "one value for each environment",
        ),
        ("task.py", '"arm": (', '"leg": (', "no joint 'leg'"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_gives_one_line_that_names_the_file(robot_folder, file, old, new, words):
    edit(robot_folder / file, old, new)
    with pytest.raises(InputError) as error:
        check(robot_folder)
    assert words in str(error.value)
    assert str(robot_folder / file) in str(error.value)
    assert "\n" not in str(error.value)


def test_a_model_that_clips_more_than_the_real_robot_is_refused(robot_folder):
    edit(robot_folder / "furuta.xml", 'name="motor"', 'name="motor" ctrlrange="-1 1"')
    with pytest.raises(InputError, match="ctrlrange of -1 to 1 is narrower"):
        load_task(robot_folder)


def test_files_saved_on_windows_give_the_same_robot(robot_folder):
    for name in ("robot.toml", "furuta.xml", "task.py"):
        path = robot_folder / name
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_task(robot_folder).robot == load_task("furuta").robot


def test_another_encoding_is_named(robot_folder):
    path = robot_folder / "robot.toml"
    path.write_text(path.read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_task(robot_folder)


def test_a_folder_named_like_a_bundled_robot_is_ambiguous():
    shutil.copytree(BUNDLED["furuta"], "furuta")
    with pytest.raises(InputError, match=r"write \./furuta"):
        load_task("furuta")
    assert load_task("./furuta").name == "./furuta"


def test_a_copy_takes_along_what_the_model_includes(robot_folder, tmp_path):
    (tmp_path / "extra.xml").write_text(
        '<mujoco><worldbody><site name="mark"/></worldbody></mujoco>'
    )
    edit(robot_folder / "furuta.xml", "<worldbody>", '<include file="../extra.xml"/><worldbody>')
    copy = copy_together(load_task(robot_folder).files(), tmp_path / "copy")
    shutil.rmtree(robot_folder)
    (tmp_path / "extra.xml").unlink()
    assert load_task(copy).make_plant(0).physics.batch.model.site("mark")
