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
            help="The algorithm: ddpg, td3, sac, ppo, dqn, reinforce, actor-critic, a2c, a3c, "
            "acer, q-learning, sarsa, sarsa-lambda, value-iteration or policy-iteration.",
            show_default="the one in robot.toml; otherwise ddpg, or ppo for discrete actions",
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The random seed for training.", show_default="0")
    ] = None,
    steps: StepsOption = None,
    until: UntilOption = None,
    device: DeviceOption = "auto",
    backend: Annotated[
        str,
        typer.Option(
            help=(
                "Simulate the physics with this back end: auto, cpu (MuJoCo) or warp (MuJoCo "
                "Warp, for a GPU)."
            )
        ),
    ] = "auto",
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Read training settings from this TOML file, such as the one that `sweep` writes.",
        ),
    ] = None,
    settings: SetOption = None,
    out: RunFolderOption = None,
    init: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN",
            help="Fine-tune: start a new run from this run's last weights and its settings.",
        ),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume",
            help="Continue the run in --out or, without --out, this task's latest run in runs/.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Train a policy in simulation.

    The result is a training run: a folder with the settings, checkpoints and learning curves. Score
    it with `eval`, and turn it into a policy file with `export`. Ctrl-C saves a checkpoint, and
    --resume continues from it.
    """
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
            failure = f"Training stopped at {result.steps:,} steps. To continue, run: {command}"
            output.finish(result, "", failure)
        sentences = [
            f"Trained for {result.steps:,} steps in {result.train_seconds:.1f} s.",
            f"The best score was {result.score or 0:.1f}{success_clause(result.success)}.",
        ]
        if until is not None and not result.reached:
            sentences.append(f"Training did not reach its target (--until {until:g}).")
        sentences.append(f"The run is in {result.run}.")
        if result.diverged:
            sentences.append(
                f"Warp reset an environment {result.diverged:,} times, because its physics "
                "diverged or it ran out of memory for contacts."
            )
        output.finish(result, " ".join(sentences))
