"""A host that breaks the protocol's rules on purpose, but whose commands all pass the guard."""

import logging
from collections.abc import Sequence

from sim2wire.hardware.device import (
    MICROSECONDS,
    NUMBER_MODULUS,
    DeviceDescription,
    Reading,
    Status,
)
from sim2wire.hardware.link import Link, arrivals
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import REPLY, Kind, Message
from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.runtime.bringup.conformance.keep_still import KeepStill
from sim2wire.runtime.clock import Clock
from sim2wire.runtime.log.recorder import Recorder
from sim2wire.runtime.loop import ControlLoop
from sim2wire.spec.driver import BITS_PER_BYTE
from sim2wire.spec.errors import Fault
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.robot import DEFAULT_BAUD

_log = logging.getLogger(__name__)
_REPLY_S = 0.1


class Violation(Exception):
    """The device broke a rule of the protocol. The message says how."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Violation(problem)


def _show_text(line: str) -> None:
    """Show what the firmware prints during the handshake, which may explain a failure."""
    _log.info("device: %s", line)


class Probe:
    """Gives the checks message-level access to a device."""

    def __init__(self, link: Link, clock: Clock, baud: int = DEFAULT_BAUD) -> None:
        self.link = link
        self.clock = clock
        self.byte_s = BITS_PER_BYTE / baud
        self.description = Microcontroller(link, clock.now_s, _show_text).describe()
        self.period_s = self.description.period_us / MICROSECONDS
        self.watchdog_s = self.description.watchdog_us / MICROSECONDS
        self.codec = messages.TickCodec(self.description)
        self.token = 0
        self._deframer = Deframer()
        self._sequence = NUMBER_MODULUS - 50  # So that it wraps.
        self.token_to_send = 0
        self._keep_still = KeepStill(self.description)
        self.record_with(None)

    def message(self, kind: int, payload: bytes = b"") -> Message:
        """Make a request with the next sequence number, without sending it."""
        self._sequence = (self._sequence + 1) % NUMBER_MODULUS
        return Message(kind, self._sequence, payload)

    def send(self, kind: int, payload: bytes = b"") -> Message:
        request = self.message(kind, payload)
        self.link.send(request.to_frame())
        return request

    def reply_to(self, request: Message) -> bytes | None:
        """Wait for the reply to `request`, and return its payload. None if it doesn't come."""
        for data in arrivals(self.link, _REPLY_S + self.period_s, self.clock.now_s):
            for reply in messages.parse(self._deframer.feed(data)):
                if reply[:2] == (request.kind | REPLY, request.sequence):
                    return reply.payload
        return None

    def ask(self, kind: Kind, payload: bytes = b"") -> bytes:
        """Send a request and return the reply's payload. Raises Violation if there is no reply."""
        if (reply := self.reply_to(self.send(kind, payload))) is None:
            raise Violation(f"{kind.name} got no reply")
        return reply

    def read(self) -> Reading:
        try:
            reading = self.codec.decode_reading(self.ask(Kind.READ))
        except messages.Malformed as error:
            raise Violation(f"a reading had {error}") from error
        if reading.status is Status.EMERGENCY_STOP:
            problem = "The emergency stop is pressed, or its wire is open."
            raise Fault("emergency-stop", problem, "Release it, and check its wiring.")
        return reading

    def try_to_arm(self, reading: Reading) -> int:
        """Ask to arm in response to `reading`.

        Return the token, which is 0 if the device refuses.
        """
        reply = self.ask(Kind.ARM, messages.encode_number(reading.number))
        require(len(reply) == 2, "the reply to ARM was not a token")
        return messages.decode_number(reply)

    def record_with(self, recorder: Recorder | None) -> None:
        still = self._keep_still
        self.loop = ControlLoop(
            _ProbeDevice(self), self.clock, StopRequest(), still, still.limits, recorder
        )

    def arm(self) -> None:
        self.loop.start({}, armed=True)

    def command(self, reading: Reading, token: int | None = None) -> None:
        """Send the keep-still command for `reading`. `token` replaces the device's real token."""
        self.token_to_send = self.token if token is None else token
        self.loop.tick += 1
        try:
            self.loop.step(reading, self._keep_still)
        except Fault as fault:
            if fault.cause == "link":
                raise
            reason = "this computer's safety checks blocked the test's command"
            raise Violation(f"not tested, because {reason}. {fault.problem}") from fault

    def wait(self, seconds: float) -> None:
        self.clock.sleep_until(self.clock.now_s() + seconds)

    def stop(self) -> None:
        self.reply_to(self.send(Kind.STOP))


class _ProbeDevice:
    """Adapts a probe to the control loop's `DrivenDevice`."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe

    def describe(self) -> DeviceDescription:
        return self._probe.description

    def arm(self) -> None:
        self._probe.token = self._probe.try_to_arm(self._probe.read())
        require(self._probe.token, "it refused ARM, although the reading was fresh")

    def read(self, timeout_s: float) -> Reading:
        return self._probe.read()

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        probe = self._probe
        payload = probe.codec.encode_command(probe.token_to_send, reading.number, command)
        probe.send(Kind.COMMAND, payload)
