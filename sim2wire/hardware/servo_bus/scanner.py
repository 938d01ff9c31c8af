"""`scan`: find the servos on a port, of either make and at any baud rate. It only reads."""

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
_LATENCY_S = 0.05  # An adapter may hold a reply back, by 16 ms or so.
_TRIES = 4


@dataclass(frozen=True)
class FoundServo:
    family: str
    baud: int
    id: int
    model: str | None
    position: int | None
    duplicate: bool
    """More than one servo has this id, at this baud rate or at another."""


@dataclass(frozen=True)
class ScanResult:
    servos: list[FoundServo]
    duplicates: list[int]


def scan(port: str | Path, *, family: str | None = None, bauds: Sequence[int] = ()) -> ScanResult:
    if family is not None and family not in FAMILIES:
        raise InputError(f"There is no family '{family}'; {suggest(family.lower(), FAMILIES)}")
    if not all(9600 <= baud <= 4_500_000 for baud in bauds):
        raise InputError("A servo's baud rate is from 9600 to 4500000.")
    found: list[FoundServo] = []
    with closing(SerialLink(str(port), 1_000_000)) as link:
        for name in [family] if family else FAMILIES:
            # A socket has no baud rate, and would give the same servos at each.
            rates = dict.fromkeys(bauds or FAMILIES[name].bauds)
            for baud in list(rates)[: None if link.has_baud else 1]:
                if not link.set_baud(baud):
                    _log.warning("This adapter can't do %d baud, so that was left out.", baud)
                    continue
                wire = BusClient(link, FAMILIES[name].codec, baud)
                if suspects := _suspects(wire, name):
                    suspects |= _suspects(wire, name)  # In case a packet was lost.
                found += filter(None, (_examine(wire, name, baud, x) for x in sorted(suspects)))
    places = [(each.family, each.id) for each in found]
    duplicates = {x.id for x in found if x.duplicate or places.count((x.family, x.id)) > 1}
    servos = [replace(each, duplicate=each.id in duplicates) for each in found]
    return ScanResult(servos, sorted(duplicates))


def _suspects(wire: BusClient, family: str) -> set[int]:
    """Call each id in quick succession. Those called shortly before any garble are suspects too."""
    model, called_s = FAMILIES[family].registers["model"], {}
    gap_s, suspects = wire.wire_time_s(1, model.size) + _TURNAROUND_S, set()
    rest = b""
    for servo in _IDS:
        called_s[servo] = time.monotonic()
        wire.link.send(wire.codec.sync_read([servo], model.address, model.size))
        if data := b"".join(arrivals(wire.link, gap_s + _LATENCY_S * (servo == _IDS[-1]))):
            packets, rest, damaged = wire.codec.split(rest + data)
            suspects |= {packet.id for packet in packets if packet.id in _IDS}
            if damaged or not packets:
                since_s = time.monotonic() - gap_s - _LATENCY_S
                suspects |= {each for each, at_s in called_s.items() if at_s >= since_s}
    return suspects


def _examine(wire: BusClient, family: str, baud: int, servo: int) -> FoundServo | None:
    """Two servos with one id answer at once, which garbles any reply in which they differ."""
    registers = FAMILIES[family].registers
    model, position = registers["model"], registers["position"]
    table, prefix = Register(0, position.span.stop), len(wire.codec.status_prefix) + 1
    request, clashes, data = wire.codec.sync_read([servo], 0, table.size), 0, b""
    for attempt in range(_TRIES):
        wire.link.send(request)
        heard = b"".join(arrivals(wire.link, wire.wire_time_s(2, table.size) + _LATENCY_S / 2))
        heard = heard.replace(request, b"").replace(wire.codec.silence, b"")
        replies = [x.body[prefix:] for x in wire.codec.split(heard)[0] if x.id == servo]
        if attempt and not (heard or clashes or data):
            return None
        data = next((each for each in replies if len(each) == table.size), data)
        clashes += len(replies) != 1 and len(heard) > table.size
        if data and not clashes:
            break
    if not data:
        return FoundServo(family, baud, servo, None, None, True) if clashes == _TRIES else None
    name = model_name(model.decode(data[model.span]))
    return FoundServo(
        family, baud, servo, name, position.decode(data[position.span]), clashes == _TRIES
    )
