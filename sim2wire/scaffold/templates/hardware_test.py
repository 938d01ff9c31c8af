"""Test the exported policy on a simulated robot, through a real serial port.

First export the policy to this folder, with `sim2wire export RUN -o FOLDER/policy.onnx`. Then run
`pytest FOLDER`. The `simulate` fixture comes with sim2wire.
"""

from pathlib import Path
from typing import Any

ROBOT = Path(__file__).parent
POLICY = ROBOT / "policy.onnx"
TRIALS = 5


def test_it_does_its_task(simulate: Any) -> None:
    """At least 80% of the trials must succeed. Each seed gives different physics and setpoints."""
    trials = [simulate(POLICY, ROBOT, seed=seed) for seed in range(TRIALS)]
    print(f"The mean error is {sum(each.error or 0 for each in trials) / TRIALS:.3g}.")
    assert [each.run.fault for each in trials] == [None] * TRIALS
    assert [each.success for each in trials].count(True) >= 0.8 * TRIALS


def test_it_stops_when_the_cable_is_pulled(simulate: Any) -> None:
    trial = simulate(POLICY, ROBOT, faults={"unplug_at_s": 0.2})
    assert trial.run.stopped_by == "link"
    assert not trial.trace[-1]["armed"]
