"""The `firmware` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption
from sim2wire.cli.output import reporting


def firmware(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="furuta, a robot's folder, or a policy file.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The sketch's folder.", show_default="NAME_firmware")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write an Arduino sketch for a robot, or bring one up to date."""
    with reporting(as_json) as output:
        from sim2wire.firmware import firmware

        result = firmware(task, out)
        lines = [f"Wrote {', '.join(result.written)}." if result.written else "Nothing changed."]
        lines += [f"Kept your edits to {name}." for name in result.kept] + result.advice
        output.finish(result, "\n".join([*lines, f"The sketch is {result.sketch}."]))
