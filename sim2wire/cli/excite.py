"""The `excite` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import (
    AtRestOption,
    CalibrationOption,
    JsonOption,
    PolicyArgument,
    PortsOption,
    RecordingSecondsOption,
    YesOption,
)
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_run
from sim2wire.spec.interrupts import command_stop_request


def excite(
    policy: PolicyArgument,
    port: PortsOption,
    log: Annotated[Path, typer.Option(help="Record the log in this new .mcap file.")],
    calibration: CalibrationOption = None,
    seconds: RecordingSecondsOption = 40,
    yes: YesOption = False,
    at_rest: AtRestOption = False,
    as_json: JsonOption = False,
) -> None:
    """Move a robot gently, and record a log for `identify`.

    The command drives the actuators with small waves, and records the sensors' response. It uses
    only the policy file's description of the robot, so any policy for that robot will do. The robot
    will move, so give it room.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import excite

        result = excite(
            policy,
            port,
            seconds=seconds,
            at_rest=at_rest,
            calibration=calibration,
            yes=yes,
            log=log,
            stop=command_stop_request(),
        )
        output.finish(result, describe_run(result), result.fault)
