"""A simulated microcontroller, which joins simulated firmware to a line and a plant. No I/O."""

import dataclasses
import math

from sim2wire.hardware.device import CLOCK_MODULUS, MICROSECONDS, Status
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import Kind, Message
from sim2wire.hardware.mcu.mock_firmware import SimulatedFirmware
from sim2wire.hardware.mock.device import PlannedFaults, SimulatedDevice
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.line import microseconds
from sim2wire.hardware.mock.pacing import Lockstep
from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import Robot

_CHATTER = b"rst:0x1 (POWERON_RESET)\r\nboot: ready\r\n\0\xf8\x80"
"""Boot messages and noise, as a board may print them when it is reset."""
_BOARD_FAULTS = frozenset(
    {"chatter", "reset_on_open_s", "drift", "near_wrap", "reset_at_s", "emergency_stop_at_s"}
)
_FIRST_HELLO = Kind.HELLO, messages.next_hello(0)
_BEFORE_WRAP_US = 3 * MICROSECONDS
"""With the `near_wrap` fault, the clock wraps this long after a reset."""


class SimulatedBoard(SimulatedDevice):
    """The byte-level mock of a microcontroller that speaks the wire protocol."""

    def __init__(
        self,
        plant: Plant,
        *,
        lockstep: bool = False,
        faults: Faults | None = None,
        seed: int = 0,
        wiring_id: int = 0,
    ) -> None:
        robot = plant.robot
        if (
            len(robot.sensor_channels) > messages.MAX_SENSORS
            or len(robot.actuators) > messages.MAX_ACTUATORS
        ):
            raise InputError(
                f"{robot.name} has too many channels. The wire protocol carries at most "
                f"{messages.MAX_SENSORS} sensor channels and {messages.MAX_ACTUATORS} actuators."
            )
        super().__init__(plant, lockstep=lockstep, faults=faults or Faults(), seed=seed)
        identity = f"mock:{robot.name}:{wiring_id:x}" if wiring_id else f"mock:{robot.name}"
        self.description = dataclasses.replace(
            self.description,
            identity=identity,
            simulated=True,
            lockstep=lockstep,
            never_driven=True,
            wired_as_modelled=not wiring_id,
        )
        self._emergency_stop = False
        self._from_host = Deframer()
        self._as_the_host_receives = Deframer()
        self._last_replies: list[tuple[int, int]] = []
        """In lockstep: the type and sequence number of each valid reply in the last output."""
        self.reset()
        self._sensed = self._sense()

    @classmethod
    def supported_faults(cls, faults: Faults, robot: Robot) -> frozenset[str]:
        supported = super().supported_faults(faults, robot) | _BOARD_FAULTS
        if faults.servo:  # The reset is then meant for that servo alone.
            supported -= {"reset_at_s"}
        return supported

    @property
    def armed(self) -> bool:
        return self.firmware.status is Status.ARMED

    @property
    def status(self) -> str:
        return self.firmware.status.name.lower().replace("_", "-")

    def reset(self, boot_s: float = 0.0) -> None:
        """Restart the firmware, as a brown-out does. Requests are ignored for `boot_s` seconds."""
        self.firmware = SimulatedFirmware(
            self.description, self._pins, near_wrap=self._faults.near_wrap
        )
        self.firmware.set_emergency_stop(self._emergency_stop)
        self._deframer = Deframer()
        self._booted_us = self.now_us + microseconds(boot_s)
        self._clock_origin_us = CLOCK_MODULUS - _BEFORE_WRAP_US if self._faults.near_wrap else 0
        self._clock_origin_us -= round(self.now_us * (1 + self._faults.drift))
        if self._faults.chatter:
            self._outbound.put(_CHATTER, self.now_us)

    def split_requests(self, data: bytes) -> list[Message]:
        return messages.parse(self._from_host.feed(data))

    def take_output(self) -> bytes:
        output = super().take_output()
        if self.lockstep:
            replies = messages.parse(self._as_the_host_receives.feed(output))
            self._last_replies = [reply[:2] for reply in replies]
        return output

    def answer_in_lockstep(self, request: Message, pacer: Lockstep) -> bytes:
        was_armed = self.armed
        deadline_us = pacer.start_request(is_reading=request.kind == Kind.READ)
        self.receive(request)
        output = b""
        while request.kind != Kind.COMMAND:  # A command gets no reply, so there is no wait.
            output += self.take_output()
            if request.reply(b"")[:2] in self._last_replies:
                break
            if self.now_us >= deadline_us:
                output += Message(messages.SILENCE, request.sequence).to_frame()
                self._as_the_host_receives.feed(b"\0")
                break
            pacer.run_until(min(self.next_event_us, deadline_us))
        if request.kind == Kind.STOP or (was_armed and request.kind == Kind.HELLO):
            # Two more periods, so that the trace shows the stop.
            pacer.run_until(self.now_us + 2 * self.description.period_us)
        return output

    def receive(self, request: Message) -> None:
        """Put a frame from the host on the line, at the present time."""
        # A pty has no DTR line, so a host's first HELLO is the sign that it has opened the port.
        if request[:2] == _FIRST_HELLO:
            if self._faults.reset_on_open_s:
                self.reset(self._faults.reset_on_open_s)
            elif self._faults.chatter:
                self._outbound.put(_CHATTER, self.now_us)
        if self.plugged_in:
            self._inbound.send(request.to_frame(), self.now_us)
        self.run_until(self.now_us)

    @property
    def _device_us(self) -> int:
        """The time by the board's own clock, which may drift."""
        return self._clock_origin_us + math.ceil(self.now_us * (1 + self._faults.drift))

    def _watchdog_due_us(self) -> float:
        return (self.firmware.watchdog_due_us - self._clock_origin_us) / (1 + self._faults.drift)

    def _act_on(self, arrived: bytes) -> None:
        self.firmware.check_watchdog(self._device_us)
        if self.now_us >= self._booted_us:
            for request in messages.parse(self._deframer.feed(arrived)):
                self._handle(request)

    def _handle(self, request: Message) -> None:
        is_reading = request.kind == Kind.READ and not self.firmware.repeats_last(request)
        if is_reading:
            self._mark_reading()
        was_armed = self.armed
        if reply := self.firmware.handle(request, self._device_us):
            self._outbound.send(reply.to_frame(), self.now_us)
            if is_reading and (reading := self.firmware.last_reading):
                self._sensed, self._reading_number = list(reading.sensors), reading.number
        if self.armed and not was_armed:
            self.schedule_faults()
        if self.description.never_driven and self._is_driving():
            self.description = dataclasses.replace(self.description, never_driven=False)
            self.firmware.description = self.description

    def _is_driving(self) -> bool:
        """Whether the robot may have been moved from its rest pose.

        A board with no actuators counts as driving whenever it is armed, because the robot's servos
        are armed along with it.
        """
        applied = self.firmware.applied
        return self.armed and (not applied or applied != list(self._pins.at_rest()))

    def _sense(self) -> list[float]:
        return self.firmware.sense()

    def _applied(self) -> list[float]:
        return self.firmware.applied

    def _own_faults(self) -> PlannedFaults:
        return [
            (self._faults.reset_at_s, self.reset),
            (self._faults.emergency_stop_at_s, lambda: self._begin(self._set_emergency_stop)),
        ]

    def _set_emergency_stop(self, pressed: bool) -> None:
        self._emergency_stop = pressed
        self.firmware.set_emergency_stop(pressed)
