"""The `eval` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_count
from sim2wire.cli.options import EpisodeSeedOption, JsonOption, LastOption
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import mean_error_sentence, success_clause


def evaluate(
    path: Annotated[
        Path,
        typer.Argument(metavar="RUN_OR_POLICY", help="A training run's folder or a policy file."),
    ],
    episodes: Annotated[int, typer.Option(help="Run this many episodes.")] = 20,
    video: Annotated[
        Path | None, typer.Option(help="Save a video of one episode to this .mp4 or .gif file.")
    ] = None,
    picture: Annotated[
        Path | None,
        typer.Option(help="Draw a grid world's values and policy in this .png or .svg file."),
    ] = None,
    seed: EpisodeSeedOption = 0,
    task: Annotated[
        str | None,
        typer.Option(
            help="Score the policy on this task instead of the one that it was trained on."
        ),
    ] = None,
    last: LastOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a training run or a policy file in simulation.

    Use this to see how well a policy does before you try it on hardware. It runs episodes without
    exploration noise, and prints the mean score (the total reward in an episode) and the success
    rate.
    """
    with reporting(as_json) as output:
        from sim2wire.analysis import evaluate

        result = evaluate(
            path, episodes=episodes, seed=seed, video=video, picture=picture, task=task, last=last
        )
        episodes_run = format_count(result.episodes, "episode")
        lines = [
            f"The score is {result.score:.1f} ± {result.std:.1f} over {episodes_run}"
            f"{success_clause(result.success)}.{mean_error_sentence(result.error)}",
            *(f"  {total:8.1f}  {name}" for name, total in result.terms.items()),
        ]
        output.finish(result, "\n".join(lines))
