"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, LastOption
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_export


def export(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="The training run's folder, from `train`.")
    ],
    policy: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write the policy file here.", show_default="RUN/policy.onnx"
        ),
    ] = None,
    last: LastOption = False,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="Take the deployment settings, such as the baud rate, from the robot in this "
            "folder.",
            show_default="the robot that the run was trained on",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Export a training run as one ONNX policy file.

    The policy file is the whole controller, from sensor readings to motor commands, and is what
    `run` needs on the robot. The command checks that the file gives the same outputs as the trained
    controller.
    """
    with reporting(as_json) as output:
        from sim2wire.export import export

        result = export(run, policy, last=last, task=task)
        output.finish(result, describe_export(result))
