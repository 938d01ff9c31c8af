"""The `doctor` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import CalibrationOption, JsonOption, ProviderOption
from sim2wire.cli.output import reporting


def doctor(
    policy: Annotated[
        Path | None, typer.Argument(metavar="[POLICY]", help="The policy that the link is for.")
    ] = None,
    port: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]PORT", help="Open it, and measure its link.")
    ] = None,
    calibration: CalibrationOption = None,
    baud: Annotated[
        int | None, typer.Option(min=300, show_default="the policy's, or 500000")
    ] = None,
    provider: ProviderOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Find what on this computer or its link would spoil a run. It never arms."""
    with reporting(as_json) as output:
        from sim2wire.runtime import doctor

        found = doctor(policy, port=port, calibration=calibration, baud=baud, provider=provider)
        lines = [f"port     {name}: {what}" for name, what in found.ports.items()] or [
            "No serial ports."
        ]
        if found.device:
            lines.append(f"device   {found.device}")
        lines += [f"printed  {line}" for line in found.device_text]
        if link := found.link:
            inference = f", policy {link.inference_s * 1000:.2g} ms" if policy else ""
            lines.append(
                f"link     round trip {link.round_trip_s * 1000:.3g} ms{inference}: "
                f"up to {link.highest_rate_hz:.0f} Hz"
            )
        for each in found.problems:
            lines += [
                f"{'advice' if each.advice else 'PROBLEM':<8} {each.problem}",
                f"{'':<8} {each.cure}",
            ]
        if found.healthy:
            lines.append("No problems found." + ("" if port else " Add --port to test a link."))
        output.finish(found, "\n".join(lines), None if found.healthy else "doctor found problems.")
