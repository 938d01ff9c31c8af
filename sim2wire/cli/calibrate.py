"""The `calibrate` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import JsonOption
from sim2wire.cli.output import reporting


def calibrate(
    robot: Annotated[
        str, typer.Argument(metavar="ROBOT", help="A robot's folder or a policy file.")
    ],
    port: Annotated[
        list[str], typer.Option(metavar="[NAME=]PORT", help="The bus's port; name each of several.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A .json file.", show_default="where `run` finds it")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record each servo's zero, direction and range, as you move the joints by hand."""
    with reporting(as_json) as output:
        from sim2wire.runtime import calibrate

        result = calibrate(robot, port, out=out)
        rows = [
            {"joint": name, **{key: str(joint[key]) for key in ("zero", "direction", "range")}}
            for name, joint in result.joints.items()
        ]
        output.finish(result, f"{format_table(rows)}\nThe calibration is {result.file}.")
