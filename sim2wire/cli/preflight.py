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
from sim2wire.spec.interrupts import stop_request_for_a_command


def preflight(
    policy: PolicyArgument,
    port: PortsOption,
    calibration: CalibrationOption = None,
    yes: YesOption = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Write cures to the calibration without asking.")
    ] = False,
    at_rest: AtRestOption = False,
    confirm_again: Annotated[
        bool,
        typer.Option("--confirm-again", help="After rewiring: ask again what you once confirmed."),
    ] = False,
    log: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Nudge each actuator, and name any wrong sign, scale, zero or wire."""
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
            stop=stop_request_for_a_command(),
        )
        lines = [f"{each.problem}\n  {each.cure}" for each in result.findings]
        failure: str | None = "The preflight failed."
        if result.passed:
            lines, failure = ["It passed."], None
        elif result.stopped_by:
            failure = result.fault or f"It didn't finish: {result.stopped_by}."
        elif result.unchecked:
            lines = ["The nudges found no mistake, but they can't measure:"]
            lines += [f"  {each}" for each in result.unchecked]
            failure = f"The wiring is not checked. {CONFIRM_AT_A_TERMINAL}"
        elif result.calibration:
            lines.append(f"The cure is in {result.calibration}; run the preflight again.")
        elif any(each.fixable for each in result.findings):
            lines.append("With --fix, or at a terminal, it can write that to the calibration.")
        if result.log:
            lines.append(f"The log is {result.log}.")
        output.finish(result, "\n".join(lines), failure)
