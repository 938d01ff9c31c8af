"""Read a log, even one that was cut short."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mcap.records import Channel, Message, Metadata
from mcap.stream_reader import StreamReader
from pydantic import BaseModel, model_validator

from sim2wire.runtime.log.recorder import FORMAT, Purpose
from sim2wire.spec.errors import InputError
from sim2wire.spec.policy_file.metadata import Provenance, check_column_names
from sim2wire.spec.policy_file.plugins import require_plugins
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import check_format, validate

_MAX_RECORD_BYTES = 64 * 1024**2


class _LoggedPolicy(BaseModel):
    robot: Robot
    inputs: list[str]
    outputs: list[str]
    provenance: Provenance

    @model_validator(mode="after")
    def _names_are_the_robots(self) -> "_LoggedPolicy":
        check_column_names(self.robot, self.inputs, self.outputs)
        return self


class _Header(BaseModel):
    """The header's keys that readers rely on. They are validated, as MCAP has no checksum there."""

    format: int
    purpose: Purpose = "policy"
    dry_run: bool
    policy_sha256: str | None
    policy: _LoggedPolicy | None
    device: dict[str, Any]


class Log:
    """A run's log. `for tick in Log(path)` yields each tick as a dict, without loading the file."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.ending: dict[str, Any] | None = None
        """How the run stopped. None until all ticks are read, or if the run was killed."""
        self.cut_short = False
        """Whether the file is truncated or damaged. It is set once all ticks are read."""
        with self._open() as file:
            found = (each for each in self._records(file) if isinstance(each, Metadata | Message))
            first = next(found, None)
        if not (isinstance(first, Metadata) and first.name == "sim2wire"):
            raise InputError(f"{path} is empty, or not a log that `sim2wire run` wrote.")
        try:
            self.header: dict[str, Any] = json.loads(first.metadata["header"])
        except (KeyError, ValueError, RecursionError) as error:
            raise InputError(f"The start of {path} is damaged, so it can't be read.") from error
        check_format(self.header, FORMAT, str(path))
        if isinstance(self.header, dict):
            require_plugins(self.header.get("policy"), str(path))
        header = validate(_Header, self.header, f"The start of {path} is damaged")
        self.purpose = header.purpose
        self.robot = header.policy.robot if header.policy else None
        """The policy's robot. None in the log of a conformance check, which has no policy."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        topics: dict[int, str] = {}
        with self._open() as file:
            for record in self._records(file):
                if isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Message) and topics.get(record.channel_id) == "/tick":
                    yield json.loads(record.data)
                elif isinstance(record, Message) and topics.get(record.channel_id) == "/stop":
                    self.ending = json.loads(record.data)

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"Can't read {self.path}: {error.strerror}.") from error

    def _records(self, file: BinaryIO) -> Iterator[object]:
        reader = StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES)
        try:
            yield from reader.records
        except Exception:  # mcap, struct and zstandard each raise their own errors.
            self.cut_short = True
