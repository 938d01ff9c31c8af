"""A robot with backlash, stiction and a supply that sags, on real ptys."""

from contextlib import contextmanager
from pathlib import Path

from helpers import serving

from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import assemble

WEAR = {"backlash": 0.005, "stiction": 0.01, "sag": 0.05}


@contextmanager
def worn(robot, faults=None, *, lockstep=True, periods=None, seed=1):
    """Yields the options for `run`, and the plant."""
    plant, assembly = assemble(load_task(robot), WEAR | (faults or {}), seed, lockstep=lockstep)
    plant.assembly = assembly  # For a test to reset a device, or to look at it.
    assembly.on_period = ([] if periods is None else periods).append
    with serving(assembly) as ports:
        options = {"port": ports, "yes": True}
        if plant.robot.buses:
            assembly.calibration().save(Path("calibration.json"))
            options["calibration"] = Path("calibration.json")
        yield options, plant
