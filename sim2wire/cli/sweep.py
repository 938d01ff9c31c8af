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
    algo: Annotated[
        str | None,
        typer.Option(help="The algorithm. The choices and the default are those of `train`."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=LOW..HIGH|A/B/C",
            help="Search a setting over a range (gamma=0.9..0.99) or a list of choices "
            "(batch_size=64/256). May be repeated.",
        ),
    ] = None,
    settings: SetOption = None,
    steps: StepsOption = None,
    trials: Annotated[
        int | None, typer.Option(help="Try this many combinations of settings.", show_default="20")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Train each trial with this many seeds.", show_default="3")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(help="The first seed. The others count up from it.", show_default="0"),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            help="Run this many trials at once, each on one core.", show_default="one for each core"
        ),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Run the trials on the Ray cluster at this address."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write the sweep to this folder.", show_default="a new folder in runs/"),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the sweep in --out.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search for the best training settings, in parallel.

    Use this to tune an algorithm. Each trial picks values for the settings in --vary and trains
    with several seeds, on this computer or on a Ray cluster. The sweep ranks the trials, and saves
    the best settings for `train --config`.
    """
    with reporting(as_json) as output:
        space = parse_pairs("--vary", vary)
        given = parse_pairs("--set", settings)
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
                    key: f"{value:.3g}" if isinstance(value, float) else str(value)
                    for key, value in each.settings.items()
                },
                "score": ("" if each.score is None else f"{each.score:.4g}")
                + ("" if each.margin is None else f" ± {each.margin:.3g}"),
                "seeds": str(len(each.scores)),
                "outcome": each.outcome,
            }
            for each in result.trials[:_MAX_TRIALS_SHOWN]
        ]
        lines = [
            format_table(rows),
            f"The full table is {result.table}, and the plot is {result.plot}.",
        ]
        failure = None
        if result.config:
            command = shlex.join(["sim2wire", "train", task, "--config", str(result.config)])
            lines += ["To train with the best settings, run:", command]
        else:
            failure = "No trial finished all of its seeds, so there are no best settings."
        output.finish(result, "\n".join(lines), failure)
