"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.terminal import escape_controls
from sim2wire.cli.options import JsonOption, RobotFolderOption
from sim2wire.cli.output import reporting


def report(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="An .mcap file from `run`.")],
    page: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="LOG.html, here"),
    ] = None,
    task: RobotFolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a page on a run: its signals, the model's prediction, and why it may have failed."""
    with reporting(as_json) as output:
        from sim2wire.analysis import report

        result = report(log, page, task=task)
        causes = [f"{rank}. {each.claim}" for rank, each in enumerate(result.causes[:3], 1)]
        lines = [*result.notes, *(causes or ["Nothing stands out."]), f"The page is {result.page}."]
        output.finish(result, "\n".join(map(escape_controls, lines)))
