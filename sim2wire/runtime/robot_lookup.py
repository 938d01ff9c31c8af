"""Find a robot's description without loading a simulator."""

from pathlib import Path

from sim2wire.runtime.policy import Policy
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import load_robot_file, robot_folder


def find_robot(name: str | Path) -> Robot | None:
    """Load the robot of a policy file, a robot folder or a bundled name, or else return None."""
    if Path(name).suffix == ".onnx":
        return Policy.load(name).metadata.robot
    folder = robot_folder(str(name))
    return load_robot_file(folder / "robot.toml").without_simulation() if folder else None
