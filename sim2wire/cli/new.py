"""The `new` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.formatting import format_count, format_folder_argument
from sim2wire.cli.options import (
    JsonOption,
)
from sim2wire.cli.output import reporting
from sim2wire.spec.errors import InputError


def new(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder to create. It must be new or empty.")
    ],
    model: Annotated[
        Path,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="The robot's model, as an MJCF or URDF file. The file is not changed.",
        ),
    ],
    servos: Annotated[
        str | None,
        typer.Option(
            help="Make every joint a bus servo of this model, such as STS3215.",
            show_default="no bus servos; a microcontroller drives the joints",
        ),
    ] = None,
    drive: Annotated[
        str | None,
        typer.Option(
            help="Replace the model's actuators with this kind: position, velocity, torque or "
            "voltage.",
            show_default="keep the model's actuators",
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            help="Say whether the robot's base is fixed or floating.",
            show_default="inferred from the model",
        ),
    ] = None,
    tip: Annotated[
        str | None,
        typer.Option(
            help="Use this site or body as the end effector in a reaching task.",
            show_default="the end of the longest chain",
        ),
    ] = None,
    rest: Annotated[
        list[str] | None,
        typer.Option(
            metavar="JOINT=ANGLE",
            help="Set a joint's position in the rest pose, in rad (or m for a sliding joint). May "
            "be repeated.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a robot's folder from an MJCF or URDF model.

    Use this to start on a robot of your own. The folder gets a robot.toml that names the sensors
    and actuators, a copy of the model, a first task and a test. Then run `check` on it.
    """
    with reporting(as_json) as output:
        # `parse_pairs` won't do here: a joint's name may contain any character, even = or -.
        pairs = [text.rpartition("=") for text in rest or []]
        if not all(name for name, _, _ in pairs):
            raise InputError("--rest takes JOINT=ANGLE, as in --rest elbow=0.5.")
        from sim2wire.scaffold import new

        angles = {name: angle for name, _, angle in pairs}
        made = new(folder, model, servos=servos, drive=drive, base=base, tip=tip, rest=angles)
        path = format_folder_argument(folder)
        motors = format_count(len(made.joints), "motor")
        mounting = "floating" if made.floating else "fixed"
        lines = [
            f"Created {folder}: a robot with {motors} on a {mounting} base. "
            f"Its first task is to {made.goal}.",
            *made.advice,
            f"Read its robot.toml, and then run: sim2wire check {path} && sim2wire train {path}",
        ]
        output.finish(made, "\n".join(lines))
