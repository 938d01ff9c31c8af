"""The commands that close the gap to a real robot."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.terminal import escape_controls
from sim2wire.cli.board import AtRestOption, CalibrationOption, PolicyArgument, YesOption
from sim2wire.cli.bringup import RecordOption
from sim2wire.cli.describing import describe_success, limit_rows
from sim2wire.cli.output import JsonOption, as_table, reporting

RobotOption = Annotated[
    str | None, typer.Option("--task", help="The robot's folder.", show_default="the trained one")
]


def stress(
    policy: PolicyArgument,
    episodes: Annotated[int, typer.Option(help="At each level of each factor.")] = 30,
    seed: Annotated[int, typer.Option(help="Seeds the episodes.")] = 0,
    task: RobotOption = None,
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
            as_table(rows),
            f"Each limit was measured over {found.episodes_at_limits} episodes.",
            f"In a tick, each command changes by this share of its range: {chatter}.",
            f"The limits are now in {found.policy}, and the plot is {found.plot}.",
        ]
        output.finish(found, "\n".join(lines))


def report(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="An .mcap file from `run`.")],
    page: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="LOG.html, here"),
    ] = None,
    task: RobotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a page on a run: its signals, the model's prediction, and why it may have failed."""
    with reporting(as_json) as output:
        from sim2wire.analysis import report

        result = report(log, page, task=task)
        causes = [f"{rank}. {each.claim}" for rank, each in enumerate(result.causes[:3], 1)]
        lines = [*result.notes, *(causes or ["Nothing stands out."]), f"The page is {result.page}."]
        output.finish(result, "\n".join(map(escape_controls, lines)))


def identify(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="LOG... | POLICY", help="Logs; or with --port, a policy."),
    ],
    port: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PORT", help="Record a log here, as `excite` does."),
    ] = None,
    task: RobotOption = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write to a copy of the robot, here.", show_default="the robot's folder"),
    ] = None,
    calibration: CalibrationOption = None,
    seconds: RecordOption = 40,
    yes: YesOption = False,
    at_rest: AtRestOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit the model's delay, motors and joints to a real robot, for `train` to take up."""
    with reporting(as_json) as output:
        from sim2wire.analysis import identify

        recording = {"calibration": calibration, "seconds": seconds, "yes": yes, "at_rest": at_rest}
        found = identify(sources, port=port, task=task, out=out, **recording)
        rows = [
            {
                "parameter": each.name,
                "model": f"{each.model:.3g}",
                "found": f"{each.value:.3g}",
                "margin": f"± {each.margin:.2g}" + ("" if each.pinned else "  not pinned down"),
            }
            for each in found.parameters
        ]
        errors = [
            {"held-out error": name, "before": f"{before:.2g}", "after": f"{after:.2g}"}
            for name, (before, after) in found.held_out_error.items()
        ]
        path = str(found.folder) if len(found.folder.parts) != 1 else f"./{found.folder}"
        output.finish(
            found,
            f"{as_table(rows)}\n\n{as_table(errors)}\n\nThese figures assume that the "
            "model's masses are right, which a log can't check.\n"
            f"Next: sim2wire train {shlex.quote(path)} --init RUN",
        )
