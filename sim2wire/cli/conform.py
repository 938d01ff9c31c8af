"""The `conform` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, LogOption, PortOption, YesOption
from sim2wire.cli.output import reporting
from sim2wire.spec.robot import DEFAULT_BAUD


def conform(
    port: PortOption,
    baud: Annotated[
        int,
        typer.Option(min=300, help="The port's baud rate. Give this if robot.toml sets `baud`."),
    ] = DEFAULT_BAUD,
    yes: YesOption = False,
    log: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a microcontroller follows the wire protocol.

    Run this after you upload or change the firmware. It tests rules such as arming, stopping and
    the watchdog. It arms the device, but nothing should move: it commands zero effort, and tells
    each position actuator to stay where it is.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import conform

        result = conform(port, baud=baud, yes=yes, log=log or True)
        lines = [
            f"FAILED  {rule}: {problem}" if problem else f"ok      {rule}"
            for rule, problem in result.checks.items()
        ]
        failure = None
        if not result.conforms:
            failure = (
                f"The device {result.device} does not follow the wire protocol, so it may not stop "
                "safely. Fix its firmware before you run a policy on it."
            )
        output.finish(result, "\n".join(lines), failure)
