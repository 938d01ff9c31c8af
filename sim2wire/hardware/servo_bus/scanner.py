"""`scan`: find the servos on a port, of any make and at any baud rate. It changes nothing."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from sim2wire.hardware.link import SerialLink, arrivals
from sim2wire.hardware.servo_bus.client import BusClient
from sim2wire.hardware.servo_bus.families import FAMILIES, model_name
from sim2wire.hardware.servo_bus.packets import Register
from sim2wire.spec.errors import InputError, suggest

_log = logging.getLogger(__name__)
_IDS = range(253)
_TURNAROUND_S = 0.0005
_LATENCY_S = 0.05
"""The time allowed for a USB adapter to pass a reply on. Some hold it for about 16 ms."""
_TRIES = 4


@dataclass(frozen=True)
class FoundServo:
    """A servo that `scan` found. Its model and position are None if every reply was garbled."""

    family: str
    baud: int
    id: int
    model: str | None
    position: int | None
    duplicate: bool
    """More than one servo has this id, at this baud rate or at another."""


@dataclass(frozen=True)
class ScanResult:
    """The servos that `scan` found, and the ids that more than one of them has."""

    servos: list[FoundServo]
    duplicates: list[int]


def scan(port: str | Path, *, family: str | None = None, bauds: Sequence[int] = ()) -> ScanResult:
    """Find the servos on `port`. By default, try every make, at each of that make's baud rates."""
    if family is not None and family not in FAMILIES:
        raise InputError(f"There is no family '{family}'; {suggest(family.lower(), FAMILIES)}")
    if not all(9600 <= baud <= 4_500_000 for baud in bauds):
        raise InputError("A servo's baud rate must be from 9600 to 4500000.")
    found: list[FoundServo] = []
    with closing(SerialLink(str(port), 1_000_000)) as link:
        for name in [family] if family else FAMILIES:
            # A socket has no baud rate, and would give the same servos at each.
            rates = dict.fromkeys(bauds or FAMILIES[name].bauds)
            for baud in list(rates)[: None if link.has_baud else 1]:
                if not link.set_baud(baud):
                    _log.warning(
                        "The adapter doesn't support %d baud, so that rate was skipped.", baud
                    )
                    continue
                client = BusClient(link, FAMILIES[name].codec, baud)
                if candidates := _candidate_ids(client, name):
                    candidates |= _candidate_ids(client, name)  # In case a packet was lost.
                found += filter(None, (_examine(client, name, baud, x) for x in sorted(candidates)))
    places = [(each.family, each.id) for each in found]
    duplicates = {x.id for x in found if x.duplicate or places.count((x.family, x.id)) > 1}
    servos = [replace(each, duplicate=each.id in duplicates) for each in found]
    return ScanResult(servos, sorted(duplicates))


def _candidate_ids(client: BusClient, family: str) -> set[int]:
    """Send a request to each id in quick succession, and return the ids that may have a servo.

    A garbled reply doesn't say which servo sent it, so every id that was asked shortly before it
    counts as a candidate.
    """
    model, sent_s = FAMILIES[family].registers["model"], {}
    gap_s, candidates = client.wire_time_s(1, model.size) + _TURNAROUND_S, set()
    rest = b""
    for servo_id in _IDS:
        sent_s[servo_id] = time.monotonic()
        client.link.send(client.codec.sync_read([servo_id], model.address, model.size))
        if data := b"".join(arrivals(client.link, gap_s + _LATENCY_S * (servo_id == _IDS[-1]))):
            packets, rest, damaged = client.codec.split(rest + data)
            candidates |= {packet.id for packet in packets if packet.id in _IDS}
            if damaged or not packets:
                since_s = time.monotonic() - gap_s - _LATENCY_S
                candidates |= {each for each, at_s in sent_s.items() if at_s >= since_s}
    return candidates


def _examine(client: BusClient, family: str, baud: int, servo_id: int) -> FoundServo | None:
    """Read the model and position of the servo with this id. None if there is no such servo.

    Two servos with the same id reply at once, which garbles the reply wherever their data differ.
    An id counts as a duplicate if that happens on every attempt.
    """
    registers = FAMILIES[family].registers
    model, position = registers["model"], registers["position"]
    table, prefix = Register(0, position.span.stop), len(client.codec.status_prefix) + 1
    request, collisions, data = client.codec.sync_read([servo_id], 0, table.size), 0, b""
    for attempt in range(_TRIES):
        client.link.send(request)
        received = b"".join(
            arrivals(client.link, client.wire_time_s(2, table.size) + _LATENCY_S / 2)
        )
        received = received.replace(request, b"").replace(client.codec.silence, b"")
        replies = [x.body[prefix:] for x in client.codec.split(received)[0] if x.id == servo_id]
        if attempt and not (received or collisions or data):
            return None
        data = next((each for each in replies if len(each) == table.size), data)
        collisions += len(replies) != 1 and len(received) > table.size
        if data and not collisions:
            break
    if not data:
        return (
            FoundServo(family, baud, servo_id, None, None, True) if collisions == _TRIES else None
        )
    name = model_name(model.decode(data[model.span]))
    return FoundServo(
        family, baud, servo_id, name, position.decode(data[position.span]), collisions == _TRIES
    )
