"""Write a run's learning curves, both as CSV and for TensorBoard."""

import csv
import io
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # type: ignore[import-untyped]
from tensorboard.compat.proto.summary_pb2 import Summary  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from sim2wire._util.files import write_atomically
from sim2wire.train.errors import writing
from sim2wire.train.runs.curves_file import STEPS, CurvesTable, read_table

CURVES_FILE = "curves.csv"


def read_curves(folder: Path) -> dict[str, list[float]]:
    """Return each column of a run's curves.csv, with NaN for a cell that is not a number."""
    return read_table(folder / CURVES_FILE).numbers()


def has_curves(folder: Path) -> bool:
    """Return whether the run in `folder` has recorded an evaluation."""
    return bool(read_table(folder / CURVES_FILE).rows)


class Curves:
    """Appends to a run's curves, starting at `steps`. Nothing is written before the `with` block.

    Rows after `steps` are dropped: they come from training that was lost when the process was
    killed. Columns and rows that a user added are kept.
    """

    def __init__(self, folder: Path, columns: Sequence[str], steps: int) -> None:
        self._folder = folder
        self._path = folder / CURVES_FILE
        self._steps = steps
        found = read_table(self._path, columns)
        header = [*found.header, *(x for x in (STEPS, *columns) if x not in found.header)]
        self._table = CurvesTable(header, found.rows_up_to(steps))

    def __enter__(self) -> "Curves":
        with writing(self._path), ExitStack() as files:
            self._write_table()
            # The file is unbuffered, so a full disk raises at the write, and not again at the
            # close.
            self._csv_file = files.enter_context(self._path.open("ab", buffering=0))
            (board := self._folder / "tensorboard").mkdir(exist_ok=True)
            events = board / f"events.out.tfevents.{time.time_ns()}"
            # SummaryWriter is avoided because it writes from a thread, which prints a traceback if
            # the disk is full.
            self._board = RecordWriter(files.enter_context(events.open("xb", buffering=0)))
            self._add_event(file_version="brain.Event:2")
            # This event makes TensorBoard discard its data from later steps.
            self._add_event(step=self._steps + 1, session_log=SessionLog(status=SessionLog.START))
            self._files = files.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def add(self, steps: int, values: Mapping[str, float | None]) -> None:
        """Append one row. A value of None leaves its cell empty."""
        known = {name: value for name, value in values.items() if value is not None}
        cells = {STEPS: str(steps)} | {name: f"{value:.7g}" for name, value in known.items()}
        line = _as_csv([[cells.get(name, "") for name in self._table.header]])
        scalars = [Summary.Value(tag=name, simple_value=value) for name, value in known.items()]
        with writing(self._path):
            while line:  # A nearly full disk may write only part of the line.
                line = line[self._csv_file.write(line) :]
            self._add_event(step=steps, summary=Summary(value=scalars))

    def _write_table(self) -> None:
        header, rows = self._table
        content = _as_csv([header, *(row + [""] * (len(header) - len(row)) for row in rows)])
        if not self._path.exists() or self._path.read_bytes() != content:
            write_atomically(self._path, content, keep_previous=True)

    def _add_event(self, **fields: Any) -> None:
        self._board.write(Event(wall_time=time.time(), **fields).SerializeToString())


def _as_csv(rows: Sequence[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
