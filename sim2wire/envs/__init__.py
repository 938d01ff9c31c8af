"""Simulation: robots on batched MuJoCo, and any Gymnasium environment, behind one interface.

Importing this registers each bundled robot with Gymnasium, as in `sim2wire/Furuta-v0`.
"""

from sim2wire.spec.errors import require_extra

require_extra("train", "torch", "gymnasium", "mujoco")

from sim2wire.envs.loading import load_task, register_robots  # noqa: E402
from sim2wire.envs.mock_robot.serve import MockDevice, MockReport, mock  # noqa: E402
from sim2wire.envs.state import Scatter, State, Uniform  # noqa: E402

__all__ = ["MockDevice", "MockReport", "Scatter", "State", "Uniform", "load_task", "mock"]

register_robots()
