"""The `scan` command."""

from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import JsonOption, PortOption
from sim2wire.cli.output import reporting


def scan(
    port: PortOption,
    family: Annotated[
        str | None,
        typer.Option(
            help="Look only for this family of servos: dynamixel or feetech.", show_default="both"
        ),
    ] = None,
    baud: Annotated[
        list[int] | None,
        typer.Option(
            help="Try only this baud rate. May be repeated.",
            show_default="every rate that the family supports",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the servos on a Dynamixel or Feetech bus.

    Use this to find each servo's id and baud rate for robot.toml, and any id that two servos share.
    It only reads from the servos, so nothing moves.
    """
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
                "": "several servos have this id" if each.duplicate else "",
            }
            for each in result.servos
        ]
        if not rows:
            output.finish(
                result, "", f"No servo responds on {port}. Check the power and the cable."
            )
        failure = None
        if result.duplicates:
            ids = " and ".join(map(str, result.duplicates))
            failure = (
                f"Several servos share the id {ids}. "
                "Connect them one at a time, and give each a different id."
            )
        output.finish(result, format_table(rows), failure)
