"""The commands for a robot's folder."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.output import JsonOption, reporting
from sim2wire.cli.workstation import TaskArgument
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


def check(task: TaskArgument, as_json: JsonOption = False) -> None:
    """Find the mistakes in a robot's folder, and show what its actor will see."""
    with reporting(as_json) as output:
        from sim2wire.analysis import check
        from sim2wire.cli.describing import describe_channels, span

        found = check(task)
        robot, width = found.robot, max(map(len, found.features))
        fitted = f"model      the figures in {found.identified} take the place of its own"
        lines = [
            f"robot      {robot.name} at {robot.rate_hz:g} Hz",
            *describe_channels(robot),
            *([fitted] if found.identified else []),
            f"reward     {' + '.join(found.reward_terms) or 'one term'}",
            f"The actor sees {len(found.features)} features, and a critic {found.privileged} more:",
            *(f"  {name:<{width}}  {span(bounds)}" for name, bounds in found.features.items()),
            "No mistakes found.",
        ]
        output.finish(vars(found) | {"robot": robot.model_dump(mode="json")}, "\n".join(lines))


def view(
    subject: Annotated[str, typer.Argument(metavar="ROBOT_RUN_OR_POLICY", help="What to show.")],
    task: Annotated[str | None, typer.Option(help="Play this robot, not the trained one.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Close after this long.")] = None,
    seed: Annotated[int, typer.Option(help="Seeds the episodes.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Show a robot, or a policy at work, in MuJoCo's viewer."""
    with reporting(as_json) as output:
        from sim2wire.analysis import view

        output.finish(view(subject, task=task, seconds=seconds, seed=seed), "")
