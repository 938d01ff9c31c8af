"""A servo bus as a `Device`: one sync read and one sync write a tick.

The host does here what firmware does on a microcontroller.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sim2wire.hardware.device import (
    CLOCK_MODULUS,
    MICROSECONDS,
    NUMBER_MODULUS,
    Device,
    DeviceDescription,
    Reading,
    Status,
    describe_robot,
)
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.hardware.servo_bus.joint import ServoJoint
from sim2wire.spec.calibration import Calibration, identity_of
from sim2wire.spec.errors import CHECK_THE_LINK, Fault

_FRESH_PERIODS = 2
_ATTEMPTS = 20
_NOBODY = 253  # An id that no servo of ours may have.


class ServoBus(Device):
    def __init__(self, family: ServoFamily, calibration: Calibration) -> None:
        """Check each servo's mode and limits. Nothing moves until `arm`."""
        self._family, self._wire, robot = family, family.wire, family.robot
        self._joints = [ServoJoint(family, x, calibration.joints[x.name]) for x in family.units]
        limits = family.limits
        family.prepare()
        self._ids = [joint.id for joint in self._joints]
        self._request = family.codec.sync_read(self._ids, family.block.address, family.block.size)
        self._period_s, self._watchdog_s = limits.period_s, limits.silence_s
        self._most_misses = limits.max_consecutive_misses
        self._lockstep, self._status = family.lockstep, Status.BOOTED
        if not self._lockstep:  # To wait long for a lost reply would trip a watchdog, in arming.
            self._wire.slack_s = max(self._period_s, self._watchdog_s / 4)
        self._reads = self._implausible = 0
        self._read_s = self._fed_s = 0.0
        self._holding: dict[int, bytes] = {}
        self._answerable = self._needs_stopping = False

        fingerprints = {unit.name: unit.fingerprint for unit in family.units}
        simulated = family.units[0].fingerprint.startswith("mock:")
        device = describe_robot(robot)
        self._description = dataclasses.replace(
            device,
            identity=("mock:" if simulated else "") + identity_of(fingerprints),
            simulated=simulated,
            lockstep=self._lockstep,
            sensors=tuple(dataclasses.replace(x, absolute=True) for x in device.sensors),
            actuators=tuple(
                dataclasses.replace(x, if_silent=family.if_silent) for x in device.actuators
            ),
        )

    @property
    def damaged_frames(self) -> int:
        return self._wire.damaged + self._implausible

    def describe(self) -> DeviceDescription:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        family, self._reads = self._family, self._reads + 1
        self._read_s = now_s = self._now_s()
        armed = self._status is Status.ARMED
        self._fed_s = min(self._fed_s, now_s)  # The first reading starts the watchdog.
        if armed and now_s - self._fed_s > self._watchdog_s:
            raise Fault(
                "watchdog", "The servos had no command for the watchdog time.", CHECK_THE_LINK
            )
        replies = self._wire.exchange(self._request, self._ids, family.block.size, timeout_s)
        received_s, whole = self._wire.now_s(), True
        for joint in self._joints:
            reply = replies.get(joint.id)
            report = reply and family.decode(joint.unit, reply)
            if report and joint.hear(report, now_s, armed):
                joint.misses = 0
                continue
            whole, joint.misses = False, joint.misses + 1
            self._implausible += reply is not None
        self._answerable = whole
        if not whole:
            self._check_for_silence(anyone=bool(replies))
            return None
        return Reading(
            self._reads % NUMBER_MODULUS,
            round(now_s * MICROSECONDS) % CLOCK_MODULUS,
            self._status,
            [joint.counts for joint in self._joints],
            [joint.reported() for joint in self._joints],
            received_s,
            [joint.load for joint in self._joints],
        )

    def send_dummy_command(self, reading: Reading) -> None:
        goal = self._family.goal
        self._wire.write(goal._replace(address=0), {_NOBODY: bytes(goal.size)})

    def arm(self) -> None:
        for _ in self.arming_steps():
            pass

    def arming_steps(self) -> Iterator[None]:
        """`arm` in steps, so that buses can take turns and no watchdog waits long."""
        timeout_s = self._wire.wire_time_s(len(self._ids), self._family.block.size)
        timeout_s += self._wire.slack_s
        # Two in a row, so that the second has been held to the first.
        if not any(self.read(timeout_s) and self.read(timeout_s) for _ in range(_ATTEMPTS)):
            raise Fault("link", "The servos don't all answer together.", "Check the cable.")
        for joint in self._joints:
            joint.check_can_start()
        self._needs_stopping = True
        self._holding = {}
        yield from self._family.switch_on({joint.id: joint.rest() for joint in self._joints})
        self._status, self._fed_s = Status.ARMED, math.inf

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        now_s = self._now_s()
        if (
            self._status is Status.ARMED
            and self._answerable
            and reading.number == self._reads % NUMBER_MODULUS
            and now_s - self._read_s <= _FRESH_PERIODS * self._period_s
            and all(map(math.isfinite, command))
        ):
            goals = {x.id: x.command(value) for x, value in zip(self._joints, command, strict=True)}
            self._wire.write(self._family.goal, goals)
            self._answerable, self._fed_s = False, now_s

    def halt(self) -> None:
        if self._status is Status.ARMED:
            self._status = Status.STOPPED
            since_s = self._now_s() - (_FRESH_PERIODS + 1) * self._period_s
            goals = {x.id: goal for x in self._joints if (goal := x.goal_at_a_stop(since_s))}
            self._holding = {x: goal for x, goal in goals.items() if x not in self._going_limp()}
            with suppress(Fault):
                self._wire.write(self._family.goal, goals)
                self._wire.write(self._family.registers["torque"], self._going_limp())

    def stop(self) -> bool:
        """If this run never armed them, it leaves them as it found them."""
        self.halt()
        torque, limp = self._family.registers["torque"], self._going_limp()
        try:
            if not self._needs_stopping:
                return self._wire.insist_on_reading(list(limp), torque) == limp
            failed = self._wire.try_to_set(torque, limp)
            failed += self._wire.try_to_set(self._family.goal, self._holding)
            return (
                self._confirm_holding([x for x in self._joints if x.id not in limp]) and not failed
            )
        except Fault:
            return False

    def _confirm_holding(self, joints: list[ServoJoint]) -> bool:
        """One may have restarted since it was last read, and then been switched on by a goal."""
        family, torque = self._family, self._family.registers["torque"]

        def lapses(joints: list[ServoJoint]) -> dict[ServoJoint, str | None]:
            """Of those that don't hold. A tripped watchdog still does."""
            found = self._wire.insist_on_reading([joint.id for joint in joints], family.block)
            reports = {
                x: x.id in found and family.decode(x.unit, b"\0" + found[x.id]) for x in joints
            }
            every = {x: report.lapse if report else "silent" for x, report in reports.items()}
            return {x: lapse for x, lapse in every.items() if lapse not in (None, "watchdog")}

        lapsed = lapses(list(lapses(joints)))  # Twice, so that a damaged reply drops no arm.
        self._wire.try_to_set(torque, {x.id: b"\0" for x in lapsed if lapsed[x] == "reset"})
        return not lapsed

    def _going_limp(self) -> dict[int, bytes]:
        """One that has restarted has lost its torque limit, so it may not hold."""
        return {
            joint.id: b"\0"
            for joint in self._joints
            if joint.unit.actuator.safe == "off"
            or (joint.trouble and joint.trouble.cause == "reset")
        }

    def _check_for_silence(self, *, anyone: bool) -> None:
        worst = max(self._joints, key=lambda joint: joint.misses)
        if worst.misses >= self._most_misses:
            if anyone:
                raise worst.fault("link", "stopped answering", "Check its cable.")
            raise Fault(
                "link",
                f"No servo answers on {self._wire.link.name}.",
                f"Check their power, and the cable of {worst.unit}.",
            )

    def _now_s(self) -> float:
        return self._reads * self._period_s if self._lockstep else self._wire.now_s()
