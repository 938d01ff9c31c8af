"""The control loop. Every motor command goes through it.

Each tick reads the device, checks the reading, computes a command, checks the command, sends it and
logs it. The commands may come from a policy, an excitation, a preflight or a conformance check.
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from sim2wire.hardware.device import DeviceDescription, Reading
from sim2wire.runtime.binding import ChannelBinding, PolicyColumns
from sim2wire.runtime.clock import Clock, Ticker
from sim2wire.runtime.guard.guard import Guard, check_status
from sim2wire.runtime.log.recorder import Recorder
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.limits import Limits


class CommandSource(Protocol):
    """Anything that decides the loop's commands, such as a policy."""

    @property
    def state(self) -> Sequence[float]:
        """The source's memory. It is logged, and the guard reads the estimates of gravity in it."""

    def act(self, observation: Sequence[float]) -> Sequence[float]:
        """Return the action for an observation."""

    def advance(self) -> None:
        """Do the work that could wait until the command was sent, such as updating `state`."""

    def warm(self) -> None:
        """Warm the CPU's caches, just before a tick starts."""


class DrivenDevice(Protocol):
    """The part of a `Device` that the loop uses."""

    def describe(self) -> DeviceDescription: ...

    def arm(self) -> None: ...

    def read(self, timeout_s: float, /) -> Reading | None: ...

    def write(self, reading: Reading, command: Sequence[float], /) -> None: ...


def _no_setpoints(seconds: float) -> Sequence[float]:
    return ()


class ControlLoop:
    """Runs a command source against a device, through the guard.

    Any method may raise a `Fault`. The caller must then stop the device.
    """

    def __init__(
        self,
        device: DrivenDevice,
        clock: Clock,
        stop: StopRequest,
        columns: PolicyColumns,
        limits: Limits,
        recorder: Recorder | None,
    ) -> None:
        self._device, self._clock, self._stop = device, clock, stop
        self._columns, self._limits, self._recorder = columns, limits, recorder
        self.tick = -1
        """The current period, counted from the last `start`."""
        self.commanded = self.missed = 0
        """How many periods got a command, and how many didn't, over every `start`."""
        self.reading: Reading
        """The reading that the current tick is handling."""
        self._earlier_ticks = 0

    def start(self, zeros: dict[str, float], *, armed: bool) -> None:
        """Start counting ticks from 0, with a new guard.

        With `armed`, this arms the device. Without it, commands are logged but not sent.
        """
        self._binding = ChannelBinding(self._columns, self._device.describe(), zeros)
        self._guard = Guard(
            self._limits,
            self._binding.signal_names,
            self._binding.actuators,
            self._columns.state_names,
        )
        self._earlier_ticks += self.tick + 1
        self.tick, self._armed = -1, armed
        if armed:
            self._device.arm()
        self._ticker = Ticker(self._clock, self._limits.period_s)

    def run(
        self,
        source: CommandSource,
        ticks: float = math.inf,
        setpoints_at: Callable[[float], Sequence[float]] = _no_setpoints,
    ) -> bool:
        """Run for `ticks` periods. Return False if a stop is requested first."""
        end = self.tick + 1 + ticks
        while self.tick + 1 < end:
            skipped_from = self.tick + 1
            self.tick = self._ticker.wait(source.warm)
            late_s = self._clock.now_s() - self._ticker.due_s
            self.missed += int(min(self.tick, end)) - skipped_from
            if self._stop.requested:
                return False
            if self.tick >= end:
                break
            setpoints = setpoints_at(self.tick * self._limits.period_s)
            if (reading := self._read()) is None:
                self.missed += 1
                self._guard.check_silence(self.tick)
                continue
            signals = self.step(reading, source, setpoints, late_s)
            source.advance()
            self._guard.check_trends(self.tick, signals, source.state)
        return True

    def check_still_armed(self) -> None:
        """Take one more reading, to see that the device stayed armed through the last period."""
        while not self._stop.requested:
            self.tick = self._ticker.wait()
            if self._read():
                return
            self._guard.check_silence(self.tick)

    def step(
        self,
        reading: Reading,
        source: CommandSource,
        setpoints: Sequence[float] = (),
        late_s: float = 0.0,
    ) -> list[float]:
        """Compute, check, send and log the command for one reading.

        Return the reading's signals.
        """
        binding, guard, self.reading = self._binding, self._guard, reading
        signals = binding.signals(reading, setpoints)
        observation, action, sent = binding.observation(signals), None, False
        try:
            guard.check_signals(signals)
            action = source.act(observation)
            command = binding.command(action)
            guard.check_command(command, signals)
            if self._armed:
                self._device.write(reading, command)
                sent = True
        finally:
            # Log the tick even if the guard rejects it, because that tick explains the fault.
            if self._recorder:
                tick = self._earlier_ticks + self.tick
                self._recorder.add(tick, late_s, reading, observation, source.state, action, sent)
        self.commanded += 1
        return signals

    def _read(self) -> Reading | None:
        reading = self._device.read(self._ticker.reply_timeout_s())
        if reading and self._armed:
            check_status(reading.status)
        return reading
