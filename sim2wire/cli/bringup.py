"""The commands that move a new robot gently, to check and measure it. They run on the board."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.board import CalibrationOption, PolicyArgument, PortsOption, YesOption, summarise
from sim2wire.cli.output import JsonOption, reporting
from sim2wire.spec.interrupts import StopRequest

RecordOption = Annotated[float, typer.Option("--seconds", help="How long to record.")]


def preflight(
    policy: PolicyArgument,
    port: PortsOption,
    calibration: CalibrationOption = None,
    yes: YesOption = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Write cures to the calibration without asking.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Nudge each actuator, and name any wrong sign, scale, zero or wire."""
    with reporting(as_json) as output:
        from sim2wire.runtime import preflight

        result = preflight(
            policy, port, calibration=calibration, yes=yes, fix=fix, stop=StopRequest()
        )
        lines = [f"{each.problem}\n  {each.cure}" for each in result.findings]
        if result.passed:
            lines = ["It passed.", *(f"  Nudges can't tell {each}." for each in result.unchecked)]
        elif result.calibration:
            lines.append(f"The cure is in {result.calibration}; run the preflight again.")
            lines.append("Any earlier calibration is beside it, as .previous.json.")
        elif any(each.fixable for each in result.findings):
            lines.append("With --fix, or at a terminal, it can write that to the calibration.")
        unfinished = f"It didn't finish: {result.stopped_by}." if result.stopped_by else None
        failure = None if result.passed else result.fault or unfinished or "The preflight failed."
        output.finish(result, "\n".join(lines), failure)


def excite(
    policy: PolicyArgument,
    port: PortsOption,
    log: Annotated[Path, typer.Option(help="A new .mcap file, for `identify`.")],
    calibration: CalibrationOption = None,
    seconds: RecordOption = 40,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Move a robot gently, and record how it answers."""
    with reporting(as_json) as output:
        from sim2wire.runtime import excite

        options = {"calibration": calibration, "yes": yes, "log": log, "stop": StopRequest()}
        result = excite(policy, port, seconds=seconds, **options)
        output.finish(result, summarise(result), result.fault)
