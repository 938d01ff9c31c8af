"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.number_parsing import parse_count
from sim2wire.spec.errors import InputError

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]

# Files and folders

TaskArgument = Annotated[
    str,
    typer.Argument(
        metavar="TASK",
        help="A robot's folder, a bundled robot (furuta, balancer, arm or quadruped), "
        "or a Gymnasium environment's id.",
    ),
]
PolicyArgument = Annotated[
    Path,
    typer.Argument(metavar="POLICY", help="The policy file (.onnx) from `export` or `import`."),
]
LogArgument = Annotated[
    Path, typer.Argument(metavar="LOG", help="The log file (.mcap) that `run` recorded.")
]
RobotFolderOption = Annotated[
    str | None,
    typer.Option(
        "--task",
        metavar="DIR",
        help="Use the robot in this folder, for example if the folder has moved.",
        show_default="the robot that the policy was trained on",
    ),
]
RunFolderOption = Annotated[
    Path | None,
    typer.Option(
        help="Write the training run to this folder.", show_default="a new folder in runs/"
    ),
]

# Training and simulation

StepsOption = Annotated[
    str | None,
    typer.Option(
        metavar="COUNT",
        help="Train for this many steps, counted over all parallel environments. "
        "Examples: 50000, 1e6, 2M.",
    ),
]
UntilOption = Annotated[
    float | None,
    typer.Option(metavar="SCORE", help="Stop training once an evaluation reaches this score."),
]
DeviceOption = Annotated[str, typer.Option(help="Train on this device: auto, cpu or cuda.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a training setting, as in gamma=0.98. May be repeated.",
    ),
]
LastOption = Annotated[
    bool, typer.Option("--last", help="Use the run's last checkpoint instead of its best one.")
]
EpisodeSeedOption = Annotated[int, typer.Option(help="The random seed for the episodes.")]

# Hardware

PortOption = Annotated[str, typer.Option(help="The serial port, such as /dev/ttyUSB0.")]
PortsOption = Annotated[
    list[str],
    typer.Option(
        "--port",
        metavar="[NAME=]PORT",
        help="The robot's serial port, such as /dev/ttyACM0. If the robot has several devices, "
        "repeat this as NAME=PORT for each.",
    ),
]
CalibrationOption = Annotated[
    Path | None,
    typer.Option(
        help="Use this calibration file.",
        show_default="the one that `calibrate` or `preflight` stored",
    ),
]
YesOption = Annotated[
    bool, typer.Option("--yes", help="Arm (enable the motors) without asking for confirmation.")
]
AtRestOption = Annotated[
    bool,
    typer.Option(
        "--at-rest",
        help="Confirm that the robot is in its rest pose now, and zero its encoders there. "
        "Don't use this in a script that runs unattended.",
    ),
]
LogOption = Annotated[
    Path | None,
    typer.Option(
        help="Record the log in this new .mcap file.",
        show_default="a new file in ~/.local/state/sim2wire/logs",
    ),
]
RecordingSecondsOption = Annotated[
    float, typer.Option("--seconds", help="Move the robot and record it for this many seconds.")
]
ProviderOption = Annotated[
    str, typer.Option(help="Run the policy with this ONNX Runtime provider: cpu, cuda or tensorrt.")
]


def parse_steps(text: str | None) -> int | None:
    """Return the number given to `--steps`, or None if the option was left out."""
    try:
        return None if text is None else parse_count(text)
    except InputError as error:
        raise InputError(f"--steps: {error}") from error
