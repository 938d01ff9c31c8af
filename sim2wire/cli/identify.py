"""The `identify` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_folder_argument, format_table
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
        typer.Argument(
            metavar="LOG... | POLICY",
            help="One or more log files or, with --port, one policy file.",
        ),
    ],
    port: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PORT",
            help="Move the robot on this serial port to record a log. If the robot has several "
            "devices, repeat this as NAME=PORT for each.",
        ),
    ] = None,
    task: RobotFolderOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="Copy the robot to this new folder, and write the result there.",
            show_default="the robot's own folder, or a copy in runs/ for a bundled robot or a "
            "mock's log",
        ),
    ] = None,
    calibration: CalibrationOption = None,
    seconds: RecordingSecondsOption = 40,
    yes: YesOption = False,
    at_rest: AtRestOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit the simulation model to logs from the real robot.

    Use this when a policy works in simulation but not on the robot. It estimates the delay and the
    parameters of the motors and joints, and writes them to identified.toml in the robot's folder.
    Then train again, or fine-tune with `train --init`.

    With --port, it first moves the robot to record a log, as `excite` does. The options
    --calibration, --seconds, --yes and --at-rest apply only to that recording.
    """
    with reporting(as_json) as output:
        from sim2wire.analysis import identify

        recording = {"calibration": calibration, "seconds": seconds, "yes": yes, "at_rest": at_rest}
        found = identify(sources, port=port, task=task, out=out, **recording)
        rows = [
            {
                "parameter": each.name,
                "model": f"{each.model:.3g}",
                "fitted": f"{each.value:.3g}",
                "margin": f"± {each.margin:.2g}" + ("" if each.pinned else "  not pinned down"),
            }
            for each in found.parameters
        ]
        errors = [
            {"held-out error": name, "before": f"{before:.2g}", "after": f"{after:.2g}"}
            for name, (before, after) in found.held_out_error.items()
        ]
        lines = [
            format_table(rows),
            "",
            format_table(errors),
            "",
            "These values assume that the model's masses are correct, which a log can't check.",
            "To fine-tune an earlier training run on the fitted model, run: "
            f"sim2wire train {format_folder_argument(found.folder)} --init RUN",
        ]
        output.finish(found, "\n".join(lines))
