"""The `mock` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire._util.key_value import parse_pairs
from sim2wire.cli.options import JsonOption, SetpointOption, TaskArgument
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import mean_error_sentence, success_clause
from sim2wire.spec.interrupts import StopRequest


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
        success = success_clause(sum(judged) / len(judged) if judged else None)
        words = "No episode was finished."
        if report.score is not None:
            words = f"The score is {report.score:.1f} over {len(finished)} episodes{success}."
            words += mean_error_sentence(finished[-1].error)
        elif finished:
            words = "There is no score, since the device wasn't given the host's --setpoint."
        output.finish(report, words)
