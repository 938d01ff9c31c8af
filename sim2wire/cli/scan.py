"""The `scan` command."""

from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import JsonOption, PortOption
from sim2wire.cli.output import reporting


def scan(
    port: PortOption,
    family: Annotated[
        str | None, typer.Option(help="dynamixel or feetech.", show_default="both")
    ] = None,
    baud: Annotated[
        list[int] | None, typer.Option(help="A rate to try.", show_default="all of the family's")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the servos on a bus, and any id that two of them share. It only reads."""
    with reporting(as_json) as output:
        from sim2wire.runtime import scan

        result = scan(port, family=family, bauds=baud or ())
        rows = [
            {
                "id": str(each.id),
                "family": each.family,
                "baud": str(each.baud),
                "model": each.model or "?",
                "position": "?" if each.position is None else str(each.position),
                "": "shared by two or more" if each.duplicate else "",
            }
            for each in result.servos
        ]
        if not rows:
            output.finish(result, "", f"No servo answers on {port}; check their power and cable.")
        shared = " and ".join(map(str, result.duplicates))
        failure = f"Servos share the id {shared}; connect one at a time, and give each its own."
        output.finish(result, format_table(rows), failure if shared else None)
