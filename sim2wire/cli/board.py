"""The commands of the base install, which must never import torch."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.output import JsonOption, reporting
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import stop_request_for_a_command

if TYPE_CHECKING:
    from sim2wire.runtime import RunResult

PolicyArgument = Annotated[Path, typer.Argument(metavar="POLICY", help="A policy's .onnx file.")]

CalibrationOption = Annotated[
    Path | None, typer.Option(help="A calibration file.", show_default="the one `calibrate` stored")
]
PortsOption = Annotated[
    list[str],
    typer.Option(
        "--port", metavar="[NAME=]PORT", help="Such as /dev/ttyACM0; name each of several."
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", help="Arm without asking.")]
AtRestOption = Annotated[
    bool,
    typer.Option("--at-rest", help="The robot is in its rest pose now: zero its encoders there."),
]
LogOption = Annotated[
    Path | None,
    typer.Option(help="A new .mcap file.", show_default="in ~/.local/state/sim2wire/logs"),
]
SetpointOption = Annotated[
    list[str] | None,
    typer.Option("--setpoint", metavar="NAME=VALUE", help="Such as speed=0.2 or target=0.2,0,0.1."),
]
ProviderOption = Annotated[str, typer.Option(help="Where onnxruntime runs: cpu, cuda or tensorrt.")]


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
        output.finish(result, summarise(result, armed=not dry_run), result.fault)


def summarise(result: "RunResult", *, armed: bool = True) -> str:
    lines = [
        f"Ran {result.ticks} ticks and missed {result.missed}; stopped by: {result.stopped_by}."
    ]
    if result.ticks and armed and not result.stop_confirmed:
        lines.append(
            "A device did not confirm the stop. Its motors may still have torque: cut the power."
        )
    if result.damaged:
        lines.append(f"{result.damaged} damaged frames were thrown away.")
    if monitor := [f"{name} for {ticks}" for name, ticks in result.out_of_range.items()]:
        lines.append(f"Inputs were outside their range in training: {', '.join(monitor)} ticks.")
    if result.log or result.log_problem:
        lines.append(result.log_problem or f"The log is {result.log}.")
    return "\n".join(lines)


def replay(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="An .mcap file from `run`.")],
    policy: PolicyArgument,
    as_json: JsonOption = False,
) -> None:
    """Put a log's readings through a policy, and compare the commands."""
    with reporting(as_json) as output:
        from sim2wire.runtime import replay

        result = replay(log, policy)
        lines = [f"The policy reproduces all {result.ticks} logged commands."]
        if not result.reproduced:
            lines = [
                f"Over {result.ticks} ticks it differs from tick {result.first_different_tick} on:"
            ]
            lines += [
                f"  {name}: by {each.rms:.3g} RMS, and by {each.largest:.3g} at tick {each.at_tick}"
                + (f" (in {each.unit})" if each.unit else "")
                for name, each in result.differences.items()
            ]
        if result.cut_short:
            lines.append("The log is cut short, and was used as far as it goes.")
        output.finish(result, "\n".join(lines))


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
