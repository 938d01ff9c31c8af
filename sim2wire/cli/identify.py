"""The `identify` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_table
from sim2wire.cli.options import (
    AtRestOption,
    CalibrationOption,
    JsonOption,
    RecordingSecondsOption,
    RobotFolderOption,
    YesOption,
)
from sim2wire.cli.output import reporting


def identify(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="LOG... | POLICY", help="Logs; or with --port, a policy."),
    ],
    port: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PORT", help="Record a log here, as `excite` does."),
    ] = None,
    task: RobotFolderOption = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write to a copy of the robot, here.", show_default="the robot's folder"),
    ] = None,
    calibration: CalibrationOption = None,
    seconds: RecordingSecondsOption = 40,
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
            f"{format_table(rows)}\n\n{format_table(errors)}\n\nThese figures assume that the "
            "model's masses are right, which a log can't check.\n"
            f"Next: sim2wire train {shlex.quote(path)} --init RUN",
        )
