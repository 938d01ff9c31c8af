"""The process that writes a log. It reads packed ticks from stdin, and writes an MCAP file.

It runs as a script and imports nothing from sim2wire, which keeps it small. Its input is:

1. A line of JSON that describes the job.
2. For each tick, a `T` and a packed record.
3. An `E` and a line of JSON that says how the run ended.

If the control loop is killed, the input just ends, and the file is still finished properly.
"""

import json
import math
import os
import re
import select
import signal
import struct
import sys
import time
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any

from mcap.writer import Writer

_SLEEP_MS = 100
_READ_BYTES = 65_536
_SYNC_EVERY_S = 0.5
_MAX_SYNCS = 20_000  # Each adds an index entry, which stays in memory until the part is finished.
_NOT_FINITE = re.compile(r'(?<=":)-?(nan|inf)(?=[,}])')  # JSON has neither.
_ENDING_TYPES = {
    "stopped_by": "string",
    "fault": "string",
    "problem": "string",
    "cure": "string",
    "ticks": "integer",
    "missed": "integer",
    "dropped": "integer",
}


def _object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


class Layout:
    """Turns a packed record into JSON."""

    def __init__(self, groups: list[tuple[str, list[str], str]]) -> None:
        self.record = struct.Struct("<cq" + "".join(codes for _, _, codes in groups))
        properties: dict[str, Any] = {}
        pieces = []
        for group, names, codes in groups:
            types = {
                name: {"type": "number" if code == "f" else "integer"}
                for name, code in zip(names, codes, strict=True)
            }
            properties |= {group: _object_schema(types)} if group else types
            # Nine digits give back the same float32.
            members = ",".join(
                json.dumps(name).replace("%", "%%") + (":%.9g" if code == "f" else ":%d")
                for name, code in zip(names, codes, strict=True)
            )
            pieces.append(f'"{group}":{{{members}}}' if group else members)
        self.schema = _object_schema(properties)
        self._template = "{" + ",".join(pieces) + "}"

    def to_json(self, values: tuple[Any, ...]) -> bytes:
        text = self._template % values
        return (text if math.isfinite(sum(values)) else _NOT_FINITE.sub("null", text)).encode()


class Part:
    """One MCAP file, which can be read without any other."""

    def __init__(self, path: Path, layout: Layout, header: dict[str, Any]) -> None:
        self.file = path.open("wb")
        self.syncs = 0
        self._writer = writer = Writer(self.file)
        writer.start(library="sim2wire")
        writer.add_metadata("sim2wire", {"header": json.dumps(header)})
        ending = _object_schema({name: {"type": kind} for name, kind in _ENDING_TYPES.items()})
        self._channels = {
            topic: writer.register_channel(
                f"/{topic}",
                "json",
                writer.register_schema(
                    f"sim2wire.{topic}", "jsonschema", json.dumps(schema).encode()
                ),
            )
            for topic, schema in {"tick": layout.schema, "stop": ending}.items()
        }

    def add(self, topic: str, time_ns: int, message: bytes) -> None:
        self._writer.add_message(self._channels[topic], time_ns, message, time_ns)

    def sync(self) -> None:
        self._writer.flush()
        os.fsync(self.file.fileno())
        self.syncs += 1

    def finish(self) -> None:
        with self.file:
            self._writer.finish()
            self.file.flush()
            os.fsync(self.file.fileno())


def record(source: BufferedReader) -> None:
    """Write the log until the input ends. Start a new part whenever the file gets too large."""
    job = json.loads(source.readline())
    path, layout = Path(job["path"]), Layout(job["groups"])
    part, size = Part(path, layout, job["header"]), layout.record.size
    part.sync()
    finished_parts: list[Path] = []
    pending, time_ns, synced_s = b"", time.time_ns(), time.monotonic()
    while arrived := source.read1(_READ_BYTES):
        pending, start = pending + arrived, 0
        while pending[start : start + 1] == b"T" and start + size <= len(pending):
            values = layout.record.unpack_from(pending, start)
            time_ns, start = values[1], start + size
            part.add("tick", time_ns, layout.to_json(values[2:]))
        pending = pending[start:]
        if time.monotonic() - synced_s >= _SYNC_EVERY_S:
            part.sync()
            synced_s = time.monotonic()
        if part.file.tell() >= job["limit_bytes"] or part.syncs >= _MAX_SYNCS:
            part.finish()
            finished_parts.append(path.with_suffix(f".part{len(finished_parts) + 1:04}.mcap"))
            path.replace(finished_parts[-1])
            if job["kept_parts"] and len(finished_parts) > job["kept_parts"]:
                finished_parts[-job["kept_parts"] - 1].unlink(missing_ok=True)
            part = Part(path, layout, job["header"])
        if len(arrived) < _READ_BYTES and not pending.startswith(b"E"):
            _sleep_unless_closed(source)
    if pending.startswith(b"E") and pending.endswith(b"\n"):
        part.add("stop", time_ns, pending[1:-1])
    part.finish()


def _sleep_unless_closed(source: BufferedReader) -> None:
    """Sleep briefly, or until the pipe closes. A blocking read would wake up at every tick."""
    poll = select.poll()
    poll.register(source, 0)  # A hang-up is always reported.
    poll.poll(_SLEEP_MS)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # A service manager signals us along with the loop.
    os.nice(10)
    try:
        record(BufferedReader(FileIO(0)))
    except OSError as error:
        sys.exit(error.strerror)
