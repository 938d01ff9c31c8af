"""The control loop's side of logging: pack each tick, and pass it on without blocking."""

import dataclasses
import fcntl
import json
import math
import os
import select
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sim2wire import __version__
from sim2wire.hardware.device import MICROSECONDS, DeviceDescription, Reading
from sim2wire.runtime.log.folder import earlier_parts
from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import applied_input

FORMAT = 2
PART_LIMIT_BYTES = 256 * 1024**2
_BUFFER_BYTES = 1024**2
_WRITER_TIMEOUT_S = 1.0

Purpose = Literal["policy", "excitation", "preflight", "conformance"]
"""Where a log's commands came from."""


class StopRecord(NamedTuple):
    """How a run ended. It is the last message in the log."""

    stopped_by: str
    fault: Fault | None = None
    ticks: int = 0
    missed: int = 0


class Recorder:
    """Sends ticks through a pipe to writer.py, a separate process that writes the file.

    The pipe is the only buffer. If it is full, the tick is dropped from the log and counted.
    """

    def __init__(
        self,
        path: Path,
        policy: Policy | None,
        device: DeviceDescription,
        *,
        purpose: Purpose = "policy",
        dry_run: bool = False,
        kept_parts: int | None = None,
    ) -> None:
        """A long log is split into parts. With `kept_parts`, older parts than that are deleted."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        self.path = path
        actuators = [channel.name for channel in device.actuators]
        inputs = policy.metadata.inputs if policy else [*map(applied_input, actuators)]
        outputs = policy.metadata.outputs if policy else actuators
        state_size = len(policy.metadata.state_spans) if policy else 0
        # Each group of fields: its name, its members' names, and their struct codes.
        groups = [
            ("", ["tick", "reading", "device_time_us", "sent", "late_us", "latency_us"], "qHI?ff"),
            (
                "sensors",
                [channel.name for channel in device.sensors],
                "".join("i" if channel.kind == "encoder" else "f" for channel in device.sensors),
            ),
            *(
                (group, names, "f" * len(names))
                for group, names in {
                    "applied": actuators,
                    "observation": inputs,
                    "state": [str(column) for column in range(state_size)],
                    "action": outputs,
                }.items()
            ),
        ]
        self._record = struct.Struct("<cq" + "".join(codes for _, _, codes in groups))
        self._no_action = [math.nan] * len(outputs)
        self._lockstep_period_ns = device.period_us * 1000 if device.lockstep else 0
        self._start_ns, self._start_s = time.time_ns(), time.monotonic()
        self._dropped = 0
        job = {
            "path": str(path),
            "kept_parts": kept_parts,
            "limit_bytes": PART_LIMIT_BYTES,
            "groups": groups,
            "header": {
                "format": FORMAT,
                "version": __version__,
                "purpose": purpose,
                "dry_run": dry_run,
                "policy_sha256": policy.sha256 if policy else None,
                "policy": policy.metadata.summary() if policy else None,
                "device": dataclasses.asdict(device),
            },
        }
        # The writer runs as a script, so that it loads neither numpy nor onnxruntime. It has its
        # own process session, so that it survives a Ctrl-C and finishes the file.
        self._process = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("writer.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        os.set_blocking(self._pipe.fileno(), False)
        if sys.platform == "linux":
            with suppress(OSError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _BUFFER_BYTES)
        self._unsent = json.dumps(job).encode() + b"\n"
        self._push(_WRITER_TIMEOUT_S)

    def add(
        self,
        tick: int,
        late_s: float,
        reading: Reading,
        observation: Sequence[float],
        state: Sequence[float],
        action: Sequence[float] | None,
        sent: bool,
    ) -> None:
        """Log one tick. `action` is None if the guard rejected the reading."""
        latency_s = time.monotonic() - reading.received_s
        since_start_ns = round((reading.received_s - self._start_s) * 1e9)
        # In lockstep no tick can be late, so the loop can wait for the writer.
        if not self._push(
            _WRITER_TIMEOUT_S if self._lockstep_period_ns and not self._dropped else 0
        ):
            self._dropped += 1
            return
        self._unsent = self._record.pack(
            b"T",
            self._start_ns
            + (tick * self._lockstep_period_ns if self._lockstep_period_ns else since_start_ns),
            tick,
            reading.number,
            reading.time_us,
            sent,
            late_s * MICROSECONDS,
            latency_s * MICROSECONDS,
            *reading.sensors,
            *reading.applied,
            *observation,
            *state,
            *(action or self._no_action),
        )
        self._push(0)

    def finish(self, ending: StopRecord) -> str | None:
        """Close the log, and return what is wrong with it, or None. Stop the device first."""
        fault = ending.fault
        message = ending._asdict() | {
            "fault": str(fault) if fault else None,
            "problem": fault.problem if fault else None,
            "cure": fault.cure if fault else None,
            "dropped": self._dropped,
        }
        self._unsent += b"E" + json.dumps(message).encode() + b"\n"
        self._push(_WRITER_TIMEOUT_S)
        self._pipe.close()
        assert self._process.stderr
        with self._process.stderr as errors:
            try:
                status = self._process.wait(2 * _WRITER_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                return f"The disk is stalled, so {self.path} is unfinished, and may have gaps."
            if status:
                reason = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                return f"{self.path} is cut short: {reason or 'its writer was killed'}."
        if self._dropped:
            return f"The disk fell behind, so {self.path} lacks {self._dropped} ticks."
        parts = earlier_parts(self.path)
        if parts and not parts[0].name.endswith(".part0001.mcap"):
            return (
                "The start of this long run was deleted to save space, and the rest is in "
                f"{parts[0]} and the files after it. To keep a whole run, give --log FILE."
            )
        return None

    def _push(self, timeout_s: float) -> bool:
        """Write the unsent bytes to the pipe, and return whether all of them were written."""
        while self._unsent:
            try:
                self._unsent = self._unsent[os.write(self._pipe.fileno(), self._unsent) :]
            except BlockingIOError:
                if not (timeout_s and select.select([], [self._pipe], [], timeout_s)[1]):
                    return False
            except BrokenPipeError:
                return False
        return True
