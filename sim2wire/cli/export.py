"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, LastOption
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_export


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    policy: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="RUN/policy.onnx"),
    ] = None,
    last: LastOption = False,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="The robot's folder, to take deployment settings from.",
            show_default="the trained one",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's controller as one verified ONNX file."""
    with reporting(as_json) as output:
        from sim2wire.export import export

        result = export(run, policy, last=last, task=task)
        output.finish(result, describe_export(result))
