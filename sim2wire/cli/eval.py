"""The `eval` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, LastOption
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import mean_error_sentence, success_clause


def evaluate(
    path: Annotated[
        Path, typer.Argument(metavar="RUN_OR_POLICY", help="A run's folder or a policy file.")
    ],
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 20,
    video: Annotated[Path | None, typer.Option(help="Film one episode: .mp4 or .gif.")] = None,
    picture: Annotated[
        Path | None, typer.Option(help="Draw a grid world's values and policy: .png or .svg.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the episodes.")] = 0,
    task: Annotated[str | None, typer.Option(help="Play this task, not the trained one.")] = None,
    last: LastOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a run or a policy file in simulation."""
    with reporting(as_json) as output:
        from sim2wire.analysis import evaluate

        result = evaluate(
            path, episodes=episodes, seed=seed, video=video, picture=picture, task=task, last=last
        )
        lines = [
            f"The score is {result.score:.1f} ± {result.std:.1f} over {result.episodes} "
            f"episodes{success_clause(result.success)}.{mean_error_sentence(result.error)}",
            *(f"  {total:8.1f}  {name}" for name, total in result.terms.items()),
        ]
        output.finish(result, "\n".join(lines))
