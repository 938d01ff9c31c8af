"""The `calibrate` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import JsonOption
from sim2wire.cli.output import reporting


def calibrate(
    robot: Annotated[
        str,
        typer.Argument(
            metavar="ROBOT", help="A robot's folder, a bundled robot's name or a policy file."
        ),
    ],
    port: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]PORT",
            help="The servo bus's serial port, such as /dev/ttyUSB0. If the robot has several "
            "buses, repeat this as NAME=PORT for each.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="Write the calibration to this .json file.",
            show_default="where `run` looks for it",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record each bus servo's zero, direction and range.

    Run this before you first use a robot with bus servos, and again after you replace or remount a
    servo. It asks you to move the joints by hand. The servos' torque is turned off for that, so
    support the robot.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import calibrate

        result = calibrate(robot, port, out=out)
        rows = [
            {"joint": name, **{key: str(joint[key]) for key in ("zero", "direction", "range")}}
            for name, joint in result.joints.items()
        ]
        output.finish(result, f"{format_table(rows)}\nThe calibration is saved in {result.file}.")
