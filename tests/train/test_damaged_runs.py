"""Runs whose files were changed by a spreadsheet, an editor, a killed process or a full disk."""

import csv
import json
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import VERSION_1, edit

from sim2wire.export import export
from sim2wire.spec.errors import InputError, Sim2WireError
from sim2wire.train import train
from sim2wire.train.runs.run_folder import RunFolder

TASK = "toy_envs:IdentityBox-v0"
TINY = {"hidden": 8, "envs": 4, "rollout": 8, "batch_size": 16, "eval_episodes": 1, "eager": True}


def train_briefly(out, task=TASK, algo="ppo", steps=64, **settings):
    settings = TINY | {"eval_every": 32} | settings
    return train(task, algo=algo, steps=steps, settings=settings, device="cpu", out=out).run


def resume(run, task=TASK):
    return train(task, out=run, resume=True, steps=96)


def contents(folder):
    files = (x for x in Path(folder).rglob("*") if x.is_file() and x.name != ".lock")
    return {file: file.read_bytes() for file in files}


def rows(run):
    with (run / "curves.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    train_briefly(folder / "ppo")
    train_briefly(folder / "wider", hidden=16)
    train_briefly(folder / "faster", learning_rate=0.01)
    train(TASK, algo="ppo", seed=5, steps=32, settings=TINY, device="cpu", out=folder / "seed5")
    train_briefly(folder / "ddpg", algo="ddpg")
    train_briefly(folder / "pendulum", "Pendulum-v1")
    train_briefly(folder / "furuta", "furuta", steps=32)
    return folder


@pytest.fixture
def run(originals):
    return Path(shutil.copytree(originals / "ppo", "run"))


@pytest.fixture
def robot_run(originals):
    return Path(shutil.copytree(originals / "furuta", "run"))


SPREADSHEET_FORMATS = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
    "unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a title and no last newline": lambda text: f"My run\n\n{text.strip()}".encode(),
    "steps with an exponent": lambda text: text.replace("\n64,", "\n6.40E+01,").encode(),
}


@pytest.mark.parametrize("saved_as", SPREADSHEET_FORMATS)
def test_resuming_keeps_the_rows_that_a_spreadsheet_saved(run, saved_as, caplog):
    before, file = rows(run), run / "curves.csv"
    file.write_bytes(saved := SPREADSHEET_FORMATS[saved_as](file.read_text()))
    resume(run)
    assert rows(run)[:2] == before
    assert [row["steps"] for row in rows(run)] == ["32", "64", "96"]
    assert (run / "curves.previous.csv").read_bytes() == saved
    assert "curves.previous.csv" in caplog.text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,234;0,5;1.5e-05", ["1.234", "0.5", "1.5e-05"]),
        ("1,234;0.5;1,234.5", ["1234", "0.5", "1234.5"]),
        ("1,234;1.234,5;n/a", ["1.234", "1234.5", "n/a"]),
    ],
)
def test_the_other_cells_show_whether_a_comma_is_decimal_or_groups_thousands(run, cells, expected):
    (run / "curves.csv").write_text(f"steps;score;train_seconds;entropy\n32;{cells}\n")
    resume(run)
    assert list(rows(run)[0].values())[1:4] == expected


def test_resuming_keeps_a_users_columns_in_their_places(run):
    noted = [{"note": "café, 1,5"} | dict(reversed(row.items())) for row in rows(run)]
    with (run / "curves.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, noted[0])
        table.writeheader()
        table.writerows(noted)
    resume(run)
    *earlier, added = rows(run)
    assert earlier == noted
    assert (added["note"], added["steps"]) == ("", "96")


def test_resuming_an_untouched_run_keeps_no_copies(run):
    resume(run)
    assert not list(run.glob("*previous*"))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda run: (run / "last.safetensors").unlink(), r"last\.safetensors is missing"),
        (lambda run: edit(run / "curves.csv", "steps,", "time,"), "no column 'steps'"),
    ],
)
def test_a_run_that_cannot_be_resumed_is_left_as_it_is(run, damage, words):
    damage(run)
    before = contents(run)
    with pytest.raises(InputError, match=words):
        resume(run)
    assert contents(run) == before


@pytest.mark.parametrize(
    "other",
    [
        "wider/last",
        "faster/last",
        "seed5/last",
        "ddpg/last",
        "pendulum/last",
        "furuta/last",
        "ppo/best",
    ],
)
def test_resuming_from_another_runs_checkpoint_is_refused(run, originals, other):
    shutil.copy(originals / f"{other}.safetensors", run / "last.safetensors")
    before = contents(run)
    with pytest.raises(InputError, match=r"last\.safetensors doesn't fit .* another run"):
        resume(run)
    assert contents(run) == before
    with pytest.raises(InputError, match=r"last\.safetensors doesn't fit"):
        train(TASK, init=run, steps=32, out="tuned")
    assert not Path("tuned").exists()


def test_a_checkpoint_of_the_same_size_from_another_robot_is_not_exported(robot_run, robot_folder):
    edit(robot_folder / "robot.toml", "range = [-4, 4]", "range = [-12, 12]")
    shutil.copy(train_briefly("other", robot_folder, steps=32) / "best.safetensors", robot_run)
    with pytest.raises(InputError, match=r"motor\.range is \[-12.0, 12.0\] in the checkpoint"):
        export(robot_run)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": -1}, "seed"),
        ({"algorithm": "pop"}, "no algorithm 'pop'"),
        ({"algorithm": "dqn"}, "dqn can't have discrete=false"),
        ({"algorithm": "sac", "settings": {"hidden": 8}}, "doesn't fit"),
        ({"discrete": True}, "discrete is false in the checkpoint and true in config.json"),
        ({"settings": {"hidden": [9]}}, "doesn't fit"),
        ({"settings": {"gamma": "high"}}, "settings: gamma"),
    ],
)
def test_the_error_for_an_edited_config_names_the_file_and_the_problem(robot_run, change, words):
    file = robot_run / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=r"config\.json") as error:
        resume(robot_run, "furuta")
    assert words in str(error.value)


def test_a_version_1_checkpoint_is_checked_by_its_shapes():
    run = Path(shutil.copytree(VERSION_1 / "furuta_dqn_run", "run"))
    config = json.loads((run / "config.json").read_text())
    config["settings"]["hidden"] = [9]
    (run / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"actor's sizes is \[6, .* and \[6, 9, 5\] by config"):
        train("furuta", out=run, resume=True)
    shutil.copy(VERSION_1 / "arm_run/last.safetensors", run)
    with pytest.raises(InputError, match="4 outputs, not 6 and 5"):
        export(run, last=True)


def test_a_run_exports_only_the_controller_that_it_trained(robot_run):
    file = robot_run / "robot/robot.toml"
    edit(file, "rate_hz = 50", "rate_hz = 50\nwatchdog_s = 0.2")
    assert RunFolder.open(robot_run).task().robot.watchdog_s == 0.2
    edit(file, 'safe = "brake"', 'safe = "brake"\nsmoothing_s = 0.05')
    with pytest.raises(InputError, match=r"actuators\.motor\.smoothing_s is 0\.05 now"):
        export(robot_run)


@contextmanager
def files_limited_to(size_bytes):
    """Make the system refuse to write a file beyond this size, as it would on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("task", "size_bytes"), [(TASK, 0), ("furuta", 1100)])
def test_a_disk_that_fills_during_set_up_leaves_nothing(task, size_bytes):
    with pytest.raises(Sim2WireError, match=r"[Cc]an't write run"), files_limited_to(size_bytes):
        train(task, algo="ppo", settings=TINY, out="run", progress_bar=False)
    assert not Path("run").exists()


def test_a_disk_that_fills_later_leaves_a_run_that_resumes(run):
    for size_bytes in (0, 60, (run / "curves.csv").stat().st_size + 9, 1000):
        with pytest.raises(Sim2WireError, match="can't write run"), files_limited_to(size_bytes):
            train(TASK, out=run, resume=True, steps=96, progress_bar=False)
    resume(run)
    assert [row["steps"] for row in rows(run)] == ["32", "64", "96"]


def test_a_run_that_was_killed_during_set_up_starts_again(caplog):
    Path("run/robot").mkdir(parents=True)
    Path("run/robot/robot.toml").write_text("# A rotary")
    # With no lock file, this is the user's folder.
    with pytest.raises(InputError, match="not empty"):
        train_briefly("run", "furuta")
    Path("run/.lock").touch()
    with pytest.raises(InputError, match="again without --resume"):
        resume("run", "furuta")
    assert (train_briefly("run", "furuta", steps=32) / "best.safetensors").exists()
    assert Path("run/robot.previous-1/robot.toml").read_text() == "# A rotary"
    assert "robot.previous-1" in caplog.text
