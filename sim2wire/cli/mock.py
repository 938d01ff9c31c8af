"""The `mock` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.formatting import format_count
from sim2wire.cli.options import JsonOption, TaskArgument
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import mean_error_sentence, success_clause
from sim2wire.spec.interrupts import StopRequest


def mock(
    task: TaskArgument,
    link: Annotated[
        Path | None, typer.Option(help="Create a symbolic link to the new port at this path.")
    ] = None,
    port: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PORT",
            help="Use this existing port, or listen on socket://127.0.0.1:PORT, instead of "
            "creating a pty. If the robot has several devices, repeat this as NAME=PORT for "
            "each.",
        ),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            help="Write the simulated servos' true calibration to this file, for `run "
            "--calibration`."
        ),
    ] = None,
    faults: Annotated[
        list[str] | None,
        typer.Option(
            "--fault",
            metavar="NAME=VALUE",
            help="Inject a fault, as in corrupt=0.02 or unplug_at_s=5. May be repeated.",
        ),
    ] = None,
    setpoints: Annotated[
        list[str] | None,
        typer.Option(
            "--setpoint",
            metavar="NAME=VALUE",
            help=(
                "Give the same setpoint as you give to `run`, so that the mock can score its "
                "episodes. May be repeated."
            ),
        ),
    ] = None,
    lockstep: Annotated[
        bool,
        typer.Option(
            "--lockstep",
            help="Advance the simulation by one control period for each reading, instead of in "
            "real time.",
        ),
    ] = False,
    trace: Annotated[
        Path | None,
        typer.Option(
            help="Write the device's state to this file, as one line of JSON for each control "
            "period."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The random seed for the physics and the faults.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Simulate a robot on a serial port, until you press Ctrl-C.

    Use this to try `run` and the other hardware commands without hardware, or to see how they
    handle a fault. The simulated device uses the same protocol as a real one. By default, its port
    is a new pseudo-terminal (pty).
    """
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
        success = success_clause(sum(judged) / len(judged) if judged else None)
        if report.score is not None:
            episodes = format_count(len(finished), "episode")
            text = f"The score is {report.score:.1f} over {episodes}{success}."
            text += mean_error_sentence(finished[-1].error)
        elif finished:
            text = (
                "There is no score, because the mock doesn't know the setpoints. Give `mock` the "
                "same --setpoint as `run`."
            )
        else:
            text = "There is no score, because no episode finished."
        output.finish(report, text)
