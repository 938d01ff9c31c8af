"""How every command ends: words or JSON on stdout, errors on stderr, and an exit status."""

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
    """A logged line may quote a file, so it is made safe for the terminal too."""

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls_in_lines(super().format(record))


class Output:
    def __init__(self, as_json: bool, stdout: TextIO) -> None:
        self._as_json, self._stdout = as_json, stdout

    def finish(self, result: Any, words: str, failure: str | None = None, status: int = 1) -> None:
        if failure:
            print(escape_controls_in_lines(failure), file=sys.stderr)
        if self._as_json:
            data = result if isinstance(result, dict) else dataclasses.asdict(result)
            words = json.dumps(data, default=str)
        if words:
            print(escape_controls_in_lines(words), file=self._stdout, flush=True)
        if failure:
            raise typer.Exit(status)


@contextmanager
def reporting(as_json: bool) -> Iterator[Output]:
    output = Output(as_json, sys.stdout)
    try:
        with redirect_stdout(sys.stderr):  # Environments and libraries print, too.
            yield output
    except Sim2WireError as error:
        output.finish({"error": str(error)}, "", str(error), error.exit_status)
    except BrokenPipeError:  # Nobody is listening. The work is done, or has been wound up.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except OSError as error:
        message = f"Can't use {error.filename or 'a file'}: {error.strerror or one_line(error)}."
        output.finish(
            {"error": message}, "", message, 2 if isinstance(error, PermissionError) else 1
        )
    except KeyboardInterrupt:
        output.finish({"error": "Interrupted."}, "", "Interrupted.")
