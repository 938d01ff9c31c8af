"""A servo bus as a `Device`. Each tick is one sync read and one sync write.

A bus has no firmware of ours, so the host does the firmware's jobs here: it tracks whether the bus
is armed, drops stale commands, runs a watchdog, and puts each servo in its safe state.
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
from sim2wire.spec.calibration import Calibration, hash_fingerprints
from sim2wire.spec.errors import LINK_ADVICE, Fault

_FRESH_PERIODS = 2
"""A command is dropped if the reading that it responds to is more than this many periods old."""
_ATTEMPTS = 20
_UNUSED_ID = 253
"""No servo can have this id, so a packet that is addressed to it changes nothing."""


class ServoBus(Device):
    """The calibrated servos on one bus, driven as one device."""

    def __init__(self, family: ServoFamily, calibration: Calibration) -> None:
        """Check each servo's mode and limits. Nothing moves until `arm`."""
        self._family, self._client, robot = family, family.client, family.robot
        self._joints = [ServoJoint(family, x, calibration.joints[x.name]) for x in family.units]
        limits = family.limits
        family.prepare()
        self._ids = [joint.id for joint in self._joints]
        self._request = family.codec.sync_read(
            self._ids, family.status_block.address, family.status_block.size
        )
        self._period_s = limits.period_s
        self._watchdog_s = limits.silence_s
        self._max_misses = limits.consecutive_misses_to_stop
        self._lockstep = family.lockstep
        self._status = Status.BOOTED
        if not self._lockstep:
            # While arming, a long wait for a lost reply would trip the servos' watchdogs.
            self._client.margin_s = max(self._period_s, self._watchdog_s / 4)
        self._reads = self._implausible = 0
        self._last_read_s = self._last_command_s = 0.0
        self._hold_goals: dict[int, bytes] = {}
        """The goals, by id, that `halt` sent to the servos that must hold. `stop` verifies them."""
        self._may_command = False
        """True while the latest reading is complete and no command has responded to it."""
        self._needs_stopping = False
        """True once arming has started to switch torque on, even if it did not finish."""

        fingerprints = {unit.name: unit.fingerprint for unit in family.units}
        simulated = family.units[0].fingerprint.startswith("mock:")
        device = describe_robot(robot)
        self._description = dataclasses.replace(
            device,
            identity=("mock:" if simulated else "") + hash_fingerprints(fingerprints),
            simulated=simulated,
            lockstep=self._lockstep,
            actuators=tuple(
                dataclasses.replace(x, if_silent=family.if_silent) for x in device.actuators
            ),
        )

    @property
    def damaged_frames(self) -> int:
        return self._client.damaged + self._implausible

    def describe(self) -> DeviceDescription:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        family = self._family
        self._reads += 1
        self._last_read_s = now_s = self._now_s()
        armed = self._status is Status.ARMED
        # Arming sets this to infinity, so that the first reading after it starts the watchdog.
        self._last_command_s = min(self._last_command_s, now_s)
        if armed and now_s - self._last_command_s > self._watchdog_s:
            raise Fault(
                "watchdog",
                "The servos received no command within the watchdog time.",
                LINK_ADVICE,
            )
        replies = self._client.exchange(
            self._request, self._ids, family.status_block.size, timeout_s
        )
        received_s = self._client.now_s()
        complete = True
        for joint in self._joints:
            reply = replies.get(joint.id)
            report = reply and family.decode(joint.unit, reply)
            if report and joint.update(report, now_s, armed):
                joint.misses = 0
                continue
            complete = False
            joint.misses += 1
            if reply is not None:
                self._implausible += 1
        self._may_command = complete
        if not complete:
            self._check_for_silence(any_replied=bool(replies))
            return None
        return Reading(
            self._reads % NUMBER_MODULUS,
            round(now_s * MICROSECONDS) % CLOCK_MODULUS,
            self._status,
            [joint.counts for joint in self._joints],
            [joint.applied_within_range() for joint in self._joints],
            received_s,
            [joint.load for joint in self._joints],
        )

    def send_dummy_command(self, reading: Reading) -> None:
        goal = self._family.goal
        self._client.write(goal._replace(address=0), {_UNUSED_ID: bytes(goal.size)})

    def arm(self) -> None:
        for _ in self.arming_steps():
            pass

    def arming_steps(self) -> Iterator[None]:
        """Arm in short steps, so that several buses can take turns before any watchdog expires."""
        timeout_s = self._client.wire_time_s(len(self._ids), self._family.status_block.size)
        timeout_s += self._client.margin_s
        # Require two readings in a row, so that the second has been checked against the first. A
        # damaged position must not become a servo's first goal.
        if not any(self.read(timeout_s) and self.read(timeout_s) for _ in range(_ATTEMPTS)):
            raise Fault(
                "link",
                f"The servos on {self._client.link.name} can't be armed, because too many of "
                "their replies are lost or damaged.",
                "Check the cable.",
            )
        for joint in self._joints:
            joint.check_can_start()
        self._needs_stopping = True
        self._hold_goals = {}
        yield from self._family.switch_on(
            {joint.id: joint.stationary_goal() for joint in self._joints}
        )
        self._status = Status.ARMED
        self._last_command_s = math.inf

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        now_s = self._now_s()
        if (
            self._status is Status.ARMED
            and self._may_command
            and reading.number == self._reads % NUMBER_MODULUS
            and now_s - self._last_read_s <= _FRESH_PERIODS * self._period_s
            and all(map(math.isfinite, command))
        ):
            goals = {x.id: x.command(value) for x, value in zip(self._joints, command, strict=True)}
            self._client.write(self._family.goal, goals)
            self._may_command = False
            self._last_command_s = now_s

    def halt(self) -> None:
        if self._status is Status.ARMED:
            self._status = Status.STOPPED
            since_s = self._now_s() - (_FRESH_PERIODS + 1) * self._period_s
            goals = {x.id: goal for x in self._joints if (goal := x.stop_goal(since_s))}
            self._hold_goals = {
                x: goal for x, goal in goals.items() if x not in self._torque_off_values()
            }
            with suppress(Fault):
                self._client.write(self._family.goal, goals)
                self._client.write(self._family.registers["torque"], self._torque_off_values())

    def stop(self) -> bool:
        """Put each servo in its safe state, and return whether reading back confirmed that.

        If this run never armed the servos, nothing is written to them. The result then says whether
        every servo whose safe state is `off` has its torque off.
        """
        self.halt()
        torque, limp = self._family.registers["torque"], self._torque_off_values()
        try:
            if not self._needs_stopping:
                return self._client.read_with_retries(list(limp), torque) == limp
            failed = self._client.try_write_verified(torque, limp)
            failed += self._client.try_write_verified(self._family.goal, self._hold_goals)
            return (
                self._confirm_holding([x for x in self._joints if x.id not in limp]) and not failed
            )
        except Fault:
            return False

    def _confirm_holding(self, joints: list[ServoJoint]) -> bool:
        """Return whether all these joints are holding. Switch off any whose servo has restarted.

        A servo may have restarted since it was last read, which resets its torque limit. A goal may
        then have switched its torque on again.
        """
        family, torque = self._family, self._family.registers["torque"]

        def not_holding(joints: list[ServoJoint]) -> dict[ServoJoint, str | None]:
            """The joints that aren't holding, and why. A tripped watchdog still holds."""
            found = self._client.read_with_retries(
                [joint.id for joint in joints], family.status_block
            )
            reports = {
                x: x.id in found and family.decode(x.unit, b"\0" + found[x.id]) for x in joints
            }
            every = {x: report.disarmed_by if report else "silent" for x, report in reports.items()}
            return {
                x: disarmed_by
                for x, disarmed_by in every.items()
                if disarmed_by not in (None, "watchdog")
            }

        # Check twice, so that one damaged reply can't switch off a servo that is holding a load.
        failures = not_holding(
            list(not_holding(joints))
        )  # Twice, so that a damaged reply drops no arm.
        self._client.try_write_verified(
            torque, {x.id: b"\0" for x in failures if failures[x] == "reset"}
        )
        return not failures

    def _torque_off_values(self) -> dict[int, bytes]:
        """A torque value of 0, by id, for each servo that must go limp at a stop.

        That includes a servo that has restarted. It has lost its torque limit, so it must not be
        left holding.
        """
        return {
            joint.id: b"\0"
            for joint in self._joints
            if joint.unit.actuator.safe == "off"
            or (joint.suspected_fault and joint.suspected_fault.cause == "reset")
        }

    def _check_for_silence(self, *, any_replied: bool) -> None:
        """Raise a Fault if any servo has missed too many readings in a row."""
        worst = max(self._joints, key=lambda joint: joint.misses)
        if worst.misses >= self._max_misses:
            if any_replied:
                raise worst.fault("link", "stopped responding", "Check its cable.")
            raise Fault(
                "link",
                f"No servo responds on {self._client.link.name}.",
                f"Check the servos' power, and the cable of {worst.unit}.",
            )

    def _now_s(self) -> float:
        """The time in seconds. In lockstep, each reading moves it on by one period."""
        return self._reads * self._period_s if self._lockstep else self._client.now_s()
