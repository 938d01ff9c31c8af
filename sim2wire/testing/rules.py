"""What the contract checks for sensor kinds and drivers share."""

import subprocess
import sys

_WORKSTATION_PACKAGES = ("gymnasium", "mujoco", "onnx", "torch")


def require(condition: object, rule: str) -> None:
    """Raise an AssertionError that states `rule`, unless `condition` is true."""
    if not condition:
        raise AssertionError(f"The plug-in breaks a rule: {rule}.")


def require_light_import(plugin: type) -> None:
    """Check that a class can be imported with only what the robot's computer has installed."""
    script = (
        "import importlib, sys\n"
        "sys.path[:0] = sys.argv[2:]\n"
        "importlib.import_module(sys.argv[1])\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, plugin.__module__, *sys.path]
    loaded = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    heavy = [name for name in _WORKSTATION_PACKAGES if name in loaded]
    require(
        not heavy,
        f"importing {plugin.__module__} must not import {' or '.join(heavy)}, because the robot's "
        "computer doesn't have that",
    )
