"""The `doctor` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import CalibrationOption, JsonOption, ProviderOption
from sim2wire.cli.output import reporting


def doctor(
    policy: Annotated[
        Path | None,
        typer.Argument(
            metavar="[POLICY]",
            help="Also check that the computer and the link are suitable for this policy file.",
        ),
    ] = None,
    port: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PORT",
            help="Open this port and measure its link. Opening a port can reset the device. If the "
            "robot has several devices, repeat this as NAME=PORT for each.",
        ),
    ] = None,
    calibration: CalibrationOption = None,
    baud: Annotated[
        int | None,
        typer.Option(
            min=300, help="The port's baud rate.", show_default="the policy's baud rate, or 500000"
        ),
    ] = None,
    provider: ProviderOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Diagnose problems with this computer and its serial link.

    Run this on the robot's computer before the first run, or when a run can't connect or misses
    ticks. It lists the serial ports, and says how to fix each problem that it finds. It never arms
    the robot.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import doctor

        found = doctor(policy, port=port, calibration=calibration, baud=baud, provider=provider)
        lines = [f"port     {name}: {description}" for name, description in found.ports.items()]
        if not found.ports:
            lines.append("No serial ports were found.")
        if found.device:
            lines.append(f"device   {found.device}")
        lines += [f"printed  {line}" for line in found.device_text]
        if link := found.link:
            inference = f", policy {link.inference_s * 1000:.2g} ms" if policy else ""
            lines.append(
                f"link     round trip {link.round_trip_s * 1000:.3g} ms{inference}: "
                f"fast enough for up to {link.highest_rate_hz:.0f} Hz"
            )
        for each in found.problems:
            lines += [
                f"{'advice' if each.advice else 'PROBLEM':<8} {each.problem}",
                f"{'':<8} {each.cure}",
            ]
        if found.healthy:
            lines.append("No problems found." + ("" if port else " Add --port to test a link."))
        output.finish(
            found, "\n".join(lines), None if found.healthy else "The check found problems."
        )
