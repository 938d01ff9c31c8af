"""The `import` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, TaskArgument
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_export


def import_actor(
    actor: Annotated[Path, typer.Argument(metavar="ACTOR", help="A plain ONNX actor.")],
    task: TaskArgument,
    policy: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    discrete: Annotated[
        bool, typer.Option("--discrete", help="It chooses among a robot's levels.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a verified policy file of an actor that was trained elsewhere."""
    with reporting(as_json) as output:
        from sim2wire.export import from_onnx

        result = from_onnx(actor, task, policy, discrete=discrete or None)
        output.finish(result, describe_export(result))
