"""The `stress` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import JsonOption, PolicyArgument, RobotFolderOption
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_success, limit_rows


def stress(
    policy: PolicyArgument,
    episodes: Annotated[int, typer.Option(help="At each level of each factor.")] = 30,
    seed: Annotated[int, typer.Option(help="Seeds the episodes.")] = 0,
    task: RobotFolderOption = None,
    plot: Annotated[
        Path | None, typer.Option(help="A .png or .svg.", show_default="POLICY.stress.png")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find how much delay, noise and mismatch a policy tolerates, and store that in its file."""
    with reporting(as_json) as output:
        from sim2wire.analysis import stress

        found = stress(policy, episodes=episodes, seed=seed, task=task, plot=plot)
        success = describe_success(found.success, found.judged_by)
        if not found.limits:
            failure = f"With no stress, only {success}. Train it more. {policy} was not changed."
            output.finish(found, "", failure)
        rows = limit_rows(found.limits, found.success_at_limits)
        for row, (name, limits) in zip(rows, found.limits.items(), strict=True):
            ends = [x for x, y in zip(limits, found.tried[name], strict=True) if x and x == y]
            row[""] = ""
            if ends:
                row[""] = f"not tried past {' or '.join(f'{end:.3g}' for end in ends)}"
        chatter = ", ".join(f"{name} {share:.1%}" for name, share in found.chatter.items())
        lines = [
            f"With no stress, {success}. It does nearly as well within these limits:",
            format_table(rows),
            f"Each limit was measured over {found.episodes_at_limits} episodes.",
            f"In a tick, each command changes by this share of its range: {chatter}.",
            f"The limits are now in {found.policy}, and the plot is {found.plot}.",
        ]
        output.finish(found, "\n".join(lines))
