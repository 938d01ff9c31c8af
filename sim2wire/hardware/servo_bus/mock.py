"""A simulated servo bus: the line, the servos on it, and the plant that they move. No I/O."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sim2wire.hardware.mock.device import PlannedFaults, SimulatedDevice
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.pacing import Lockstep
from sim2wire.hardware.mock.plant import Plant
from sim2wire.hardware.mock.shared_plant import PlantView
from sim2wire.hardware.servo_bus.driver import ServoBusDriver
from sim2wire.hardware.servo_bus.family import LOCKSTEP_MOCK_FIRMWARE, MOCK_FIRMWARE, fingerprint
from sim2wire.hardware.servo_bus.joint import range_crosses_wrap, range_in_counts
from sim2wire.hardware.servo_bus.mock_servo import SimulatedServo
from sim2wire.hardware.servo_bus.packets import BROADCAST, Instruction, Packet
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN, RAD_PER_COUNT
from sim2wire.spec.calibration import JointCalibration
from sim2wire.spec.robot import Robot

PACKET_GAP_US = 1500
"""A servo discards an incomplete packet after this much silence."""
_BUS_FAULTS = frozenset(
    {
        *("servo", "servo_fault", "servo_at_s", "reset_at_s"),
        *("echo", "duplicate_id", "uncalibrated", "near_wrap"),
    }
)
_HEALTH = {"overheat": {"celsius": 68}, "brownout": {"decivolts": 33}, "overload": {"alarm": 32}}
"""The register values that each `servo_fault` gives the faulty servo."""


class _Mounted(NamedTuple):
    """A servo, with its shaft's count in the rest pose and the sign of its direction."""

    servo: SimulatedServo
    zero: int
    direction: int


class SimulatedBus(SimulatedDevice):
    """The byte-level mock of a servo bus.

    Servos know nothing of arming. The bus counts as armed while some servo has torque and goals
    keep arriving.
    """

    def __init__(
        self, plant: Plant, *, lockstep: bool, faults: Faults, seed: int, wiring_id: int = 0
    ) -> None:
        assert isinstance(plant, PlantView)
        self.bus = ServoBusDriver.of(plant.robot)
        paced = faults.model_copy(update={"baud": faults.baud or self.bus.baud})
        super().__init__(plant, lockstep=lockstep, faults=paced, seed=seed + wiring_id)
        self._plant_view = plant
        self._family = self.bus.family
        self._servo_type = self._family.mock_servo_type()
        self.codec = self._family.codec
        self._unfinished_from_host = b""
        self._sensed = self._sense()
        self._mounted = [
            self._mount(name, servo, int(counts))
            for (name, servo), counts in zip(self.bus.servos.items(), self._sensed, strict=True)
        ]
        self.servos = {
            name: x.servo for name, x in zip(self.bus.servos, self._mounted, strict=True)
        }
        self._faulty_servo = self.servos.get(faults.servo or "", self._mounted[-1].servo)
        if faults.duplicate_id:
            other = next(x for x in self.servos.values() if x is not self._faulty_servo)
            self._faulty_servo["id"] = other["id"]
        self._jammed_at: int | None = None
        self._unfinished_from_line = b""
        self._last_received_us = 0
        self._last_goal_us = -math.inf
        self._armed = False
        self._status = "booted"
        self._readings = 0

    @classmethod
    def supported_faults(cls, faults: Faults, robot: Robot) -> frozenset[str]:
        supported = super().supported_faults(faults, robot) | _BUS_FAULTS
        if faults.servo and faults.servo not in robot.actuators:  # That servo is on another bus.
            supported -= {"servo", "servo_fault", "duplicate_id", "reset_at_s"}
        if len(robot.actuators) < 2:
            supported -= {"duplicate_id"}
        return supported

    @property
    def armed(self) -> bool:
        return self._armed

    @property
    def status(self) -> str:
        return self._status

    @property
    def is_busy(self) -> bool:
        """Whether any bytes are still on the line, in either direction."""
        return min(self._inbound.next_due_us, self._outbound.next_due_us) < math.inf

    def calibration(self) -> dict[str, JointCalibration]:
        """How each servo is really mounted, which is what `calibrate` should measure."""
        joints = {}
        for (name, spec), (servo, zero, direction) in zip(
            self.bus.servos.items(), self._mounted, strict=True
        ):
            sensor = self._plant_view.robot.joint_channels[name]
            settings = {x: servo[x] for x in servo.registers}
            joints[name] = JointCalibration(
                servo=fingerprint(spec, settings),
                zero=(zero + servo.offset_sign * servo["offset"]) % COUNTS_PER_TURN,
                direction=1 if direction > 0 else -1,
                range=None if sensor.continuous else sensor.range,
            )
        return joints

    def accepts_baud(self, baud: int) -> bool:
        return baud == self.bus.baud

    def split_requests(self, data: bytes) -> list[Packet]:
        if not data.startswith(self.codec.header):
            data = self._unfinished_from_host + data
        packets, self._unfinished_from_host, _ = self.codec.split(data)
        return packets

    def answer_in_lockstep(self, request: Packet, pacer: Lockstep) -> bytes:
        deadline_us = pacer.start_request(is_reading=self.is_tick(request))
        self.receive(request)
        # A sync write gets no reply. A real host doesn't wait for it, so no time passes here.
        is_answered = request.body[0] != Instruction.SYNC_WRITE
        while is_answered and self.is_busy and self.now_us < deadline_us:
            pacer.run_until(min(self.next_event_us, deadline_us))
        output = self.take_output()
        if asked := self.sync_read_of(request):
            _, size, ids = asked
            length = len(self.codec.status_prefix) + 1 + size
            if set(ids) - {x.id for x in self.codec.split(output)[0] if len(x.body) == length}:
                output += self.codec.silence
                # A real host would wait now. That gives the servos time to discard a packet whose
                # length was damaged.
                pacer.run_until(max(min(self.now_us + PACKET_GAP_US, deadline_us), self.now_us))
        return output

    def receive(self, request: Packet) -> None:
        """Put a packet from the host on the line, at the present time."""
        if self.plugged_in:
            packet = self.codec.encode(*request)
            self._inbound.send(packet, self.now_us)
            if self._faults.echo:
                self._outbound.put(packet, self.now_us)
        self.run_until(self.now_us)

    def sync_read_of(self, packet: Packet) -> tuple[int, int, bytes] | None:
        """The address, size and ids of a sync read. None for any other packet."""
        is_read = packet.body[0] in (Instruction.SYNC_READ, Instruction.FAST_SYNC_READ)
        return self._fields(packet.body) if is_read and packet.id == BROADCAST else None

    def is_tick(self, packet: Packet) -> bool:
        """Whether a packet reads every servo's position, and so starts a control period."""
        if not (asked := self.sync_read_of(packet)):
            return False
        address, size, ids = asked
        places = self._servo_type.position_addresses()
        return len(ids) >= len(self.servos) and any(address <= x < address + size for x in places)

    def _mount(self, name: str, spec: Servo, counts: int) -> _Mounted:
        """Make a servo with a random zero and direction.

        It has the settings that `calibrate` would leave, or factory settings if the `uncalibrated`
        fault is set.
        """
        robot, rng, uncalibrated = self._plant_view.robot, self._rng, self._faults.uncalibrated
        zero, direction = rng.randrange(COUNTS_PER_TURN), rng.choice([1, -1])
        if self._faults.near_wrap:
            zero = COUNTS_PER_TURN - 3
        sensor, tag = robot.joint_channels[name], rng.choice(self._family.tags)
        settings = {
            "firmware": LOCKSTEP_MOCK_FIRMWARE if self.lockstep else MOCK_FIRMWARE,
            "tag": 10 if uncalibrated else tag,
        }
        wrap_middle = None
        if not uncalibrated and range_crosses_wrap(zero, direction, sensor):
            wrap_middle = sum(range_in_counts(zero, direction, sensor.range)) // 2
        settings |= self._servo_type.stored_settings(
            spec, robot.actuators[name], calibrated=not uncalibrated, wrap_middle=wrap_middle
        )
        return _Mounted(
            self._servo_type(spec, zero + direction * counts, settings), zero, direction
        )

    def _watchdog_due_us(self) -> float:
        quiet_us = self._last_goal_us + self.description.watchdog_us if self._armed else math.inf
        return min(quiet_us, *(each.servo.watchdog_due_us for each in self._mounted))

    def _act_on(self, arrived: bytes) -> None:
        if self.now_us >= self._watchdog_due_us():
            self._measure()
            for servo in self.servos.values():
                if self.now_us >= servo.watchdog_due_us:
                    servo.trip()
                    self._status = "watchdog" if self._armed else self._status
            self._drive()
        if arrived:
            rest = (
                self._unfinished_from_line
                if self.now_us - self._last_received_us < PACKET_GAP_US
                else b""
            )
            packets, self._unfinished_from_line, _ = self.codec.split(rest + arrived)
            self._last_received_us = self.now_us
            for packet in packets:
                self._handle(packet)

    def _handle(self, packet: Packet) -> None:
        if self.is_tick(packet):
            self._mark_reading()
            self._readings += 1
            self._sensed, self._reading_number = self._sense(), self._readings
        self._measure()
        listening = [servo for servo in self.servos.values() if not servo.silent]
        written = sum(servo.goals_written for servo in listening)
        for delay_us, reply in self._replies(packet, listening):
            self._outbound.send(reply, max(self.now_us, self._outbound.busy_until_us) + delay_us)
        for servo in listening:
            servo.feed_watchdog(self.now_us)
        if sum(servo.goals_written for servo in listening) > written:
            self._last_goal_us = self.now_us
        self._drive()

    def _replies(self, packet: Packet, servos: list[SimulatedServo]) -> Iterator[tuple[int, bytes]]:
        """Act on an instruction. Yield each reply, with the delay before it."""
        kind, (address, size, rest) = packet.body[0], self._fields(packet.body)

        def with_id(number: int) -> list[SimulatedServo]:
            return [servo for servo in servos if number in (servo["id"], BROADCAST)]

        if kind == Instruction.SYNC_WRITE:
            for start in range(0, len(rest) - size, size + 1):
                for servo in with_id(rest[start]):
                    servo.write(address, rest[start + 1 : start + 1 + size])
        elif kind == Instruction.SYNC_READ:
            groups: Iterator[list[SimulatedServo]] = map(with_id, rest)
            if self._servo_type.waits_for_previous_reply:
                groups = itertools.takewhile(bool, groups)
            for group in groups:
                yield from self._answer(group, lambda x: (0, x.read(address, size)))
        elif kind == Instruction.FAST_SYNC_READ and self._servo_type.has_fast_sync_read:
            yield from self._fast_sync_reply([with_id(number) for number in rest], address, size)
        else:
            answers = [
                answer
                for servo in sorted({each["id"] for each in with_id(packet.id)})
                for answer in self._answer(with_id(servo), lambda x: self._execute(x, packet.body))
            ]
            yield from answers if packet.id != BROADCAST or kind == Instruction.PING else []

    def _execute(self, servo: SimulatedServo, body: bytes) -> tuple[int, bytes]:
        """Carry out an instruction for one servo. Return the error code and data of its reply."""
        address, size, _ = self._fields(body)
        match body[0]:
            case Instruction.PING:
                return 0, servo.ping_data()
            case Instruction.READ:
                return 0, servo.read(address, size)
            case Instruction.WRITE:
                return servo.write(address, body[1 + self.codec.length_bytes :]), b""
            case Instruction.REBOOT if servo.can_reboot:
                servo.boot()
                return 0, b""
        return servo.unknown_instruction_error, b""

    def _answer(
        self, servos: list[SimulatedServo], act: Callable[[SimulatedServo], tuple[int, bytes]]
    ) -> Iterator[tuple[int, bytes]]:
        """Yield the reply of the servos that have one id, with the delay before it.

        If there are several, they transmit at once. A 0 bit overrides a 1 on the line, so the host
        receives the bitwise AND of their replies.
        """
        replies = []
        for servo in servos:
            number, (error, data) = servo["id"], act(servo)
            replies.append(self.codec.status(number, error | servo.status_error(), data))
        if replies:
            mixed = replies[0]
            for other in replies[1:]:
                mixed = bytes(a & b for a, b in itertools.zip_longest(mixed, other, fillvalue=255))
            yield servos[0].reply_delay_us, mixed

    def _fast_sync_reply(
        self, groups: list[list[SimulatedServo]], address: int, size: int
    ) -> Iterator[tuple[int, bytes]]:
        """Yield the reply to a fast sync read, which all the servos build together.

        Each servo appends its data and the CRC so far to one packet. Nothing in it is stuffed.
        """
        codec, length = self.codec, len(groups) * (size + 4) + 1
        data = codec.header + bytes([BROADCAST]) + codec.number(length) + codec.status_prefix
        servos = [group[0] for group in itertools.takewhile(bool, groups)]
        for servo in servos:
            data += bytes([servo.status_error(), servo["id"]]) + servo.read(address, size)
            data += codec.checksum(data)
        if servos:
            yield servos[0].reply_delay_us, data

    def _fields(self, body: bytes) -> tuple[int, int, bytes]:
        """Split a request's body into its address, its size, and the bytes that follow them."""
        width = self.codec.length_bytes
        address, size = (int.from_bytes(body[x : x + width], "little") for x in (1, 1 + width))
        return address, min(size, 250), body[1 + 2 * width :]

    def _measure(self) -> None:
        """Copy each joint's position and load from the plant into its servo's registers."""
        truth = zip(self._mounted, self._sense(), self._plant_view.loads(), strict=True)
        for (servo, zero, direction), counts, load in truth:
            if servo is self._faulty_servo and self._jammed_at is not None:
                servo.measure(self._jammed_at, 1.0)
            else:
                servo.measure(zero + direction * int(counts), direction * load)

    def _drive(self) -> None:
        """Pass the servos' goals to the plant, and update whether the bus counts as armed."""
        goals, was_armed = self._goals(), self._armed
        recently = self.now_us - self._last_goal_us < self.description.watchdog_us
        self._armed = recently and any(goal is not None for goal in goals)
        self._plant_view.drive_each(goals, driven=self._armed)
        if self._armed and not was_armed:
            self._status = "stopped"
            self.schedule_faults()

    def _goals(self) -> list[float | None]:
        """Each joint's goal, in rad or amps. None if its servo is limp or in the wrong mode."""
        goals: list[float | None] = []
        for (servo, zero, direction), channel in zip(
            self._mounted, self.description.actuators, strict=True
        ):
            target, by_current = servo.target(), servo.is_in_current_mode
            if target is None or by_current != (channel.kind == "effort"):
                goals.append(None)
            else:
                goals.append(
                    direction * (target if by_current else (target - zero) * RAD_PER_COUNT)
                )
        return goals

    def _sense(self) -> list[float]:
        return list(self._pins.sense())

    def _applied(self) -> list[float]:
        pairs = zip(self._goals(), self._plant_view.at_rest(), strict=True)
        return [at_rest if goal is None else goal for goal, at_rest in pairs]

    def _own_faults(self) -> PlannedFaults:
        faults = self._faults
        fault_at_s = faults.servo_at_s if faults.servo_fault else None
        return [
            (faults.reset_at_s, self._reboot),
            (fault_at_s, lambda: self._begin(self._set_servo_fault)),
        ]

    def _reboot(self) -> None:
        self._faulty_servo.boot()
        self._drive()

    def _set_servo_fault(self, active: bool) -> None:
        servo = self._faulty_servo
        fault = self._faults.servo_fault if active else None
        servo.silent = fault == "silent"
        self._jammed_at = servo.shaft if fault == "jam" else None
        servo.health = servo.healthy | _HEALTH.get(fault or "", {})
