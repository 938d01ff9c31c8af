"""A mock robot with backlash, stiction and a sagging supply, served on ptys."""

from contextlib import contextmanager
from pathlib import Path

from helpers import serving

from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot

WEAR = {"backlash": 0.005, "stiction": 0.01, "sag": 0.05}


@contextmanager
def worn(robot, faults=None, *, lockstep=True, periods=None, seed=1):
    """Serve a worn `robot` with these extra faults. Yield the options for `run`, and the plant."""
    plant, simulated_robot = make_simulated_robot(
        load_task(robot), WEAR | (faults or {}), seed, lockstep=lockstep
    )
    plant.simulated_robot = simulated_robot  # For a test to reset a device, or to look at it.
    simulated_robot.on_period = ([] if periods is None else periods).append
    with serving(simulated_robot) as ports:
        options = {"port": ports, "yes": True}
        if plant.robot.buses:
            simulated_robot.calibration().save(Path("calibration.json"))
            options["calibration"] = Path("calibration.json")
        yield options, plant
