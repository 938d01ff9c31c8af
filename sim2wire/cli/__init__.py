"""The command line. Each command is a thin layer over the Python API, in a module of its own.

To add a command, write its module and list it in `STAGES`. Its docstring is its help, and the first
line is its summary, which must fit in 65 characters. Import the API inside the function, so that
`--help` starts quickly and the Pi or Jetson can run commands without torch.
"""

import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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
from sim2wire.cli.home_paths import expand_home
from sim2wire.cli.output import PrintableFormatter, reporting

STAGES: dict[str, dict[str, Any]] = {
    "Start": {
        "demo": demo.demo,
    },
    "Build a robot": {
        "new": new.new,
        "check": check.check,
        "view": view.view,
    },
    "Train": {
        "train": train.train,
        "eval": eval.evaluate,
        "compare": compare.compare,
        "sweep": sweep.sweep,
    },
    "Export and test in simulation": {
        "export": export.export,
        "import": import_.import_actor,
        "inspect": inspect.inspect,
        "stress": stress.stress,
        "mock": mock.mock,
    },
    "Set up the hardware": {
        "firmware": firmware.firmware,
        "conform": conform.conform,
        "scan": scan.scan,
        "calibrate": calibrate.calibrate,
        "doctor": doctor.doctor,
    },
    "Run the robot": {
        "preflight": preflight.preflight,
        "run": run.run,
    },
    "Learn from the real robot": {
        "report": report.report,
        "replay": replay.replay,
        "excite": excite.excite,
        "identify": identify.identify,
    },
}
"""Each heading in `--help` with its commands' functions, in the order that a user needs them."""


class _CommandGroup(TyperGroup):
    """The top-level command. It expands `~` in arguments, and lists its commands by stage."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Expanding the words as typed covers every command, and leaves `./~` as a folder's name.
        with reporting("--json" in args):
            args = [expand_home(word) for word in args]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, self.commands))  # Line the summaries up across all stages.
        for heading, names in STAGES.items():
            rows = [(name.ljust(name_width), self._summary(name)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def _summary(self, name: str) -> str:
        return (self.commands[name].help or "").partition("\n")[0]


app = typer.Typer(
    cls=_CommandGroup,
    help="Train a robot policy in simulation, export it as one ONNX file, and run it on the robot "
    "over a serial port.",
    epilog="Run `sim2wire COMMAND --help` for a command's details and options.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _commands in STAGES.values():
    for _name, _function in _commands.items():
        app.command(_name)(_function)


def _show_version(requested: bool) -> None:
    if requested:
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
    """Run the `sim2wire` program, with its log messages going to stderr."""
    logger = logging.getLogger("sim2wire")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(PrintableFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    app(prog_name="sim2wire")
