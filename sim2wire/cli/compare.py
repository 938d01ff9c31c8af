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
        typer.Option(metavar="NAME[:KEY=VALUE]...", help="A method; give one for each."),
    ],
    seeds: Annotated[int, typer.Option(help="How many runs of each.")] = 5,
    seed: Annotated[int, typer.Option(help="The first run's seed.")] = 0,
    steps: StepsOption = None,
    until: UntilOption = None,
    device: DeviceOption = "auto",
    settings: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for it all.", show_default="a new one in runs/")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train several methods over several seeds, and tabulate and plot their scores."""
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
