"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.number_parsing import parse_count
from sim2wire.spec.errors import InputError

PolicyArgument = Annotated[Path, typer.Argument(metavar="POLICY", help="A policy's .onnx file.")]
CalibrationOption = Annotated[
    Path | None, typer.Option(help="A calibration file.", show_default="the one `calibrate` stored")
]
PortsOption = Annotated[
    list[str],
    typer.Option(
        "--port", metavar="[NAME=]PORT", help="Such as /dev/ttyACM0; name each of several."
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", help="Arm without asking.")]
AtRestOption = Annotated[
    bool,
    typer.Option("--at-rest", help="The robot is in its rest pose now: zero its encoders there."),
]
LogOption = Annotated[
    Path | None,
    typer.Option(help="A new .mcap file.", show_default="in ~/.local/state/sim2wire/logs"),
]
SetpointOption = Annotated[
    list[str] | None,
    typer.Option("--setpoint", metavar="NAME=VALUE", help="Such as speed=0.2 or target=0.2,0,0.1."),
]
ProviderOption = Annotated[str, typer.Option(help="Where onnxruntime runs: cpu, cuda or tensorrt.")]
RecordingSecondsOption = Annotated[float, typer.Option("--seconds", help="How long to record.")]
RobotFolderOption = Annotated[
    str | None, typer.Option("--task", help="The robot's folder.", show_default="the trained one")
]
PortOption = Annotated[str, typer.Option(help="A serial port, such as /dev/ttyUSB0.")]
TaskArgument = Annotated[
    str,
    typer.Argument(
        metavar="TASK",
        help="furuta, balancer, arm, quadruped, a robot's folder, or a Gymnasium id.",
    ),
]
RunFolderOption = Annotated[
    Path | None, typer.Option(help="The run's folder.", show_default="a new one in runs/")
]
StepsOption = Annotated[
    str | None,
    typer.Option(metavar="COUNT", help="Environment steps, over all copies: 50000, 1e6 or 2M."),
]
UntilOption = Annotated[
    float | None, typer.Option(metavar="SCORE", help="Stop when an evaluation scores this.")
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
LastOption = Annotated[bool, typer.Option("--last", help="Use the last checkpoint, not the best.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def parse_steps(text: str | None) -> int | None:
    try:
        return None if text is None else parse_count(text)
    except InputError as error:
        raise InputError(f"--steps: {error}") from error
