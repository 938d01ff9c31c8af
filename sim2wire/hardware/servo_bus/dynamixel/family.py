"""How to drive ROBOTIS Dynamixel servos of the X series, on Protocol 2.0."""

import math
import struct
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar

from sim2wire.hardware.servo_bus.dynamixel.codec import DynamixelCodec
from sim2wire.hardware.servo_bus.dynamixel.models import MODELS
from sim2wire.hardware.servo_bus.family import ConnectedServo, ServoFamily, ServoStatus
from sim2wire.hardware.servo_bus.packets import Register
from sim2wire.spec.errors import InputError

if TYPE_CHECKING:
    from sim2wire.hardware.servo_bus.mock_servo import SimulatedServo

REGISTERS = {
    "model": Register(0, 2),
    "firmware": Register(6),
    "id": Register(7),
    "return_delay": Register(9),
    "drive_mode": Register(10),
    "mode": Register(11),
    "offset": Register(20, 4, signed=True),
    "tag": Register(24, 4),  # Moving Threshold, which affects only the Moving flag.
    "max_celsius": Register(31),
    "max_decivolts": Register(32, 2),
    "min_decivolts": Register(34, 2),
    "max_effort": Register(36, 2),
    "max_current": Register(38, 2),
    "max_position": Register(48, 4),
    "min_position": Register(52, 4),
    "torque": Register(64),
    "alarm": Register(70),
    "watchdog": Register(98, signed=True),
    "torque_limit": Register(100, 2, signed=True),  # Goal PWM
    "goal_current": Register(102, 2, signed=True),
    "profile": Register(108, 8),  # Profile Acceleration and Velocity. 0 means no limit.
    "goal": Register(116, 4, signed=True),
    "load": Register(124, 2, signed=True),  # Present PWM
    "current": Register(126, 2, signed=True),
    "position": Register(132, 4, signed=True),
    "decivolts": Register(144, 2),
    "celsius": Register(146),
}
CURRENT_MODE = 0
POSITION_MODE = 3
EXTENDED_POSITION_MODE = 4
"""Position control over many turns, in which a goal may be across the wrap."""
FULL_EFFORT = 885
"""The PWM value that means 100%."""
WATCHDOG_UNIT_S = 0.02
INDIRECT_ADDRESSES = 168
"""Where the table of indirect addresses starts."""
_INDIRECT_DATA = (224, 208)
"""Where the indirect data starts: usually at 224, but at 208 in early firmware of the XL330."""
_INDIRECT_REGISTERS = {
    "position": "torque alarm watchdog load position decivolts celsius goal",
    "effort": "torque alarm watchdog current position decivolts celsius torque_limit goal_current",
}
"""For each kind of actuator: the registers that a tick reads, and then the 4 bytes that it writes.
"""
_REVERSED = 0x01
"""The bit of Drive Mode that reverses the servo's direction."""
_TORQUE_ON_BY_GOAL = 0x08
"""The bit of Drive Mode that makes a new goal switch torque on. It must be clear."""
_GOAL_TOLERANCE = 8
"""How far a goal that is read back may be from the one written, in counts or units of current."""
_REPLY = struct.Struct("<xBBbhiHB")
"""The error byte, which is skipped, and then the registers that a tick reads."""
_BLOCK_BYTES = _REPLY.size - 1
_PLAUSIBLE_DECIVOLTS = range(20, 300)


class Dynamixel(ServoFamily):
    """A bus of Dynamixel servos.

    The registers that a tick needs are scattered, so `prepare` gathers them with *indirect
    addresses*: a table in the servo that maps chosen bytes into one block. One short read then gets
    them all.
    """

    name = "dynamixel"
    models = MODELS
    bus_bytes_per_tick = 28
    servo_bytes_per_tick = 29
    max_watchdog_s = 2.54
    slow_link_advice = "Lowering each Dynamixel's Return Delay Time helps too."
    codec = DynamixelCodec()
    registers = REGISTERS
    bauds = (1_000_000, 57_600, 115_200, 2_000_000, 3_000_000, 4_000_000, 4_500_000, 9600)
    tags = range(11, 75)
    alarms: ClassVar = {1: "voltage", 4: "heat", 8: "encoder", 16: "electrical", 32: "overload"}
    if_silent = "stops, with its torque still on"

    @classmethod
    def mock_servo_type(cls) -> "type[SimulatedServo]":
        from sim2wire.hardware.servo_bus.dynamixel.mock import SimulatedDynamixel

        return SimulatedDynamixel

    @classmethod
    def is_reversed(cls, settings: Mapping[str, int]) -> bool:
        return bool(settings["drive_mode"] & _REVERSED)

    def wanted_settings(self, unit: ConnectedServo) -> dict[str, int]:
        settings, mode = unit.settings, POSITION_MODE
        if unit.actuator.kind == "effort":
            mode = CURRENT_MODE
        elif settings["offset"] or settings["mode"] == EXTENDED_POSITION_MODE:
            # A homing offset can move a position outside 0 to 4095, where only this mode accepts a
            # goal.
            mode = EXTENDED_POSITION_MODE
        return {"mode": mode, "drive_mode": settings["drive_mode"] & ~_TORQUE_ON_BY_GOAL}

    def is_multi_turn(self, unit: ConnectedServo) -> bool:
        return unit.settings["mode"] != POSITION_MODE

    def settings_for_the_wrap(
        self, unit: ConnectedServo, middle: int
    ) -> tuple[dict[str, int], int]:
        return {"mode": EXTENDED_POSITION_MODE}, 0

    def prepare(self) -> None:
        for unit in self.units:
            self._check_current(unit)
            self._map_registers(unit)
        ids = [unit.servo.id for unit in self.units]
        # Find where the indirect data is. At the right address, every servo's voltage is plausible.
        for address in _INDIRECT_DATA:
            self.status_block = Register(address, _BLOCK_BYTES)
            self.goal = Register(address + _BLOCK_BYTES, 4)
            found = self.client.read_with_retries(ids, self.status_block)
            volts = [_REPLY.unpack(b"\0" + data)[-2] for data in found.values()]
            if len(volts) == len(ids) and all(each in _PLAUSIBLE_DECIVOLTS for each in volts):
                return
        raise InputError(
            f"The servos on {self.client.link.name} seem to have different register layouts, which "
            "old firmware can cause. Update each servo's firmware with DYNAMIXEL Wizard."
        )

    def decode(self, unit: ConnectedServo, reply: bytes) -> ServoStatus:
        torque, alarm, watchdog, load, position, decivolts, celsius = _REPLY.unpack(reply)
        disarmed_by = None
        if not decivolts:  # A restart clears the indirect addresses, so the block reads as zeros.
            disarmed_by = "reset"
        elif watchdog <= 0 or not torque:  # The watchdog reads -1 once it has tripped.
            disarmed_by = "watchdog" if watchdog < 0 else "torque"
        limit: float = self._torque_limit(unit)
        if unit.actuator.kind == "effort":
            limit = max(map(abs, unit.actuator.range)) / self._amps_per_unit(unit)
        return ServoStatus(position, load / limit, decivolts / 10, celsius, alarm, disarmed_by)

    def encode_goal(self, unit: ConnectedServo, goal: float) -> bytes:
        if unit.actuator.kind == "effort":
            return struct.pack(
                "<hh", self._torque_limit(unit), int(goal / self._amps_per_unit(unit))
            )
        return struct.pack("<i", round(goal))

    def switch_on(self, goals: Mapping[int, bytes]) -> Iterator[None]:
        # The servos that are driven by current have their torque switched off first. Clearing a
        # tripped watchdog releases the old goal, and an old current would spin the joint freely.
        current_ids = [unit.servo.id for unit in self.units if unit.actuator.kind == "effort"]
        periods = math.ceil(round(self.robot.watchdog_timeout_s / WATCHDOG_UNIT_S, 6))

        def close_enough(servo: int, written: bytes, found: bytes) -> bool:
            """Allow a small difference between the goal that was written and the one read back.

            Some firmware is reported to make its goals follow its present values while torque is
            off.
            """
            layout = "<2xh" if servo in current_ids else "<i"
            (ours,), (theirs,) = struct.unpack(layout, written), struct.unpack(layout, found)
            return bool(abs(ours - theirs) <= _GOAL_TOLERANCE)

        self.set("torque", dict.fromkeys(current_ids, 0))
        yield
        self.set_each("watchdog", lambda _: 0)  # While it is tripped, a servo refuses goals.
        yield
        self.client.set(self.goal, goals, "goal", close_enough)
        yield
        self.set_each("watchdog", lambda _: periods)
        yield
        limit = REGISTERS["torque_limit"]
        self.client.try_write_verified(
            limit, {x.servo.id: limit.encode(self._torque_limit(x)) for x in self.units}
        )
        yield
        self.set_each("profile", lambda _: 0)
        yield
        self.set_each("torque", lambda _: 1)
        yield
        # Set the limit again. The firmware that `close_enough` allows for would have overwritten
        # it.
        self.set_each("torque_limit", self._torque_limit)

    def _torque_limit(self, unit: ConnectedServo) -> int:
        """The servo's torque limit as a PWM value. It is at least 1, as loads are divided by it."""
        return min(round(unit.servo.torque_limit * FULL_EFFORT), unit.settings["max_effort"]) or 1

    def _amps_per_unit(self, unit: ConnectedServo) -> float:
        return MODELS[unit.servo.model].amps_per_unit or 0.0

    def _check_current(self, unit: ConnectedServo) -> None:
        max_amps = unit.settings["max_current"] * self._amps_per_unit(unit)
        needed_amps = max(map(abs, unit.actuator.range))
        if unit.actuator.kind == "effort" and needed_amps > max_amps + 1e-9:
            raise InputError(
                f"The servo {unit} allows only {max_amps:.3g} A, but its actuator's range needs "
                f"{needed_amps:.3g} A. Raise the servo's Current Limit, or train with a narrower "
                "range."
            )

    def _map_registers(self, unit: ConnectedServo) -> None:
        """Write the servo's table of indirect addresses, unless it is right already."""
        spans = [REGISTERS[name].span for name in _INDIRECT_REGISTERS[unit.actuator.kind].split()]
        wanted = b"".join(
            self.codec.number(x) for span in spans for x in range(span.start, span.stop)
        )
        table, servo = Register(INDIRECT_ADDRESSES, len(wanted)), unit.servo.id
        if self.client.read_with_retries([servo], table).get(servo) == wanted:
            return
        # The table is locked while torque is on, and switching torque off here could drop a load.
        if unit.settings["torque"]:
            raise InputError(
                f"The servo {unit} can't be set up, because another program has left its torque "
                "on. Support the robot so that it can't fall, and then switch the servos' power "
                "off and on."
            )
        self.client.set(table, {servo: wanted}, "indirect addresses")
