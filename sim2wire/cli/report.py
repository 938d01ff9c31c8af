"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.terminal import escape_controls
from sim2wire.cli.options import JsonOption, LogArgument, RobotFolderOption
from sim2wire.cli.output import reporting


def report(
    log: LogArgument,
    page: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Write the report to this file.",
            show_default="LOG.html in the current folder",
        ),
    ] = None,
    task: RobotFolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an HTML report that explains a logged run.

    Use this when the real robot does worse than the simulated one. The report plots the logged
    signals beside the model's prediction, and ranks the likely causes of a failure.
    """
    with reporting(as_json) as output:
        from sim2wire.analysis import report

        result = report(log, page, task=task)
        causes = [f"{rank}. {each.claim}" for rank, each in enumerate(result.causes[:3], 1)]
        lines = [
            *result.notes,
            *(causes or ["The log shows no likely cause of a failure."]),
            f"The report is {result.page}.",
        ]
        output.finish(result, "\n".join(map(escape_controls, lines)))
