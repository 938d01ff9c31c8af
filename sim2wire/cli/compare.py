"""The `compare` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import (
    DeviceOption,
    JsonOption,
    SetOption,
    StepsOption,
    TaskArgument,
    UntilOption,
    parse_steps,
)
from sim2wire.cli.output import reporting


def compare(
    task: TaskArgument,
    algo: Annotated[
        list[str],
        typer.Option(
            metavar="NAME[:KEY=VALUE]...",
            help="A method to compare: an algorithm with any settings of its own, as in "
            "dqn:double=false. Repeat this for each method.",
        ),
    ],
    seeds: Annotated[int, typer.Option(help="Train each method with this many seeds.")] = 5,
    seed: Annotated[int, typer.Option(help="The first seed. The others count up from it.")] = 0,
    steps: StepsOption = None,
    until: UntilOption = None,
    device: DeviceOption = "auto",
    settings: SetOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="Write the runs, the table and the plot to this folder.",
            show_default="a new folder in runs/",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare training algorithms over several seeds.

    Use this to choose an algorithm for a task. It trains each method once for each seed, one run at
    a time, and then prints a table of their scores and plots their learning curves. To search for
    good settings, use `sweep`.
    """
    with reporting(as_json) as output:
        given = parse_pairs("--set", settings)
        from sim2wire.analysis import compare

        result = compare(
            task,
            algo,
            seeds=seeds,
            seed=seed,
            steps=parse_steps(steps),
            until=until,
            device=device,
            settings=given,
            out=out,
        )
        rows = [
            {
                "method": each.method,
                "last score": f"{each.score:.4g}"
                + ("" if each.margin is None else f" ± {each.margin:.3g}"),
                "best score": f"{each.best_score:.4g}",
                **({} if until is None else {"reached": f"{each.reached} of {each.runs}"}),
                "steps": f"{each.steps:,.0f}",
                "seconds": f"{each.train_seconds:.1f}",
            }
            for each in result.methods
        ]
        output.finish(
            result, f"{format_table(rows)}\nThe plot is {result.plot}.", "\n".join(result.failures)
        )
