"""The state of one calibrated servo during a run: its position, its goal and its health."""

from sim2wire.hardware.servo_bus.family import ConnectedServo, ServoFamily, ServoStatus
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN, RAD_PER_COUNT
from sim2wire.spec.calibration import JointCalibration
from sim2wire.spec.channels import JointChannel, wrap
from sim2wire.spec.errors import LINK_ADVICE, Fault, FaultCause, InputError

TRAVEL_SLACK_RAD = 0.02
"""How far an actuator's range may extend beyond the travel that `calibrate` measured."""
_TEMPERATURE_MARGIN_C = 5
"""A run stops this far below the servo's own limit, at which the servo would drop its load."""
_STALL_LOAD = 0.9
"""A servo is stalling while it uses this fraction of its torque limit without moving."""
_STALL_WITHIN_COUNTS = 4
_DISARM_FAULTS: dict[str, tuple[FaultCause, str, str]] = {
    "reset": ("reset", "restarted", "Check its power supply and its cable."),
    "watchdog": (
        "watchdog",
        "was stopped by its watchdog, because commands arrived late or not at all",
        LINK_ADVICE,
    ),
    "torque": (
        "servo",
        "had its torque or its watchdog switched off during the run",
        "Check that no other program is using the bus.",
    ),
}


def range_in_counts(zero: int, direction: int, bounds: tuple[float, float]) -> tuple[int, int]:
    """The lowest and highest servo count of a range that is given in rad.

    The middle of the result is from 0 to 4095. So if the range crosses the wrap, one end is below 0
    or above 4095.
    """
    low, high = sorted(zero + direction * round(each / RAD_PER_COUNT) for each in bounds)
    shift = (low + high) // 2 // COUNTS_PER_TURN * COUNTS_PER_TURN
    return low - shift, high - shift


def range_crosses_wrap(zero: int, direction: int, sensor: JointChannel) -> bool:
    """Whether the servo's count passes from 4095 to 0 within the joint's range."""
    low, high = range_in_counts(zero, direction, sensor.range)
    return low < 0 or high >= COUNTS_PER_TURN


class ServoJoint:
    """Converts between one servo's counts and its joint's angle, and checks each of its replies.

    The constructor raises an InputError if the servo's settings or travel don't suit the robot.
    """

    def __init__(
        self, family: ServoFamily, unit: ConnectedServo, mounting: JointCalibration
    ) -> None:
        self.unit = unit
        self.id = unit.servo.id
        self.is_position = unit.actuator.kind == "position"
        self.counts = 0
        """The joint's position, in counts from the rest pose, in the joint's positive direction."""
        self.applied = self.load = 0.0
        self.last_update_s: float | None = None
        """When the last trusted reply was requested. None before the first."""
        self.misses = 0
        """How many readings in a row had no trusted reply from this servo."""
        self.suspected_fault: Fault | None = None
        """The fault that the last reply suggested, if any.

        One such reply may only be damaged, so it is ignored. Two in a row with the same cause stop
        the run.
        """
        self._family = family
        self._sensor = family.robot.joint_channels[unit.name]
        self._zero, self._direction = mounting.zero, mounting.direction
        self._position = self._stalled_at = 0
        self._stalled_s = 0.0
        self._is_settled = False
        limit = family.limits.commands[unit.name]
        self._step_rad, self._lead_rad = limit.step, limit.lead
        self._range = limit.low, limit.high
        self._speed_limit = family.limits.speeds[unit.name]
        self._multi_turn = family.is_multi_turn(unit)
        settings = unit.settings
        self._volts = settings["min_decivolts"] / 10, settings["max_decivolts"] / 10
        self._min_count, self._max_count = settings["min_position"], settings["max_position"]
        self._max_celsius = settings["max_celsius"] - _TEMPERATURE_MARGIN_C
        self._check_limits(mounting)

    def update(self, report: ServoStatus, now_s: float, armed: bool) -> bool:
        """Update the joint from a reply, and return True. Return False for a doubtful reply.

        Raises a Fault if the previous reply showed the same problem, or if the servo has stalled.
        """
        moved = wrap(report.position - self._position, COUNTS_PER_TURN)
        elapsed_s = 0.0 if self.last_update_s is None else now_s - self.last_update_s
        suspected_fault = self._diagnose(report, armed)
        if (
            not suspected_fault
            and elapsed_s
            and self._speed_limit.is_exceeded(moved * RAD_PER_COUNT, elapsed_s)
        ):
            suspected_fault = self.fault(
                "jump",
                "reported a movement faster than its max_speed",
                "Check its cable, and check `max_speed` in robot.toml.",
            )
        before, self.suspected_fault = self.suspected_fault, suspected_fault
        if suspected_fault and before and suspected_fault.cause == before.cause:
            raise suspected_fault
        if suspected_fault:
            return False
        if self._sensor.continuous and self.last_update_s is not None:
            self.counts = wrap(self.counts + self._direction * moved, 2**32)
        else:
            # A count gives the angle only to within a turn. Choose the turn that is nearest to the
            # middle of the joint's range.
            middle = round(sum(self._sensor.range) / 2 / RAD_PER_COUNT)
            counts = self._direction * (report.position - self._zero)
            self.counts = middle + wrap(counts - middle, COUNTS_PER_TURN)
        self._position, self.last_update_s = report.position, now_s
        self.load = self._direction * report.load
        if armed:
            self._is_settled = abs(moved) <= 1 and abs(report.load) < _STALL_LOAD
            self._watch_for_a_stall(report.load, elapsed_s)
        else:
            self.applied = self.counts * RAD_PER_COUNT if self.is_position else 0.0
        return True

    def applied_within_range(self) -> float:
        """`applied`, clamped to the actuator's range. A joint may start a little outside it."""
        return min(max(self.applied, self._range[0]), self._range[1])

    def command(self, value: float) -> bytes:
        """Limit a command, record it as `applied`, and return the bytes of the servo's goal.

        The limits are applied in this order, so a later one wins: the actuator's range, the
        distance from the measured position, and the change per tick. A policy file applies these
        limits too.
        """
        value = min(max(value, self._range[0]), self._range[1])
        if self.is_position:
            angle = self.counts * RAD_PER_COUNT
            value = min(max(value, angle - self._lead_rad), angle + self._lead_rad)
            value = min(max(value, self.applied - self._step_rad), self.applied + self._step_rad)
        return self._goal(value)

    def stationary_goal(self) -> bytes:
        """The goal that asks for no movement: the present position, or zero current."""
        return self._goal(self.counts * RAD_PER_COUNT if self.is_position else 0.0)

    def stop_goal(self, fresh_since_s: float) -> bytes | None:
        """The goal to send at a stop, or None to leave the servo with the goal that it has.

        No goal is sent if the joint's state is in doubt, or if it has not been read since
        `fresh_since_s`. A goal could then switch torque on, or be an out-of-date position.
        """
        in_doubt = (
            self.suspected_fault.cause not in ("heat", "voltage")
            if self.suspected_fault
            else self.misses
        )
        if in_doubt or self.last_update_s is None or self.last_update_s < fresh_since_s:
            return None
        # A joint that is standing still keeps its goal. The gap between goal and position produces
        # the torque that carries its load, so closing the gap would make it sag.
        if self.is_position and self._is_settled and not self.suspected_fault:
            return None
        return self.stationary_goal()

    def check_can_start(self) -> None:
        """Raise a Fault if it is not safe to switch torque on with the joint where it is."""
        low, high = self._family.limits.readings[self.unit.name]
        angle = self.counts * RAD_PER_COUNT
        if not (self._sensor.continuous or low <= angle <= high):
            problem = f"is at {angle:.3g} rad, which is outside its range of {low:g} to {high:g}"
            raise self.fault(
                "sensor",
                problem,
                "Move the joint into its range by hand. If it is there already, run "
                "`sim2wire calibrate` again.",
            )
        count = self._position % COUNTS_PER_TURN
        if not (self._multi_turn or self._min_count - 2 <= count <= self._max_count + 2):
            problem = (
                f"is at count {count}, outside the position limits that are stored in it "
                f"({self._min_count} to {self._max_count}), so it would jump when armed"
            )
            raise self.fault("sensor", problem, "Move the joint inside those limits by hand.")

    def fault(self, cause: FaultCause, problem: str, cure: str) -> Fault:
        """A Fault about this servo. `problem` completes a sentence whose subject is the servo."""
        return Fault(cause, f"The servo {self.unit} {problem}.", cure, channel=self.unit.name)

    def _goal(self, value: float) -> bytes:
        """Record `value`, in rad or amps, as applied, and encode it as the servo's goal."""
        self.applied = value
        if not self.is_position:
            return self._family.encode_goal(self.unit, self._direction * value)
        goal = self._position + self._direction * (round(value / RAD_PER_COUNT) - self.counts)
        if not self._multi_turn:
            # Clamp the goal, and never wrap it: the servo would turn the long way round.
            turns = self._position - self._position % COUNTS_PER_TURN
            goal = min(max(goal - turns, self._min_count), self._max_count)
        return self._family.encode_goal(self.unit, goal)

    def _diagnose(self, report: ServoStatus, armed: bool) -> Fault | None:
        """The most serious problem that a reply shows, if it shows any."""
        if report.alarm:
            flags = [word for bit, word in self._family.alarms.items() if report.alarm & bit]
            problem = f"reports an error: {', '.join(flags) or report.alarm}"
            return self.fault(
                "servo",
                problem,
                "Fix the cause. Then support the robot, and switch the servo's power off and on.",
            )
        # Before arming, it is normal for torque to be off. But 0 V means that the servo has
        # restarted and lost the mapping that the reply depends on.
        if report.disarmed_by and (armed or not report.volts):
            return self.fault(*_DISARM_FAULTS[report.disarmed_by])
        if report.celsius >= self._max_celsius:
            return self.fault(
                "heat",
                f"is too hot, at {report.celsius} °C",
                "Let it cool down before you run again.",
            )
        if not self._volts[0] <= report.volts <= self._volts[1]:
            allowed = "{:g} to {:g}".format(*self._volts)
            return self.fault(
                "voltage",
                f"is supplied with {report.volts:g} V, but its limits are {allowed} V",
                "Check its power supply.",
            )
        return None

    def _watch_for_a_stall(self, load: float, elapsed_s: float) -> None:
        if abs(load) < _STALL_LOAD or abs(self.counts - self._stalled_at) > _STALL_WITHIN_COUNTS:
            self._stalled_at, self._stalled_s = self.counts, 0.0
            return
        self._stalled_s += elapsed_s
        if self._stalled_s >= (limit_s := self.unit.servo.stall_s):
            raise self.fault(
                "stall",
                f"stalled at its torque limit for {limit_s:g} s",
                "Check whether the joint is jammed or overloaded.",
            )

    def _check_limits(self, mounting: JointCalibration) -> None:
        """Raise an InputError if the servo, as it is set up, can't cover the actuator's range."""
        unit, settings, (low, high) = self.unit, self.unit.settings, self._range
        again = "Run `sim2wire calibrate`, which sets the servo up."
        for name, value in self._family.changes_needed(unit).items():
            found = f"{name.replace('_', ' ')} {settings[name]}"
            raise InputError(f"The servo {unit} has {found}, but needs {value}. {again}")
        if not self.is_position:
            return
        travel_low, travel_high = mounting.range or (0, 0)
        if low < travel_low - TRAVEL_SLACK_RAD or high > travel_high + TRAVEL_SLACK_RAD:
            raise InputError(
                f"The policy may command {unit} from {low:.3g} to {high:.3g} rad, but the "
                f"calibration says that the joint only travels from {travel_low:.3g} to "
                f"{travel_high:.3g} rad. Calibrate it again, or train with a narrower range."
            )
        if self._multi_turn:
            return
        if range_crosses_wrap(self._zero, self._direction, self._sensor):
            raise InputError(
                f"The range of {unit} crosses the point where the servo's count wraps from 4095 to "
                f"0, and the servo is not set up for that. {again}"
            )
        first, last = range_in_counts(self._zero, self._direction, self._range)
        if first < settings["min_position"] or last > settings["max_position"]:
            raise InputError(
                f"The servo {unit} is limited to counts {settings['min_position']} to "
                f"{settings['max_position']}, but its range needs {first} to {last}. Widen the "
                "position limits that are stored in the servo, or train with a narrower range."
            )
