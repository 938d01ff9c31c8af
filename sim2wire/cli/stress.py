"""The `stress` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import EpisodeSeedOption, JsonOption, PolicyArgument, RobotFolderOption
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_success, limit_rows


def stress(
    policy: PolicyArgument,
    episodes: Annotated[
        int, typer.Option(help="Run this many episodes at each level of each factor.")
    ] = 30,
    seed: EpisodeSeedOption = 0,
    task: RobotFolderOption = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            help="Save the plot to this .png or .svg file.", show_default="POLICY.stress.png"
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how much delay, noise and mismatch a policy tolerates.

    Run this before you try a policy on hardware. It simulates the policy at several levels of each
    factor, such as delay or mass, and finds the limits within which the policy still works. It
    plots the results, and stores the limits in the policy file.
    """
    with reporting(as_json) as output:
        from sim2wire.analysis import stress

        found = stress(policy, episodes=episodes, seed=seed, task=task, plot=plot)
        success = describe_success(found.success, found.judged_by)
        if not found.limits:
            failure = (
                f"Even without stress, only {success}. No limits were stored in {policy}. "
                "Train the policy further."
            )
            output.finish(found, "", failure)
        rows = limit_rows(found.limits, found.success_at_limits)
        for row, (name, limits) in zip(rows, found.limits.items(), strict=True):
            # A limit at the end of the range that was tried may understate the real one.
            pairs = zip(limits, found.tried[name], strict=True)
            ends = [f"{limit:.3g}" for limit, tried in pairs if limit and limit == tried]
            row[""] = f"not tested beyond {' or '.join(ends)}" if ends else ""
        chatter = ", ".join(f"{name} {fraction:.1%}" for name, fraction in found.chatter.items())
        lines = [
            f"Without stress, {success}. The policy does nearly as well within these limits:",
            format_table(rows),
            f"Each limit was measured over {found.episodes_at_limits} episodes.",
            f"Chatter (a command's RMS change per tick, relative to its range): {chatter}.",
            f"The limits are now stored in {found.policy}, and the plot is {found.plot}.",
        ]
        output.finish(found, "\n".join(lines))
