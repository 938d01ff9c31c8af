"""The two steps of an export: building a verified policy, and measuring it in simulation."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import VERSION_1

from sim2wire.export import export

ROBOT_RUN = VERSION_1 / "furuta_dqn_run"

WITHOUT_ANALYSIS = """
import sys
from pathlib import Path

sys.modules["sim2wire.analysis"] = None  # Importing it, or any module in it, now fails.

from sim2wire.export import export
from sim2wire.export.verified_policy import build_policy, provenance
from sim2wire.train import train
from sim2wire.train.runs.run_folder import RunFolder

export(train("CartPole-v1", algo="ppo", steps=1, settings={"envs": 2}).run, "gym.onnx")

run = RunFolder.open(Path(sys.argv[1]))
robot = run.task()
_, controller = run.controller(robot)
policy = build_policy(controller, robot, provenance(robot, "dqn"))
assert policy.steps_verified > 0
assert policy.metadata.tolerances is None
assert policy.metadata.preflight is None
"""


def test_exporting_a_gymnasium_task_and_building_a_robots_graph_need_no_analysis():
    subprocess.run([sys.executable, "-c", WITHOUT_ANALYSIS, ROBOT_RUN], check=True)
    assert list(Path().rglob("*.onnx")) == [Path("gym.onnx")]


def test_no_file_is_written_if_measuring_fails(monkeypatch):
    def fail(*_):
        raise RuntimeError("the simulation failed")

    monkeypatch.setattr("sim2wire.export.exporter.add_measurements", fail)
    with pytest.raises(RuntimeError, match="the simulation failed"):
        export(ROBOT_RUN, "policy.onnx")
    assert list(Path().glob("*.onnx")) == []
