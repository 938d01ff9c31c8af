"""The `new` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import (
    JsonOption,
)
from sim2wire.cli.output import reporting
from sim2wire.spec.errors import InputError


def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    model: Annotated[Path, typer.Option("--from", metavar="MODEL", help="An MJCF or URDF file.")],
    servos: Annotated[
        str | None,
        typer.Option(help="A bus servo, such as STS3215.", show_default="a microcontroller"),
    ] = None,
    drive: Annotated[
        str | None,
        typer.Option(help="position, velocity, torque or voltage.", show_default="the model's"),
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="fixed or floating.", show_default="as it looks")
    ] = None,
    tip: Annotated[
        str | None, typer.Option(help="The site or body to reach with.", show_default="the last")
    ] = None,
    rest: Annotated[
        list[str] | None, typer.Option(metavar="JOINT=ANGLE", help="In rad, for the rest pose.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a robot's folder, with a first task and a test, from a model."""
    with reporting(as_json) as output:
        # A joint's name may hold anything, even = or -.
        pairs = [text.rpartition("=") for text in rest or []]
        if not all(name for name, _, _ in pairs):
            raise InputError("--rest takes JOINT=ANGLE.")
        from sim2wire.scaffold import new

        angles = {name: angle for name, _, angle in pairs}
        made = new(folder, model, servos=servos, drive=drive, base=base, tip=tip, rest=angles)
        path = shlex.quote(str(folder) if len(folder.parts) != 1 else f"./{folder}")
        motors = f"{len(made.joints)} motor{'s' * (len(made.joints) > 1)}"
        mounting = "floating" if made.floating else "fixed"
        lines = [
            f"Made {folder}, with {motors} on a {mounting} base. Its first task is to {made.goal}.",
            *made.advice,
            f"Read its robot.toml, and then: sim2wire check {path} && sim2wire train {path}",
        ]
        output.finish(made, "\n".join(lines))
