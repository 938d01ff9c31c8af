"""`stress`, its quick form in an export, and the limits that they store."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from altering import altered_policy
from helpers import VERSION_1, edit, serving
from slider import NEVER_SUCCEEDS, make_idle_actor, make_slider
from typer.testing import CliRunner

from sim2wire.analysis import stress
from sim2wire.cli import app
from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.export import from_onnx
from sim2wire.runtime import Policy, inspect, run
from sim2wire.spec.errors import Sim2WireError

OLD_POLICY = VERSION_1 / "furuta.onnx"


@pytest.fixture(scope="module")
def stressed(tmp_path_factory):
    path = shutil.copy(OLD_POLICY, tmp_path_factory.mktemp("stressed"))
    return stress(path, episodes=3)


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """An imported policy that always commands 0, for a task that defines no success."""
    folder = make_slider(tmp_path_factory.mktemp("idle") / "slider")
    return from_onnx(make_idle_actor(folder, folder / "actor.onnx"), folder, folder / "idle.onnx")


def test_stress_stores_limits_that_hold_and_leaves_the_graph_alone(stressed, simulate):
    assert onnx.load(stressed.policy).graph == onnx.load(OLD_POLICY).graph
    assert inspect(stressed.policy)["tolerances"]["limits"]["mass"] == list(stressed.limits["mass"])
    assert stressed.plot.stat().st_size > 10_000
    assert 0.012 <= stressed.limits["delay_s"][1] < 0.02  # A round trip must fit in a period.
    assert stressed.limits["jitter_s"][1] <= 0.01
    assert 0.3 < stressed.limits["motor_gain"][0] < 0.85
    too_late = {"lag_s": 0.012 + 2 * stressed.limits["lag_s"][1]}
    assert not simulate(stressed.policy, "furuta", faults=too_late).success


def test_stress_keeps_the_file_that_it_changes_and_adds_a_checksum(stressed):
    assert stressed.policy.with_suffix(".previous.onnx").read_bytes() == OLD_POLICY.read_bytes()
    assert inspect(stressed.policy)["format"] == 2


def test_the_limit_on_missed_ticks_holds_through_the_port(stressed):
    policy, task, successes = Policy.load(stressed.policy), load_task("furuta"), 0
    _, limit = stressed.limits["missed"]
    assert limit > 0.02
    for seed in range(4):
        plant, simulated_robot = make_simulated_robot(
            task, {"drop_to_device": limit}, seed, lockstep=True
        )
        with serving(simulated_robot) as ports:
            result = run(policy, ports, seconds=10, yes=True, preflight=False, log=False)
        successes += result.stopped_by == "time" and plant.episodes[-1].success
    assert successes >= 2


def test_a_format_1_file_loses_the_limits_that_no_run_can_reach():
    stored = json.loads(onnx.load(OLD_POLICY).metadata_props[0].value)["tolerances"]["limits"]
    limits = Policy.load(OLD_POLICY).metadata.tolerances.limits
    assert 0.02 < limits["missed"][1] < 0.1 < stored["missed"][1]
    assert limits["delay_s"][1] < 0.02
    assert list(limits["mass"]) == stored["mass"]


def test_inspect_shows_each_limit_with_its_unit_and_the_success_there(stressed):
    output = CliRunner().invoke(app, ["inspect", str(stressed.policy)]).stdout
    (_, limit), (_, success) = (
        each["encoder_bias"] for each in (stressed.limits, stressed.success_at_limits)
    )
    assert f"encoder_bias: up to {limit:.3g} rad; success at the limit: {success:.0%}" in output
    assert "are estimates" in CliRunner().invoke(app, ["inspect", str(OLD_POLICY)]).stdout


def test_metres_and_radians_have_limits_of_their_own(idle):
    limits = inspect(idle.policy)["tolerances"]["limits"]
    assert limits["encoder_noise"][1] == pytest.approx(0.05)
    # More noise than this would pass the cart's max_speed, which allows 4 mm in a tick.
    assert 0 < limits["linear_encoder_noise"][1] < 0.002


def test_a_format_1_limit_that_mixed_metres_and_radians_is_dropped(idle):
    def as_first_written(metadata):
        metadata["tolerances"]["limits"] = {"encoder_noise": [0, 0.05], "mass": [0.5, 2]}
        for key in ("judged_by", "success_at_limits", "episodes_at_limits"):
            metadata["tolerances"].pop(key, None)

    old = altered_policy("old.onnx", as_first_written, idle.policy)
    assert inspect(old)["tolerances"]["limits"] == {"mass": [0.5, 2]}


def test_the_guard_in_the_policy_file_is_the_one_that_counts(idle):
    def allow_no_miss(metadata):
        metadata["robot"]["guard"]["missed_ticks"] = 0

    assert inspect(idle.policy)["tolerances"]["limits"]["missed"][1] > 0.05
    strict = altered_policy("strict.onnx", allow_no_miss, idle.policy)
    assert stress(strict, episodes=4).limits["missed"][1] <= 0.01


def test_a_task_with_no_success_is_judged_by_episodes_that_last(idle):
    assert (idle.success, idle.completed) == (None, 1)
    doomed = make_slider("doomed", "def failed(state):\n    return torch.ones(len(state)) > 0\n")
    assert stress(shutil.copy(idle.policy, "."), task=doomed).success == 0


def test_import_gives_the_success_and_warns_if_it_is_low(caplog):
    folder = make_slider("slider", NEVER_SUCCEEDS)
    make_idle_actor(folder, "actor.onnx")
    Path("policy.onnx").write_text("an earlier policy")
    output = CliRunner().invoke(app, "import actor.onnx ./slider -o policy.onnx --json")
    assert json.loads(output.stdout)["success"] == 0
    assert "fails in 100% of simulated episodes" in caplog.text
    assert Path("policy.previous.onnx").read_text() == "an earlier policy"
    assert (
        "0% of simulated episodes succeed" in CliRunner().invoke(app, "inspect policy.onnx").stdout
    )


def test_a_failed_stress_changes_nothing(idle):
    shutil.copy(idle.policy, "policy.onnx")
    make_slider("slider", NEVER_SUCCEEDS)
    assert CliRunner().invoke(app, "stress policy.onnx --task slider").exit_code == 1
    assert Path("policy.onnx").read_bytes() == idle.policy.read_bytes()
    assert [each.name for each in Path().glob("*policy*")] == ["policy.onnx"]


def test_stress_does_not_undo_an_export_that_finishes_first(idle):
    shutil.copy(idle.policy, "policy.onnx")
    folder = make_slider("slider")
    # The task file is loaded after the policy, and so can play the part of the other command.
    export = f"import shutil\nshutil.copy({str(OLD_POLICY)!r}, 'policy.onnx')\nimport torch"
    edit(folder / "task.py", "import torch", export)
    with pytest.raises(Sim2WireError, match=r"Another command replaced policy\.onnx"):
        stress("policy.onnx", episodes=1, task=folder)
    assert Path("policy.onnx").read_bytes() == OLD_POLICY.read_bytes()
    assert [each.name for each in Path().glob("*policy*")] == ["policy.onnx"]
