"""What moves a simulated device's time: the computer's clock, or the host's requests. No I/O."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sim2wire.hardware.device import MICROSECONDS
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import SILENCE, Kind, Message
from sim2wire.hardware.mcu.mock import SimulatedBoard
from sim2wire.hardware.mock.device import SimulatedDevice
from sim2wire.hardware.mock.line import microseconds
from sim2wire.hardware.servo_bus.mock import PACKET_GAP_US, SimulatedBus
from sim2wire.hardware.servo_bus.packets import Instruction, Packet

_PATIENCE_S = 2.0
_RETRY_US = 100_000


def _splitter(device: SimulatedDevice) -> Callable[[bytes], list[Any]]:
    """What cuts the host's bytes into requests, so that faults can strike each one."""
    if not isinstance(device, SimulatedBus):
        deframer = Deframer()
        return lambda data: messages.parse(deframer.feed(data))
    codec, rest = device.codec, b""

    def split(data: bytes) -> list[Packet]:
        nonlocal rest
        packets, rest, _ = codec.split(data if data.startswith(codec.header) else rest + data)
        return packets

    return split


class RealTime:
    """`exchange` takes the host's bytes and the seconds since the start, and returns ours."""

    def __init__(self, device: Any) -> None:
        self._device, self._split = device, _splitter(device)

    @property
    def next_due_s(self) -> float:
        return float(self._device.next_event_us / MICROSECONDS)

    def exchange(self, data: bytes, now_s: float) -> bytes:
        self._device.run_until(microseconds(now_s))
        for request in self._split(data):
            self._device.hear(request)
        return bytes(self._device.take_output())


class Lockstep:
    """Each request for a reading comes a period after the last, and takes no real time.

    Where a real host would wait in vain, the device's time moves on, and the host is told so.
    """

    def __init__(self, device: SimulatedDevice, together: Sequence[SimulatedDevice] = ()) -> None:
        """`together` share one plant and one time, in the order in which the host reads them."""
        self._device, self._first = device, (*together, device)[0]
        self._others = [each for each in together if each is not device]
        self._period_us = device.description.period_us
        self._split, self._as_the_host_hears = _splitter(device), Deframer()
        self._output = b""
        self._next_read_us = self._period_us
        self._last_heard_s = 0.0

    @property
    def next_due_s(self) -> float:
        """A host that has died or been unplugged asks for nothing, yet the watchdog must trip."""
        waiting = self._device.armed or not self._device.plugged_in
        return self._last_heard_s + _PATIENCE_S if waiting else math.inf

    def exchange(self, data: bytes, now_s: float) -> bytes:
        device = self._device
        if now_s >= self.next_due_s:
            self._last_heard_s = now_s
            silence_us = max(microseconds(_PATIENCE_S), device.description.watchdog_us)
            self._run_until(device.now_us + silence_us + 2 * self._period_us)
        for request in self._split(data):
            self._last_heard_s = now_s
            if isinstance(device, SimulatedBus):
                self._converse_on_a_bus(device, request)
            elif isinstance(device, SimulatedBoard):
                self._converse(device, request)
        self._collect()
        output, self._output = self._output, b""
        return output

    def _run_until(self, time_us: int) -> None:
        # By periods, so that no device gets far ahead and moves the plant past another's watchdog.
        while self._others and self._device.now_us + self._period_us < time_us:
            self._run_until(self._device.now_us + self._period_us)
        for device in (self._device, *self._others):
            device.run_until(time_us)

    def _deadline_us(self, *, is_reading: bool) -> int:
        if not is_reading:
            return self._device.now_us + _RETRY_US
        device = self._device
        # The rest of a tick's readings follow the first at once, or that one would go stale.
        follows, device.is_due_a_reading = device.is_due_a_reading, False
        self._run_until(device.now_us if follows else max(self._next_read_us, device.now_us))
        if device is self._first:
            for other in self._others:
                other.is_due_a_reading = True
        device.asked_us, self._next_read_us = device.now_us, device.now_us + self._period_us
        return self._next_read_us

    def _converse(self, board: SimulatedBoard, request: Message) -> None:
        was_armed, deadline_us = (
            board.armed,
            self._deadline_us(is_reading=request.kind == Kind.READ),
        )
        board.hear(request)
        while request.kind != Kind.COMMAND and request.reply(b"")[:2] not in self._collect():
            if board.now_us >= deadline_us:
                self._output += Message(SILENCE, request.sequence).to_frame()
                self._as_the_host_hears.feed(b"\0")
                break
            self._run_until(min(board.next_event_us, deadline_us))
        if request.kind == Kind.STOP or (was_armed and request.kind == Kind.HELLO):
            self._run_until(board.now_us + 2 * self._period_us)  # So that the trace shows the stop.

    def _converse_on_a_bus(self, bus: SimulatedBus, request: Packet) -> None:
        deadline_us = self._deadline_us(is_reading=bus.is_tick(request))
        bus.hear(request)
        # A host doesn't wait for a write that gets no reply, so its next tick mustn't either.
        is_answered = request.body[0] != Instruction.SYNC_WRITE
        while is_answered and bus.is_busy and bus.now_us < deadline_us:
            self._run_until(min(bus.next_event_us, deadline_us))
        replies = bus.take_output()
        self._output += replies
        if asked := bus.sync_read_of(request):
            _, size, ids = asked
            length = len(bus.codec.status_prefix) + 1 + size
            if set(ids) - {x.id for x in bus.codec.split(replies)[0] if len(x.body) == length}:
                self._output += bus.codec.silence
                # While a real host waits, servos give up on a packet whose length was damaged.
                self._run_until(max(min(bus.now_us + PACKET_GAP_US, deadline_us), bus.now_us))

    def _collect(self) -> list[tuple[int, int]]:
        """Queue the device's output for the host. Return what the host will find in a board's."""
        output = self._device.take_output()
        self._output += output
        return [reply[:2] for reply in messages.parse(self._as_the_host_hears.feed(output))]


def pace(device: SimulatedDevice, together: Sequence[SimulatedDevice] = ()) -> RealTime | Lockstep:
    return Lockstep(device, together) if device.lockstep else RealTime(device)
