"""The `preflight` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import (
    AtRestOption,
    CalibrationOption,
    JsonOption,
    LogOption,
    PolicyArgument,
    PortsOption,
    YesOption,
)
from sim2wire.cli.output import reporting
from sim2wire.spec.interrupts import command_stop_request


def preflight(
    policy: PolicyArgument,
    port: PortsOption,
    calibration: CalibrationOption = None,
    yes: YesOption = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Write any fixes to the calibration without asking.")
    ] = False,
    at_rest: AtRestOption = False,
    confirm_again: Annotated[
        bool,
        typer.Option(
            "--confirm-again",
            help="Ask again about the directions that you confirmed earlier. Use this after "
            "rewiring.",
        ),
    ] = False,
    log: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the wiring by moving each actuator a little.

    Run this before the first run, and after any rewiring. It nudges each actuator and compares the
    sensors' response with the model's. It looks for a reversed, swapped or dead channel, and
    for a wrong scale or zero. The robot will move, so give it room.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import preflight
        from sim2wire.runtime.bringup.preflight.check import CONFIRM_AT_A_TERMINAL

        result = preflight(
            policy,
            port,
            calibration=calibration,
            yes=yes,
            fix=fix,
            at_rest=at_rest,
            confirm_again=confirm_again,
            log=log or True,
            stop=command_stop_request(),
        )
        lines = [f"{each.problem}\n  {each.cure}" for each in result.findings]
        failure: str | None = "The preflight failed."
        if result.passed:
            lines = ["The preflight passed."]
            failure = None
        elif result.stopped_by:
            failure = (
                result.fault or f"The preflight did not finish. Stopped by: {result.stopped_by}."
            )
        elif result.unchecked:
            lines = ["The preflight found no mistake, but it could not measure the following:"]
            lines += [f"  {each}" for each in result.unchecked]
            failure = f"Part of the wiring is not checked. {CONFIRM_AT_A_TERMINAL}"
        elif result.calibration:
            lines.append(f"The fix is saved in {result.calibration}. Run the preflight again.")
        elif any(each.fixable for each in result.findings):
            lines.append(
                "To save the fix in the calibration, run the preflight again with --fix, "
                "or at a terminal."
            )
        if result.log:
            lines.append(f"The log is {result.log}.")
        output.finish(result, "\n".join(lines), failure)
