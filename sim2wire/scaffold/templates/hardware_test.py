"""The exported policy against a simulated device, over a real serial port. Run it with pytest.

It needs policy.onnx in this folder: sim2wire export RUN -o policy.onnx
"""

from pathlib import Path
from typing import Any

ROBOT = Path(__file__).parent
POLICY = ROBOT / "policy.onnx"
TRIALS = 5


def test_it_does_its_task(simulate: Any) -> None:
    """Each seed draws other physics and other setpoints."""
    trials = [simulate(POLICY, ROBOT, seed=seed) for seed in range(TRIALS)]
    print(f"The mean error is {sum(each.error or 0 for each in trials) / TRIALS:.3g}.")
    assert [each.run.fault for each in trials] == [None] * TRIALS
    assert [each.success for each in trials].count(True) >= 0.8 * TRIALS


def test_it_stops_when_the_cable_is_pulled(simulate: Any) -> None:
    trial = simulate(POLICY, ROBOT, faults={"unplug_at_s": 0.2})
    assert trial.run.stopped_by == "link"
    assert not trial.trace[-1]["armed"]
