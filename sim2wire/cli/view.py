"""The `view` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption
from sim2wire.cli.output import reporting


def view(
    subject: Annotated[str, typer.Argument(metavar="ROBOT_RUN_OR_POLICY", help="What to show.")],
    task: Annotated[str | None, typer.Option(help="Play this robot, not the trained one.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Close after this long.")] = None,
    seed: Annotated[int, typer.Option(help="Seeds the episodes.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Show a robot, or a policy at work, in MuJoCo's viewer."""
    with reporting(as_json) as output:
        from sim2wire.analysis import view

        output.finish(view(subject, task=task, seconds=seconds, seed=seed), "")
