"""Tests of `sweep`. Those that start Ray run in a namespace whose only network is loopback."""

import json
import os
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT, VERSION_1, edit, follow, shell, wait_for

from sim2wire.spec.errors import InputError, Sim2WireError, TrainingError
from sim2wire.sweep import sweep
from sim2wire.sweep.early_stopping import EarlyStopping, stage_reached
from sim2wire.sweep.journal import Journal, Plan, Trial
from sim2wire.sweep.ranking import ranked
from sim2wire.train.config import read_settings

ALONE = ["unshare", "--net", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
QUICK = {"steps": 64, "envs": 1, "rollout": 64, "epochs": 1, "eval_episodes": 1}

# A CartPole that runs the given line at each step, but only in a sweep's worker.
TASK_MODULE = """\
import os, pathlib, resource, time
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Env(CartPoleEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        if "SIM2WIRE_CORES" in os.environ:
            {}
        return super().step(action)

gymnasium.register("{}-v0", Env, max_episode_steps=10)
"""


def write_task(name, line):
    Path(f"{name}.py").write_text(TASK_MODULE.format(line, name))
    return f"{name}:{name}-v0"


@pytest.fixture
def isolated():
    """The command prefix that runs a shell script in its own network and process namespaces."""
    if subprocess.run(
        [*ALONE, "ip", "link"], capture_output=True
    ).returncode and not os.environ.get("CI"):
        pytest.skip("it needs unshare and ip")
    return [*ALONE, "bash", "-euc", 'ip link set lo up; eval "$0"']


@pytest.fixture
def without_ray(monkeypatch):
    """Importing Ray fails, in this process and in those that it starts."""
    folder = Path("without_ray").absolute()
    folder.mkdir()
    (folder / "ray.py").write_text("raise ImportError('a local sweep imported Ray')")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.syspath_prepend(folder)


def test_the_docs_sweep_needs_no_ray_and_no_network(isolated, without_ray):
    watch = "(while sleep 0.5; do ss -Htuln >> listening; done) &\nsim2wire sweep"
    changes = {
        'pip install ".[sweep]"': "",
        "sim2wire sweep": watch,
        "best.toml": "best.toml; cat /proc/net/snmp* > counts",
    }
    said = follow("sweeps.md", changes, *isolated)
    assert Path("listening").read_text() == ""
    names, values = (x.split() for x in Path("counts").read_text().splitlines()[:2])
    assert dict(zip(names, values, strict=True))["OutNoRoutes"] == "0"

    results = ranked(Journal(Path("runs/search")))
    assert len(results) == 6
    assert {each.outcome for each in results} == {"complete", "stopped early"}
    trained = json.loads(next(Path("runs").glob("CartPole*/config.json")).read_text())
    assert trained["settings"]["learning_rate"] == results[0].settings["learning_rate"]
    assert Path("runs/search/scores.png").stat().st_size > 10_000
    assert "Traceback" not in said


def test_a_cluster_survives_a_lost_node_and_stops_trials_early(isolated, robot_folder):
    script = shlex.join(
        map(str, [sys.executable, ROOT / "tests/support/two_nodes.py", robot_folder])
    )
    shell(script, *isolated)
    trials = Journal(Path("out")).trials
    assert sorted(each.point["gamma"] for each in trials) == [0, 1, 2]
    assert {each.outcome for each in ranked(Journal(Path("out")))} == {"complete", "stopped early"}
    assert Path("out/best.toml").exists()


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        return status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@contextmanager
def script_with_a_stuck_worker(options):
    """Start a sweep from a script that has no `if __name__` guard."""
    Path("script.py").write_text(f"from sim2wire.sweep import sweep\nsweep(**{options})\n")
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as script:
        try:
            yield script
        finally:
            script.kill()


def take_stuck_worker():
    marker = wait_for(lambda: next(Path().glob("stuck-*"), None), 120)
    marker.unlink()
    return int(marker.name.removeprefix("stuck-"))


def test_a_script_survives_a_killed_worker_and_resumes_after_ctrl_c_or_a_kill(
    without_ray, monkeypatch
):
    get_stuck = "pathlib.Path(f'stuck-{os.getpid()}').touch(); time.sleep(600)"
    task = write_task("sticky", f"if os.path.exists('s/trials/00001.json'): {get_stuck}")
    options = {"task": task, "algo": "ppo", "settings": QUICK, "seeds": 2, "workers": 1, "out": "s"}
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("scratch").absolute()))

    with script_with_a_stuck_worker(options) as script:
        os.kill(take_stuck_worker(), signal.SIGKILL)
        replacement = take_stuck_worker()
        os.killpg(script.pid, signal.SIGINT)
        assert script.communicate()[1].count("Traceback") == 1
        assert script.returncode == -signal.SIGINT
    assert not is_running(replacement)
    assert "unfinished" in Path("s/table.csv").read_text()
    first_trial = Path("s/trials/00001.json").read_text()

    with script_with_a_stuck_worker(options | {"resume": True}) as script:
        worker = take_stuck_worker()
        script.kill()
    wait_for(lambda: not is_running(worker))
    assert list(Path("scratch").glob("sim2wire*")) == []

    Path("s/trials/00001.json").rename("s/trials/00002.json")  # Now no worker gets stuck.
    result = sweep(**options, resume=True)
    assert [(each.outcome, len(each.scores)) for each in result.trials] == [("complete", 2)]
    assert Path("s/trials/00002.json").read_text() == first_trial
    assert list(Path("s").glob("*.previous*")) == []


def test_each_choice_is_tried_once_a_crash_is_listed_and_a_changed_task_is_not_resumed(without_ray):
    task = write_task("flaky", "if self.steps > 5: {}['lever']")
    with pytest.raises(TrainingError, match="Every trial failed"):
        sweep(task, algo="ppo", vary={"gamma": "0.9/0.99"}, workers=1, out="s")
    results = ranked(Journal(Path("s")))
    assert sorted(each.settings["gamma"] for each in results) == [0.9, 0.99]
    assert all("lever" in each.outcome for each in results)
    edit(Path("flaky.py"), "lever", "knob")
    with pytest.raises(InputError, match="has changed since"):
        sweep(task, out="s", resume=True)


def test_a_trial_that_hits_a_full_disk_is_retried_and_leaves_no_trace(without_ray):
    fill_disk = "os.remove('full'); resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))"
    task = write_task("cramped", f"if os.path.exists('full'): {fill_disk}")
    Path("full").touch()
    result = sweep(task, algo="ppo", settings=QUICK, seeds=1, out="s")
    assert [each.outcome for each in result.trials] == ["complete"]
    assert not Path("full").exists()
    assert len(list(Path("state/sim2wire/tasks").iterdir())) == 1


def test_a_worker_that_never_starts_is_tried_four_times_and_then_reported(without_ray):
    broken = "open('attempts', 'a').write('.'); raise SystemExit('torch is broken')"
    Path("without_ray/torch.py").write_text(broken)
    with pytest.raises(Sim2WireError, match=r"in 4 attempts.*torch is broken.*--resume"):
        sweep("CartPole-v1", seeds=1, out="s")
    assert Path("attempts").read_text() == "...."


def test_a_span_of_a_whole_number_setting_may_be_written_with_exponents(without_ray):
    vary = {"batch_size": "1e1..1e2", "entropy_bonus": "0.0..1.0", "eval_every": "1k..2k"}
    options = {"algo": "PPO", "vary": vary, "settings": QUICK, "seeds": 1, "workers": 1, "out": "s"}
    tried = sweep("CartPole-v1", trials=1, **options).trials[0].settings
    assert {key: type(value) for key, value in tried.items()} == {
        "batch_size": int,
        "entropy_bonus": float,
        "eval_every": int,
    }
    plan = Path("s/sweep.json").read_text()
    sweep("CartPole-v1", resume=True, **options)
    assert Path("s/sweep.json").read_text() == plan


def test_a_version_1_sweep_resumes_and_keeps_the_users_edits(without_ray, caplog):
    folder = Path(shutil.copytree(VERSION_1 / "sweep", "s"))
    before = ranked(Journal(folder))
    edit(folder / "best.toml", "steps = 1024", "steps = 50000")
    result = sweep("CartPole-v1", out=folder, resume=True, trials=3)
    assert len(result.trials) == 3
    assert all(each in result.trials for each in before)
    assert [each.name for each in folder.glob("*.previous*")] == ["best.previous.toml"]
    assert "steps = 50000" in (folder / "best.previous.toml").read_text()
    assert "best.previous.toml" in caplog.text


def test_a_sweep_runs_no_robot_from_outside_its_folder(robot_folder):
    folder = Path(shutil.copytree(VERSION_1 / "sweep", "s"))
    edit(folder / "sweep.json", '"robot_folder": null', f'"robot_folder": "{robot_folder}"')
    with pytest.raises(InputError, match="inside the sweep's folder"):
        sweep("CartPole-v1", out=folder, resume=True, trials=3)


def finished_sweep(algo, key, choices, scores):
    """A sweep of two seeds in which each choice has had its trial."""
    plan = Plan(
        task="CartPole-v1",
        algo=algo,
        settings={},
        space={key: choices},
        trials=len(choices),
        seeds=2,
        seed=0,
    )
    Path("s").mkdir()
    journal = Journal.start(Path("s"), plan)
    for index, each in enumerate(scores):
        failure = None if each else "NaN"
        journal.add(
            Trial(
                point={key: index}, scores=each, complete=len(each) == 2, failure=failure, seconds=0
            )
        )
    return sweep("CartPole-v1", out="s", resume=True)


def test_one_lucky_seed_does_not_win():
    result = finished_sweep("ppo", "clip", [1, 2, 3, 4], [[99], [90, 0], [50, 60], []])
    assert [each.settings["clip"] for each in result.trials] == [3, 2, 1, 4]


@pytest.mark.parametrize(
    ("algo", "key", "winner", "version"),
    [
        ("dqn", "max_gradient_norm", None, 2),
        ("dqn", "max_gradient_norm", 0.5, 1),
        ("q-learning", "ranges", [None, [-1, 1], None, [-2, 2]], 2),
    ],
)
def test_the_best_settings_file_keeps_a_winning_null(algo, key, winner, version):
    config = finished_sweep(algo, key, [winner, 1], [[9, 9], [1, 1]]).config
    assert read_settings(config) == {"algo": algo, key: winner}
    assert f"format = {version}\n" in config.read_text()


@pytest.mark.parametrize("name", ["best.toml", "table.csv", "scores.png"])
def test_resuming_keeps_a_file_that_the_user_has_edited(name):
    path = finished_sweep("ppo", "clip", [1, 2], [[9, 9], [1, 1]]).folder / name
    path.write_bytes(edited := path.read_bytes() + b"# My note.\n")
    sweep("CartPole-v1", out="s", resume=True)
    assert [each.read_bytes() for each in Path("s").glob("*.previous*")] == [edited]


def test_a_sweep_that_cannot_write_its_folder_leaves_none():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            sweep("furuta", out="s")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not Path("s").exists()


def test_the_worse_half_is_stopped_each_time_that_the_work_has_doubled():
    seeds_done = [0.49, 0.5, 0.99, 1, 1.99, 2, 3.99, 4]
    assert list(map(stage_reached, seeds_done)) == [0, 1, 1, 2, 2, 3, 3, 4]
    stopping = EarlyStopping()
    verdicts = [stopping.should_stop(number, 1, x) for number, x in enumerate([10, 30, 19, 20])]
    assert verdicts == [False, False, True, False]
    assert not stopping.should_stop(0, 2, 5)
    assert not stopping.should_stop(0, 2, 4)  # It was retried.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"vary": {"learning_rat": "1e-4..1e-2"}}, "did you mean 'learning_rate'"),
        ({"vary": {"gamma": "0.99..0.9"}}, "LOW..HIGH"),
        ({"vary": {"gamma": "0,9..0,99"}}, "LOW..HIGH"),
        ({"vary": {"gamma": "0.9..2"}}, "gamma: input should be less"),
        ({"vary": {"epochs": "1..4.5"}}, "epochs: input should be a valid integer.* 4.5"),
        ({"vary": {"gamma": 0.9}}, "use --set"),
        ({"vary": {"gamma": "0.9/1"}, "settings": {"gamma": 1}}, "both set and varied"),
        ({"trials": 5}, "applies only with --vary"),
        ({"seeds": 0}, "seeds: input should be greater"),
        ({"address": "127.0.0.1"}, "HOST:PORT"),
        ({"resume": True, "out": "."}, "not a sweep"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(options, words):
    with pytest.raises(InputError, match=words):
        sweep("CartPole-v1", **options)
    assert not Path("runs").exists()


def test_an_address_where_nothing_listens_is_named_before_anything_starts():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Ray cluster responds"):
            sweep("CartPole-v1", address=f"127.0.0.1:{unused.getsockname()[1]}")
    assert not Path("runs").exists()
