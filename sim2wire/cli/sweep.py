"""The `sweep` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import (
    JsonOption,
    SetOption,
    StepsOption,
    TaskArgument,
    parse_steps,
)
from sim2wire.cli.output import reporting

_MAX_TRIALS_SHOWN = 10


def sweep(
    task: TaskArgument,
    algo: Annotated[str | None, typer.Option(help="As for `train`.")] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW..HIGH|A/B/C", help="Search over a setting."),
    ] = None,
    settings: SetOption = None,
    steps: StepsOption = None,
    trials: Annotated[int | None, typer.Option(help="How many to try.", show_default="20")] = None,
    seeds: Annotated[int | None, typer.Option(help="For each trial.", show_default="3")] = None,
    seed: Annotated[int | None, typer.Option(help="The first.", show_default="0")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Trials at once, a core each.", show_default="every core")
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join this Ray cluster.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The sweep's folder.", show_default="a new one in runs/")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the one in --out.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Train many seeds and settings, here or on a Ray cluster, and rank them."""
    with reporting(as_json) as output:
        space, given = parse_pairs("--vary", vary), parse_pairs("--set", settings)
        from sim2wire.sweep import sweep

        result = sweep(
            task,
            algo=algo,
            vary=space,
            settings=given,
            steps=parse_steps(steps),
            trials=trials,
            seeds=seeds,
            seed=seed,
            workers=workers,
            address=address,
            out=out,
            resume=resume,
        )
        rows = [
            {
                **{
                    x: f"{y:.3g}" if isinstance(y, float) else str(y)
                    for x, y in each.settings.items()
                },
                "score": ("" if each.score is None else f"{each.score:.4g}")
                + ("" if each.margin is None else f" ± {each.margin:.3g}"),
                "seeds": str(len(each.scores)),
                "outcome": each.outcome,
            }
            for each in result.trials[:_MAX_TRIALS_SHOWN]
        ]
        lines = [format_table(rows), f"The table is {result.table}, and the plot {result.plot}."]
        if result.config:
            lines.append(shlex.join(["sim2wire", "train", task, "--config", str(result.config)]))
        output.finish(
            result, "\n".join(lines), None if result.config else "No trial finished every seed."
        )
