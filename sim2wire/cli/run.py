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
    YesOption,
)
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_run
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import command_stop_request


def run(
    policy: PolicyArgument,
    port: PortsOption,
    calibration: CalibrationOption = None,
    seconds: Annotated[float | None, typer.Option(help="Stop after this many seconds.")] = None,
    setpoints: Annotated[
        list[str] | None,
        typer.Option(
            "--setpoint",
            metavar="NAME=VALUE",
            help="Set what the policy is asked to do, as in speed=0.2 or target=0.2,0,0.1. May be "
            "repeated.",
        ),
    ] = None,
    steer: Annotated[
        bool,
        typer.Option(
            "--steer",
            help="Read new setpoints from standard input while running, as lines such as "
            "`speed=0.2 turn=0`.",
        ),
    ] = False,
    yes: YesOption = False,
    no_preflight: Annotated[
        bool,
        typer.Option(
            "--no-preflight",
            help="Skip the preflight, even if this robot has never passed one. Wiring mistakes "
            "then go unchecked.",
        ),
    ] = False,
    arm_on_signal: Annotated[
        bool,
        typer.Option(
            "--arm-on-signal",
            help="Wait for the signal SIGUSR1 before arming, instead of asking. Use this in a "
            "service.",
        ),
    ] = False,
    at_rest: AtRestOption = False,
    allow_low_success: Annotated[
        bool,
        typer.Option(
            "--allow-low-success",
            help="Allow a policy on real hardware even if its success rate in simulation is under "
            "50%.",
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Read the sensors and run the policy, but never arm the motors."
        ),
    ] = False,
    log: LogOption = None,
    no_log: Annotated[bool, typer.Option("--no-log", help="Don't record a log.")] = False,
    provider: ProviderOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Control a robot with a policy, over a serial port.

    The command connects, describes what it is about to do, and asks before it arms (enables the
    motors). If the robot has not passed a preflight yet, it does one first. It then runs the policy
    and records a log, until you press Ctrl-C, --seconds have passed, or a fault stops it.
    """
    if arm_on_signal:
        # By default these signals kill a process, so ignore any that arrive before we wait for one.
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
    with reporting(as_json) as output:
        from sim2wire.runtime import run

        if log and no_log:
            raise InputError("--log and --no-log contradict each other. Give only one of them.")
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
            stop=command_stop_request(),
        )
        output.finish(result, describe_run(result, armed=not dry_run), result.fault)
