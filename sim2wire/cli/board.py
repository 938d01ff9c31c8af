"""The commands of the base install, which must never import torch."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sim2wire.cli.output import JsonOption, reporting
from sim2wire.spec.interrupts import StopRequest

PolicyArgument = Annotated[Path, typer.Argument(metavar="POLICY", help="A policy's .onnx file.")]


def inspect(policy: PolicyArgument, as_json: JsonOption = False) -> None:
    """Self-test a policy file and show what it holds."""
    with reporting(as_json) as output:
        from sim2wire.runtime import inspect

        summary = inspect(policy)
        output.finish(summary, _describe(summary))


def run(
    policy: PolicyArgument,
    port: Annotated[str, typer.Option(help="The device's serial port, such as /dev/ttyACM0.")],
    seconds: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Arm without asking.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Drive a robot with a policy, over a serial port."""
    with reporting(as_json) as output:
        from sim2wire.runtime import run

        result = run(policy, port, seconds=seconds, yes=yes, stop=StopRequest())
        words = (
            f"Ran {result.ticks} ticks and missed {result.missed}; stopped by: {result.stopped_by}."
        )
        if result.ticks and not result.stop_confirmed:
            words += " The device didn't confirm the stop, so its watchdog must make it safe."
        output.finish(result, words, result.fault)


def _describe(summary: dict[str, Any]) -> str:
    robot, origin = summary["robot"], summary["provenance"]
    score = "" if origin["score"] is None else f", score {origin['score']:.1f}"
    lines = [
        f"robot      {robot['name']} at {robot['rate_hz']:g} Hz, {robot['baud']} baud, "
        f"watchdog {robot['watchdog_s'] * 1000:g} ms",
        f"trained    on {origin['task']} by {origin['algorithm']}, seed {origin['seed']}, "
        f"{origin['steps']:,} steps{score}",
    ]
    for role in ("sensor", "actuator"):
        for name, channel in robot[f"{role}s"].items():
            low, high = channel["range"]
            detail = channel["kind"] if role == "sensor" else f"safe state {channel['safe']}"
            span = f"{low:g} to {high:g} {channel['unit']}".rstrip()
            lines.append(f"{role:<10} {name}: {span}, {detail}")
    lines += [
        f"inputs     {', '.join(summary['inputs'])}",
        f"state      {len(summary['state_spans'])} values",
        f"self-test  {summary['self_test_steps']} steps passed on this computer",
        f"format     {summary['format']}, from sim2wire {origin['versions'].get('sim2wire')}",
    ]
    return "\n".join(lines)
