"""The `import` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, TaskArgument
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_export


def import_actor(
    actor: Annotated[
        Path, typer.Argument(metavar="ACTOR", help="The actor network, as a plain ONNX file.")
    ],
    task: TaskArgument,
    policy: Annotated[Path, typer.Option("--output", "-o", help="Write the policy file here.")],
    discrete: Annotated[
        bool,
        typer.Option(
            "--discrete",
            help="Say that the actor is discrete: it chooses among the `levels` in robot.toml.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a policy file from an ONNX actor trained elsewhere.

    Use this instead of `train` and `export` if you trained with another library. The actor must
    take the observations of the task's Gymnasium environment and return its actions. The command
    checks that the policy file gives the same outputs as the actor.
    """
    with reporting(as_json) as output:
        from sim2wire.export import from_onnx

        result = from_onnx(actor, task, policy, discrete=discrete or None)
        output.finish(result, describe_export(result))
