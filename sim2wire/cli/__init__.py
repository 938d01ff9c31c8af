"""The command line: thin commands over the Python API, each importing only what it needs."""

import logging
import sys
from typing import Annotated

import typer

from sim2wire import __version__
from sim2wire.cli import (
    calibrate,
    check,
    compare,
    conform,
    demo,
    doctor,
    eval,
    excite,
    export,
    firmware,
    identify,
    import_,
    inspect,
    mock,
    new,
    preflight,
    replay,
    report,
    run,
    scan,
    stress,
    sweep,
    train,
    view,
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
app.command()(demo.demo)
app.command()(new.new)
app.command()(check.check)
app.command()(view.view)
app.command()(train.train)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command("eval")(eval.evaluate)
app.command()(export.export)
app.command("import")(import_.import_actor)
app.command()(inspect.inspect)
app.command()(mock.mock)
app.command()(stress.stress)
app.command()(preflight.preflight)
app.command()(run.run)
app.command()(report.report)
app.command()(excite.excite)
app.command()(identify.identify)
app.command()(replay.replay)
app.command()(doctor.doctor)
app.command()(firmware.firmware)
app.command()(conform.conform)
app.command()(scan.scan)
app.command()(calibrate.calibrate)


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
