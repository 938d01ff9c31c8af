"""The command line: thin commands over the Python API, each importing only what it needs."""

import logging
import sys
from typing import Annotated

import typer

from sim2wire import __version__
from sim2wire.cli import (
    board,
    bringup,
    closing,
    describing,
    hardware,
    robots,
    sweeping,
    workstation,
)
from sim2wire.cli.home_paths import HomeExpandingGroup
from sim2wire.cli.output import PrintableFormatter

app = typer.Typer(
    cls=HomeExpandingGroup,
    help="Train a robot policy in simulation, export one ONNX file, run it over serial.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(workstation.demo)
app.command()(robots.new)
app.command()(robots.check)
app.command()(robots.view)
app.command()(workstation.train)
app.command()(workstation.compare)
app.command()(sweeping.sweep)
app.command("eval")(workstation.evaluate)
app.command()(workstation.export)
app.command("import")(workstation.import_actor)
app.command()(describing.inspect)
app.command()(workstation.mock)
app.command()(closing.stress)
app.command()(bringup.preflight)
app.command()(board.run)
app.command()(closing.report)
app.command()(bringup.excite)
app.command()(closing.identify)
app.command()(board.replay)
app.command()(board.doctor)
app.command()(hardware.firmware)
app.command()(hardware.conform)
app.command()(hardware.scan)
app.command()(hardware.calibrate)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sim2wire {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    logger = logging.getLogger("sim2wire")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(PrintableFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    app(prog_name="sim2wire")
