"""The second tutorial: its commands work, and fine-tuning cures the stock policy's failure."""

import re
import shlex
import statistics
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import doc_text, serving, started, wait_for
from typer.testing import CliRunner

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli import app
from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.runtime import run

PAGE = doc_text("sim-to-real.md")
RIG = parse_pairs("--fault", re.findall(r"--fault (\S+)", re.search(r"\$ .* mock .*", PAGE)[0]))
# Both trainings end as soon as they are good enough.
SHORTER = {
    "--out runs/stock": "--out runs/stock --set until_success=0.9",
    "--out runs/tuned": "--out runs/tuned --set until_success=0.75 --set eval_every=50000",
}


def follow_the_tutorial():
    """Run its commands, and return their output.

    All but the mock run in this process, which saves importing torch for each of them.
    """
    script = "\n".join(re.findall(r"^\$ (.*)", PAGE, re.MULTILINE))
    for old, new in SHORTER.items():
        assert old in script
        script = script.replace(old, new)
    output = ""
    with ExitStack() as stack:
        mock = None
        for line in script.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "kill":
                mock.terminate()
                output += mock.communicate()[0]
            elif arguments[-1] == "&":
                mock = stack.enter_context(started(*arguments[:-1]))
                wait_for(Path("rig").exists)
            else:
                assert program == "sim2wire"
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
                output += result.output
    return output


def try_on_new_rigs(policy):
    """Run it through the port on three draws of the rig. Returns its successes and mean score."""
    task = load_task("furuta")
    successes = 0
    scores = []
    for seed in range(3):
        plant, simulated_robot = make_simulated_robot(task, RIG, seed, lockstep=True)
        with serving(simulated_robot) as ports:
            result = run(policy, ports, seconds=10, yes=True, preflight=False, log=False)
        episode = plant.episodes[-1]
        successes += bool(episode.success) and result.stopped_by == "time"
        scores.append(episode.score)
    return successes, statistics.fmean(scores)


@pytest.mark.timeout(600)
def test_the_stock_policy_fails_on_the_rig_and_the_fine_tuned_one_succeeds():
    output = follow_the_tutorial()
    assert "1. Commands take about" in output
    assert "over 1 episode, with" in output

    stock_successes, stock_score = try_on_new_rigs("stock.onnx")
    tuned_successes, tuned_score = try_on_new_rigs("tuned.onnx")
    assert stock_successes == 0
    assert tuned_successes >= 2
    assert tuned_score > 2 * stock_score
