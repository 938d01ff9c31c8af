"""The `view` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import EpisodeSeedOption, JsonOption
from sim2wire.cli.output import reporting


def view(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="ROBOT_RUN_OR_POLICY",
            help="A robot's folder, a bundled robot's name, a training run's folder or a policy "
            "file.",
        ),
    ],
    task: Annotated[
        str | None,
        typer.Option(
            help="Run the policy on this robot instead of the one that it was trained on."
        ),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="Close the viewer after this many seconds.")
    ] = None,
    seed: EpisodeSeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Show a robot, or watch a policy, in MuJoCo's viewer.

    Give it a robot to look at the model and move it with the viewer's sliders. Give it a training
    run or a policy file to watch the policy control the simulated robot.
    """
    with reporting(as_json) as output:
        from sim2wire.analysis import view

        output.finish(view(subject, task=task, seconds=seconds, seed=seed), "")
