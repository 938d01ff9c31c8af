"""The commands that close the gap to a real robot."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.board import CalibrationOption, PolicyArgument, YesOption
from sim2wire.cli.bringup import RecordOption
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
    """Find how much delay, noise and mismatch a policy bears, and store that in its file."""
    with reporting(as_json) as output:
        from sim2wire.analysis import stress

        found = stress(policy, episodes=episodes, seed=seed, task=task, plot=plot)
        if not found.limits:
            failure = (
                f"It succeeds in only {found.success:.0%} of episodes unstressed; train it more."
            )
            output.finish(found, "", failure)
        rows = [
            {
                "factor": name,
                "from": f"{low:.3g}" + " or less" * (low == found.tried[name][0]),
                "to": f"{high:.3g}" + " or more" * (high == found.tried[name][1]),
            }
            for name, (low, high) in found.limits.items()
        ]
        chatter = ", ".join(f"{name} {share:.1%}" for name, share in found.chatter.items())
        output.finish(
            found,
            f"It succeeds in {found.success:.0%} of episodes, and nearly as often within:\n"
            f"{as_table(rows)}\nA tick changes commands by this much of range: {chatter}.\n"
            f"The limits are now in {found.policy}, and the plot is {found.plot}.",
        )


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
        # A log's text must not drive the terminal.
        output.finish(result, "\n".join("".join(filter(str.isprintable, x)) for x in lines))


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
    as_json: JsonOption = False,
) -> None:
    """Fit the model's delay, motors and joints to a real robot, for `train` to take up."""
    with reporting(as_json) as output:
        from sim2wire.analysis import identify

        recording = {"calibration": calibration, "seconds": seconds, "yes": yes}
        found = identify(sources, port=port, task=task, out=out, **recording)
        rows = [
            {
                "parameter": each.name,
                "model": f"{each.model:.3g}",
                "found": f"{each.value:.3g}",
                "margin": f"± {each.margin:.2g}" + "  not pinned down" * (not each.pinned),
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
            f"{as_table(rows)}\n\n{as_table(errors)}\n\nAll scale with the model's masses, "
            f"which motion can't tell. Next: sim2wire train {shlex.quote(path)} --init RUN",
        )
