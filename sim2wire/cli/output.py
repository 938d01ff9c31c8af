"""Print a command's result on stdout and its errors on stderr, and set its exit status."""

import dataclasses
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

import typer

from sim2wire._util.terminal import escape_controls_in_lines
from sim2wire.spec.errors import Sim2WireError, one_line


class PrintableFormatter(logging.Formatter):
    """A log formatter that escapes control characters, since a message may quote a file."""

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls_in_lines(super().format(record))


class Output:
    """Prints a command's result, either as text or as one JSON object."""

    def __init__(self, as_json: bool, stdout: TextIO) -> None:
        self._as_json = as_json
        self._stdout = stdout

    def finish(self, result: Any, text: str, failure: str | None = None, status: int = 1) -> None:
        """Print `text` or, with --json, `result`, which is a dataclass or a dict.

        If there is a `failure`, also print that on stderr, and exit with `status`.
        """
        if failure:
            print(escape_controls_in_lines(failure), file=sys.stderr)
        if self._as_json:
            data = result if isinstance(result, dict) else dataclasses.asdict(result)
            text = json.dumps(data, default=str)
        if text:
            print(escape_controls_in_lines(text), file=self._stdout, flush=True)
        if failure:
            raise typer.Exit(status)


@contextmanager
def reporting(as_json: bool) -> Iterator[Output]:
    """Wrap a command's body, and turn its expected errors into a message and an exit status.

    Anything that environments or libraries print meanwhile goes to stderr, so that stdout has only
    the result.
    """
    output = Output(as_json, sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield output
    except Sim2WireError as error:
        output.finish({"error": str(error)}, "", str(error), error.exit_status)
    except BrokenPipeError:
        # The reader of our output has gone, and the work has already finished or been shut down.
        # Discard stdout, so that Python's last flush doesn't fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except OSError as error:
        message = f"Can't use {error.filename or 'a file'}: {error.strerror or one_line(error)}."
        status = 2 if isinstance(error, PermissionError) else 1
        output.finish({"error": message}, "", message, status)
    except KeyboardInterrupt:
        output.finish({"error": "Interrupted."}, "", "Interrupted.")
