"""Read curves.csv, either as training wrote it or after a spreadsheet has saved it."""

import codecs
import csv
import io
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from sim2wire._util.files import read_bytes
from sim2wire.spec.errors import InputError, one_line

STEPS = "steps"
_MAX_BYTES = 256 * 1024**2
_DELIMITERS = ",;\t|"
_SPACES = re.compile(r"[\s'\u2019]")  # Some countries group digits with these.
_GROUPED_WHOLE_NUMBER = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_GROUPED_BY_COMMAS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[^,]*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_DECIMAL_POINT = re.compile(r"[^.]*\.\d+(e[+-]?\d+)?", re.IGNORECASE)


class CurvesTable(NamedTuple):
    """The cells of curves.csv, as text."""

    header: list[str]
    rows: list[list[str]]

    def numbers(self) -> dict[str, list[float]]:
        """Return each column by name, with NaN for a cell that is empty or is not a number."""
        return {
            name: [_as_float(row[column]) for row in self.rows]
            for column, name in enumerate(self.header)
        }

    def rows_up_to(self, steps: int) -> list[list[str]]:
        """Return the rows up to `steps`. A row with no step count, such as a note, is kept."""
        return [x for x in self.rows if not _as_float(x[self.header.index(STEPS)]) > steps]


def read_table(path: Path, numeric: Collection[str] = ()) -> CurvesTable:
    """Read the file at `path`. A missing file gives an empty table.

    Numbers in the steps column and in the `numeric` columns are converted to the format that
    training writes. The other cells are left as they are.
    """
    text = _read_text(path) if path.exists() else ""
    if not text.strip():
        return CurvesTable([], [])
    header, *rows = _rows_from_header(text, path)
    ours = {name.lower(): name for name in (*numeric, STEPS)}
    header = [ours.get(name.strip().lower(), name) for name in header]
    columns = [column for column, name in enumerate(header) if name in numeric]
    # Training ends each row with a newline. A last row that lacks one and has too few cells was cut
    # short when the process was killed.
    if rows and len(rows[-1]) <= max(columns, default=1) and not text.endswith(("\n", "\r")):
        rows.pop()
    width = max(map(len, [header, *rows]))
    header, *rows = (row + [""] * (width - len(row)) for row in [header, *rows])

    has_points = _uses_decimal_points([row[x].strip() for row in rows for x in columns])
    steps = header.index(STEPS)
    for row in rows:
        row[steps] = _plain_steps(row[steps])
        for column in columns:
            row[column] = _plain_number(row[column], decimal_points=has_points)
    return CurvesTable(header, rows)


def _read_text(path: Path) -> str:
    content = read_bytes(path, _MAX_BYTES)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Open it and save it as UTF-8.") from error


def _rows_from_header(text: str, path: Path) -> list[list[str]]:
    """Return the header and the non-empty rows after it. Skip any title above the header."""
    for delimiter in _DELIMITERS:
        lines = io.StringIO(text, newline="")
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path} is not valid CSV: {one_line(error)}.") from error
        for start, row in enumerate(rows):
            if len(row) > 1 and STEPS in (cell.strip().lower() for cell in row):
                return [each for each in rows[start:] if "".join(each).strip()]
    raise InputError(
        f"{path} has no column '{STEPS}'. Restore its header row, or move the file out of the "
        "run's folder."
    )


def _uses_decimal_points(cells: list[str]) -> bool:
    """Return whether the cells use decimal points, as opposed to decimal commas.

    One point proves nothing: a spreadsheet with decimal commas keeps the point in a cell that it
    took for text.
    """
    commas = (x for x in cells if _DECIMAL_COMMA.fullmatch(x))
    if not all(map(_GROUPED_BY_COMMAS.fullmatch, commas)):
        return False
    return any(map(_DECIMAL_POINT.fullmatch, cells))


def _plain_steps(cell: str) -> str:
    """Rewrite a step count as plain digits. Other text is returned unchanged."""
    text = _SPACES.sub("", cell)
    if _GROUPED_WHOLE_NUMBER.fullmatch(text):
        return re.sub("[.,]", "", text)
    value = _as_float(_plain_number(text, decimal_points=False))
    return str(int(value)) if value.is_integer() else cell


def _plain_number(cell: str, *, decimal_points: bool) -> str:
    """Rewrite a number with a decimal point and no grouping. Other text is returned unchanged.

    `decimal_points` decides whether an ambiguous cell such as 1,234 means 1234 or 1.234.
    """
    text = _SPACES.sub("", cell).replace("\N{MINUS SIGN}", "-")
    if _GROUPED_BY_COMMAS.fullmatch(text) and (decimal_points or "." in text):
        text = text.replace(",", "")
    elif "," in text:
        text = text.replace(".", "").replace(",", ".")
    return cell if math.isnan(_as_float(text)) else text


def _as_float(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
