"""The `run` command."""

import signal
from typing import Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.options import (
    AtRestOption,
    CalibrationOption,
    JsonOption,
    LogOption,
    PolicyArgument,
    PortsOption,
    ProviderOption,
    SetpointOption,
    YesOption,
)
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_run
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import stop_request_for_a_command


def run(
    policy: PolicyArgument,
    port: PortsOption,
    calibration: CalibrationOption = None,
    seconds: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    setpoints: SetpointOption = None,
    steer: Annotated[
        bool, typer.Option("--steer", help="Take new setpoints from lines on standard input.")
    ] = False,
    yes: YesOption = False,
    no_preflight: Annotated[
        bool, typer.Option("--no-preflight", help="Skip it, even on a device that is new.")
    ] = False,
    arm_on_signal: Annotated[
        bool, typer.Option("--arm-on-signal", help="Arm on SIGUSR1, in place of asking.")
    ] = False,
    at_rest: AtRestOption = False,
    allow_low_success: Annotated[
        bool,
        typer.Option(
            "--allow-low-success",
            help="Run a policy on real hardware even if its success in simulation is under 50%.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read and infer, but never arm.")
    ] = False,
    log: LogOption = None,
    no_log: Annotated[bool, typer.Option("--no-log", help="Record nothing.")] = False,
    provider: ProviderOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Drive a robot with a policy, over a serial port."""
    if arm_on_signal:
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)  # One that came too soon would kill us.
    with reporting(as_json) as output:
        from sim2wire.runtime import run

        if log and no_log:
            raise InputError("--log and --no-log contradict each other; give only one.")
        result = run(
            policy,
            port,
            calibration=calibration,
            seconds=seconds,
            setpoints=parse_pairs("--setpoint", setpoints),
            steer=steer,
            yes=yes,
            arm_on_signal=arm_on_signal,
            at_rest=at_rest,
            allow_low_success=allow_low_success,
            dry_run=dry_run,
            preflight=not no_preflight,
            log=log or not no_log,
            provider=provider,
            stop=stop_request_for_a_command(),
        )
        output.finish(result, describe_run(result, armed=not dry_run), result.fault)
