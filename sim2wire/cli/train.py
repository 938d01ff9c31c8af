"""The `train` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.options import (
    DeviceOption,
    JsonOption,
    RunFolderOption,
    SetOption,
    StepsOption,
    TaskArgument,
    UntilOption,
    parse_steps,
)
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import (
    success_clause,
)
from sim2wire.spec.interrupts import StopRequest


def train(
    task: TaskArgument,
    algo: Annotated[
        str | None,
        typer.Option(
            help="ddpg, td3, sac, ppo, dqn, reinforce, actor-critic, a2c, a3c, acer, q-learning, "
            "sarsa, sarsa-lambda, value-iteration or policy-iteration.",
            show_default="robot.toml's; else ddpg, or ppo for discrete actions",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the run.", show_default="0")] = None,
    steps: StepsOption = None,
    until: UntilOption = None,
    device: DeviceOption = "auto",
    backend: Annotated[
        str, typer.Option(help="What steps the physics: auto, cpu or warp.")
    ] = "auto",
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML, as `sweep` writes.")
    ] = None,
    settings: SetOption = None,
    out: RunFolderOption = None,
    init: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Start from that run's weights and settings.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an earlier run.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Train a policy in simulation."""
    with reporting(as_json) as output:
        given = parse_pairs("--set", settings)
        from sim2wire.train import train

        result = train(
            task,
            algo=algo,
            seed=seed,
            steps=parse_steps(steps),
            until=until,
            device=device,
            backend=backend,
            config=config,
            settings=given,
            out=out,
            resume=resume,
            init=init,
            stop=StopRequest(),
        )
        if result.interrupted:
            command = shlex.join(["sim2wire", "train", task, "--out", str(result.run), "--resume"])
            output.finish(result, "", f"Stopped at {result.steps:,} steps; go on with: {command}")
        missed = "" if result.reached or until is None else f", short of {until:g}"
        summary = (
            f"The best score in {result.steps:,} steps and {result.train_seconds:.1f} s of "
            f"training was {result.score or 0:.1f}{missed}{success_clause(result.success)}. "
            f"The run is {result.run}."
        )
        if result.diverged:
            summary += f" Warp reset {result.diverged:,} diverged copies."
        output.finish(result, summary)
