"""The commands that set hardware up. They need only the base install."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.board import LogOption
from sim2wire.cli.output import JsonOption, as_table, reporting
from sim2wire.spec.robot import DEFAULT_BAUD

PortOption = Annotated[str, typer.Option(help="A serial port, such as /dev/ttyUSB0.")]


def firmware(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="furuta, a robot's folder, or a policy file.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The sketch's folder.", show_default="NAME_firmware")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write an Arduino sketch for a robot, or bring one up to date."""
    with reporting(as_json) as output:
        from sim2wire.firmware import firmware

        result = firmware(task, out)
        lines = [f"Wrote {', '.join(result.written)}." if result.written else "Nothing changed."]
        lines += [f"Kept your edits to {name}." for name in result.kept] + result.advice
        output.finish(result, "\n".join([*lines, f"The sketch is {result.sketch}."]))


def conform(
    port: PortOption,
    baud: Annotated[int, typer.Option(min=300, help="As in robot.toml.")] = DEFAULT_BAUD,
    yes: Annotated[bool, typer.Option("--yes", help="Arm without asking.")] = False,
    log: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a board keeps the wire protocol's rules, commanding only safe values."""
    with reporting(as_json) as output:
        from sim2wire.runtime import conform

        result = conform(port, baud=baud, yes=yes, log=log or True)
        lines = [
            f"FAILED  {rule}: {problem}" if problem else f"ok      {rule}"
            for rule, problem in result.checks.items()
        ]
        failure = None if result.conforms else f"{result.device} breaks the protocol."
        output.finish(result, "\n".join(lines), failure)


def scan(
    port: PortOption,
    family: Annotated[
        str | None, typer.Option(help="dynamixel or feetech.", show_default="both")
    ] = None,
    baud: Annotated[
        list[int] | None, typer.Option(help="A rate to try.", show_default="all of the family's")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the servos on a bus, and any id that two of them share. It only reads."""
    with reporting(as_json) as output:
        from sim2wire.runtime import scan

        result = scan(port, family=family, bauds=baud or ())
        rows = [
            {
                "id": str(each.id),
                "family": each.family,
                "baud": str(each.baud),
                "model": each.model or "?",
                "position": "?" if each.position is None else str(each.position),
                "": "shared by two or more" if each.duplicate else "",
            }
            for each in result.servos
        ]
        if not rows:
            output.finish(result, "", f"No servo answers on {port}; check their power and cable.")
        shared = " and ".join(map(str, result.duplicates))
        failure = f"Servos share the id {shared}; connect one at a time, and give each its own."
        output.finish(result, as_table(rows), failure if shared else None)


def calibrate(
    robot: Annotated[
        str, typer.Argument(metavar="ROBOT", help="A robot's folder or a policy file.")
    ],
    port: Annotated[
        list[str], typer.Option(metavar="[NAME=]PORT", help="The bus's port; name each of several.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A .json file.", show_default="where `run` finds it")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record each servo's zero, direction and range, as you move the joints by hand."""
    with reporting(as_json) as output:
        from sim2wire.runtime import calibrate

        result = calibrate(robot, port, out=out)
        rows = [
            {"joint": name, **{key: str(joint[key]) for key in ("zero", "direction", "range")}}
            for name, joint in result.joints.items()
        ]
        output.finish(result, f"{as_table(rows)}\nThe calibration is {result.file}.")
