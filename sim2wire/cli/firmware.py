"""The `firmware` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption
from sim2wire.cli.output import reporting


def firmware(
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK",
            help="A robot's folder, a bundled robot's name (such as furuta) or a policy file.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="Write the sketch to this folder.",
            show_default="NAME_firmware, where NAME is the robot's name",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write or update the Arduino sketch for a robot.

    Use this if a microcontroller reads the robot's sensors or drives its motors. You fill in the
    sketch's two callbacks, and upload it. Run the command again after you change robot.toml: it
    never overwrites a file that you have edited.
    """
    with reporting(as_json) as output:
        from sim2wire.firmware import firmware

        result = firmware(task, out)
        lines = [f"Wrote {', '.join(result.written)}." if result.written else "Nothing changed."]
        lines += [f"Did not overwrite {name}, because you have edited it." for name in result.kept]
        lines += [*result.advice, f"The sketch is {result.sketch}."]
        output.finish(result, "\n".join(lines))
