"""The commands that need the `train` extra."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire._util.number_parsing import parse_count
from sim2wire.cli.board import SetpointOption
from sim2wire.cli.describing import describe_success
from sim2wire.cli.output import JsonOption, as_table, reporting
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest

if TYPE_CHECKING:
    from sim2wire.export import ExportResult

TaskArgument = Annotated[
    str,
    typer.Argument(
        metavar="TASK",
        help="furuta, balancer, arm, quadruped, a robot's folder, or a Gymnasium id.",
    ),
]
OutOption = Annotated[
    Path | None, typer.Option(help="The run's folder.", show_default="a new one in runs/")
]
StepsOption = Annotated[
    str | None,
    typer.Option(metavar="COUNT", help="Environment steps, over all copies: 50000, 1e6 or 2M."),
]
UntilOption = Annotated[
    float | None, typer.Option(metavar="SCORE", help="Stop when an evaluation scores this.")
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
LastOption = Annotated[bool, typer.Option("--last", help="Use the last checkpoint, not the best.")]


def count_steps(text: str | None) -> int | None:
    try:
        return None if text is None else parse_count(text)
    except InputError as error:
        raise InputError(f"--steps: {error}") from error


def demo(
    seed: Annotated[int, typer.Option(help="Seeds training and the device's physics.")] = 0,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train, export and run a pendulum swing-up, end to end."""
    with reporting(as_json) as output:
        from sim2wire.demo import demo

        result = demo(seed=seed, out=out)
        words = (
            f"The pendulum swung up, and stayed within 15° of upright for the last "
            f"{result.held_s:.1f} s of 10.\n"
            f"It took {result.seconds:.0f} s, {result.train_seconds:.0f} s of them to train. "
            f"The policy is {result.policy}."
        )
        if result.balanced:
            output.finish(result, words)
        else:
            reason = result.run.fault or f"It was upright for the last {result.held_s:.1f} s."
            output.finish(result, "", f"The pendulum did not balance. {reason}")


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
    out: OutOption = None,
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
            steps=count_steps(steps),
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
            f"training was {result.score or 0:.1f}{missed}{_share(result.success)}. "
            f"The run is {result.run}."
        )
        if result.diverged:
            summary += f" Warp reset {result.diverged:,} diverged copies."
        output.finish(result, summary)


def compare(
    task: TaskArgument,
    algo: Annotated[
        list[str],
        typer.Option(metavar="NAME[:KEY=VALUE]...", help="A method; give one for each."),
    ],
    seeds: Annotated[int, typer.Option(help="How many runs of each.")] = 5,
    seed: Annotated[int, typer.Option(help="The first run's seed.")] = 0,
    steps: StepsOption = None,
    until: UntilOption = None,
    device: DeviceOption = "auto",
    settings: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for it all.", show_default="a new one in runs/")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train several methods over several seeds, and tabulate and plot their scores."""
    with reporting(as_json) as output:
        given = parse_pairs("--set", settings)
        from sim2wire.analysis import compare

        result = compare(
            task,
            algo,
            seeds=seeds,
            seed=seed,
            steps=count_steps(steps),
            until=until,
            device=device,
            settings=given,
            out=out,
        )
        rows = [
            {
                "method": each.method,
                "last score": f"{each.score:.4g}"
                + ("" if each.margin is None else f" ± {each.margin:.3g}"),
                "best score": f"{each.best_score:.4g}",
                **({} if until is None else {"reached": f"{each.reached} of {each.runs}"}),
                "steps": f"{each.steps:,.0f}",
                "seconds": f"{each.train_seconds:.1f}",
            }
            for each in result.methods
        ]
        output.finish(
            result, f"{as_table(rows)}\nThe plot is {result.plot}.", "\n".join(result.failures)
        )


def evaluate(
    path: Annotated[
        Path, typer.Argument(metavar="RUN_OR_POLICY", help="A run's folder or a policy file.")
    ],
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 20,
    video: Annotated[Path | None, typer.Option(help="Film one episode: .mp4 or .gif.")] = None,
    picture: Annotated[
        Path | None, typer.Option(help="Draw a grid world's values and policy: .png or .svg.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the episodes.")] = 0,
    task: Annotated[str | None, typer.Option(help="Play this task, not the trained one.")] = None,
    last: LastOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a run or a policy file in simulation."""
    with reporting(as_json) as output:
        from sim2wire.analysis import evaluate

        result = evaluate(
            path, episodes=episodes, seed=seed, video=video, picture=picture, task=task, last=last
        )
        lines = [
            f"The score is {result.score:.1f} ± {result.std:.1f} over {result.episodes} "
            f"episodes{_share(result.success)}.{_error(result.error)}",
            *(f"  {total:8.1f}  {name}" for name, total in result.terms.items()),
        ]
        output.finish(result, "\n".join(lines))


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    policy: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="RUN/policy.onnx"),
    ] = None,
    last: LastOption = False,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="The robot's folder, to take deployment settings from.",
            show_default="the trained one",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's controller as one verified ONNX file."""
    with reporting(as_json) as output:
        from sim2wire.export import export

        result = export(run, policy, last=last, task=task)
        output.finish(result, _wrote(result))


def import_actor(
    actor: Annotated[Path, typer.Argument(metavar="ACTOR", help="A plain ONNX actor.")],
    task: TaskArgument,
    policy: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    discrete: Annotated[
        bool, typer.Option("--discrete", help="It chooses among a robot's levels.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a verified policy file of an actor that was trained elsewhere."""
    with reporting(as_json) as output:
        from sim2wire.export import from_onnx

        result = from_onnx(actor, task, policy, discrete=discrete or None)
        output.finish(result, _wrote(result))


def _wrote(result: "ExportResult") -> str:
    lines = [
        f"Wrote {result.policy}. Over {result.steps_verified:,} steps it differs from the "
        f"trained controller by at most {result.largest_difference:.1g} of an output's range."
    ]
    if result.success is not None:
        lines.append(f"With this policy, {describe_success(result.success, 'task')}.")
    if result.completed is not None:
        lines.append(f"With this policy, {describe_success(result.completed, 'completion')}.")
    return "\n".join(lines)


def mock(
    task: TaskArgument,
    link: Annotated[Path | None, typer.Option(help="Link this path to the port.")] = None,
    port: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PORT", help="Serve this port, or socket://127.0.0.1:PORT."),
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(help="Write its servos' true calibration here, for `run`.")
    ] = None,
    faults: Annotated[
        list[str] | None, typer.Option("--fault", metavar="NAME=VALUE", help="Plant a fault.")
    ] = None,
    setpoints: SetpointOption = None,
    lockstep: Annotated[
        bool, typer.Option("--lockstep", help="Advance a period a reading, not in real time.")
    ] = False,
    trace: Annotated[Path | None, typer.Option(help="Write a JSON line a period here.")] = None,
    seed: Annotated[int, typer.Option(help="Draws the physics and the faults.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Serve a simulated device, on a pty by default, until Ctrl-C."""
    with reporting(as_json) as output:
        from sim2wire.envs import mock

        report = mock(
            task,
            link=link,
            port=port,
            calibration=calibration,
            lockstep=lockstep,
            faults=parse_pairs("--fault", faults),
            setpoints=parse_pairs("--setpoint", setpoints) or None,
            trace=trace,
            seed=seed,
            stop=StopRequest(),
        )
        finished = [each for each in report.episodes if each.finished][-report.scored :]
        judged = [each.success for each in finished if each.success is not None]
        success = _share(sum(judged) / len(judged) if judged else None)
        words = "No episode was finished."
        if report.score is not None:
            words = f"The score is {report.score:.1f} over {len(finished)} episodes{success}."
            words += _error(finished[-1].error)
        elif finished:
            words = "There is no score, since the device wasn't given the host's --setpoint."
        output.finish(report, words)


def _error(error: float | None) -> str:
    return "" if error is None else f" The mean error was {error:.3g}."


def _share(success: float | None) -> str:
    return "" if success is None else f", with {success:.0%} success"
