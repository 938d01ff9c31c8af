"""One calibrated servo through a run: where it is, what it was told, and whether it is well."""

from sim2wire.hardware.servo_bus.family import ConnectedServo, ServoFamily, ServoStatus
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN, RAD_PER_COUNT
from sim2wire.spec.calibration import JointCalibration
from sim2wire.spec.channels import JointChannel, wrap
from sim2wire.spec.errors import CHECK_THE_LINK, Fault, FaultCause, InputError

TRAVEL_SLACK_RAD = 0.02
_TEMPERATURE_MARGIN_C = 5  # Than its own limit, where it would drop its load.
_STALL_LOAD = 0.9
_STALL_WITHIN_COUNTS = 4
_DISARM_FAULTS: dict[str, tuple[FaultCause, str, str]] = {
    "reset": ("reset", "restarted", "Check its power."),
    "watchdog": (
        "watchdog",
        "was stopped by its watchdog: commands came late or not at all",
        CHECK_THE_LINK,
    ),
    "torque": ("servo", "is no longer as it was armed", "Check that no other program has the bus."),
}


def range_in_counts(zero: int, direction: int, bounds: tuple[float, float]) -> tuple[int, int]:
    """The lowest and highest count of a range, about a middle that is from 0 to 4095."""
    low, high = sorted(zero + direction * round(each / RAD_PER_COUNT) for each in bounds)
    shift = (low + high) // 2 // COUNTS_PER_TURN * COUNTS_PER_TURN
    return low - shift, high - shift


def range_crosses_wrap(zero: int, direction: int, sensor: JointChannel) -> bool:
    low, high = range_in_counts(zero, direction, sensor.range)
    return low < 0 or high >= COUNTS_PER_TURN


class ServoJoint:
    def __init__(
        self, family: ServoFamily, unit: ConnectedServo, mounting: JointCalibration
    ) -> None:
        self.unit, self.id = unit, unit.servo.id
        self.is_position = unit.actuator.kind == "position"
        self.counts = 0
        """From the rest pose, in the joint's direction."""
        self.applied = self.load = 0.0
        self.heard_s: float | None = None
        self.misses = 0
        self.trouble: Fault | None = None
        """What its last reply suggested. Once may be damage, and twice running stops the run."""
        self._family, self._sensor = family, family.robot.joint_channels[unit.name]
        self._zero, self._direction = mounting.zero, mounting.direction
        self._position = self._stalled_at = 0
        self._stalled_s, self._is_settled = 0.0, False
        limit = family.limits.commands[unit.name]
        self._step_rad, self._lead_rad = limit.step, limit.lead
        self._range = limit.low, limit.high
        self._speed_limit = family.limits.speeds[unit.name]
        self._multi_turn, settings = family.is_multi_turn(unit), unit.settings
        self._volts = settings["min_decivolts"] / 10, settings["max_decivolts"] / 10
        self._min_count, self._max_count = settings["min_position"], settings["max_position"]
        self._max_celsius = settings["max_celsius"] - _TEMPERATURE_MARGIN_C
        self._check_limits(mounting)

    def hear(self, report: ServoStatus, now_s: float, armed: bool) -> bool:
        """Take a report in, and say whether it can be trusted."""
        moved = wrap(report.position - self._position, COUNTS_PER_TURN)
        elapsed_s = 0.0 if self.heard_s is None else now_s - self.heard_s
        trouble = self._diagnose(report, armed)
        if (
            not trouble
            and elapsed_s
            and self._speed_limit.is_exceeded(moved * RAD_PER_COUNT, elapsed_s)
        ):
            trouble = self.fault("jump", "moved faster than its max_speed", "Check its cable.")
        before, self.trouble = self.trouble, trouble
        if trouble and before and trouble.cause == before.cause:
            raise trouble
        if trouble:
            return False
        if self._sensor.continuous and self.heard_s is not None:
            self.counts = wrap(self.counts + self._direction * moved, 2**32)
        else:
            middle = round(sum(self._sensor.range) / 2 / RAD_PER_COUNT)
            counts = self._direction * (report.position - self._zero)
            self.counts = middle + wrap(counts - middle, COUNTS_PER_TURN)
        self._position, self.heard_s = report.position, now_s
        self.load = self._direction * report.load
        if armed:
            self._is_settled = abs(moved) <= 1 and abs(report.load) < _STALL_LOAD
            self._watch_for_a_stall(report.load, elapsed_s)
        else:
            self.applied = self.counts * RAD_PER_COUNT if self.is_position else 0.0
        return True

    def applied_within_range(self) -> float:
        """`applied`, within the actuator's range. A joint may start a little outside it."""
        return min(max(self.applied, self._range[0]), self._range[1])

    def command(self, value: float) -> bytes:
        """A policy's graph has these limits too. Here, the lead outranks the range."""
        value = min(max(value, self._range[0]), self._range[1])
        if self.is_position:
            angle = self.counts * RAD_PER_COUNT
            value = min(max(value, angle - self._lead_rad), angle + self._lead_rad)
            value = min(max(value, self.applied - self._step_rad), self.applied + self._step_rad)
        return self._goal(value)

    def stationary_goal(self) -> bytes:
        """The goal that asks for no movement."""
        return self._goal(self.counts * RAD_PER_COUNT if self.is_position else 0.0)

    def stop_goal(self, fresh_since_s: float) -> bytes | None:
        """None to keep the goal that it has. A new one may switch torque on, or be out of date."""
        in_doubt = self.trouble.cause not in ("heat", "voltage") if self.trouble else self.misses
        if in_doubt or self.heard_s is None or self.heard_s < fresh_since_s:
            return None
        # Where it is still, the gap to its goal is what carries its load.
        return (
            None
            if self.is_position and self._is_settled and not self.trouble
            else self.stationary_goal()
        )

    def check_can_start(self) -> None:
        low, high = self._family.limits.readings[self.unit.name]
        angle = self.counts * RAD_PER_COUNT
        if not (self._sensor.continuous or low <= angle <= high):
            problem = f"is at {angle:.3g} rad, outside its range of {low:g} to {high:g}"
            raise self.fault("sensor", problem, "Move it by hand, or calibrate it again.")
        count = self._position % COUNTS_PER_TURN
        if not (self._multi_turn or self._min_count - 2 <= count <= self._max_count + 2):
            problem = f"is at count {count}, outside its own limits, and would jump to them"
            raise self.fault("sensor", problem, "Move it by hand.")

    def fault(self, cause: FaultCause, problem: str, cure: str) -> Fault:
        return Fault(cause, f"The servo {self.unit} {problem}.", cure, channel=self.unit.name)

    def _goal(self, value: float) -> bytes:
        self.applied = value
        if not self.is_position:
            return self._family.encode_goal(self.unit, self._direction * value)
        goal = self._position + self._direction * (round(value / RAD_PER_COUNT) - self.counts)
        if not self._multi_turn:  # Never across the wrap: it would go the long way round.
            turns = self._position - self._position % COUNTS_PER_TURN
            goal = min(max(goal - turns, self._min_count), self._max_count)
        return self._family.encode_goal(self.unit, goal)

    def _diagnose(self, report: ServoStatus, armed: bool) -> Fault | None:
        if report.alarm:
            flags = [word for bit, word in self._family.alarms.items() if report.alarm & bit]
            problem = f"reports an error: {', '.join(flags) or report.alarm}"
            return self.fault("servo", problem, "Mend that, and switch its power off and on.")
        if report.disarmed_by and (armed or not report.volts):
            return self.fault(*_DISARM_FAULTS[report.disarmed_by])
        if report.celsius >= self._max_celsius:
            return self.fault("heat", f"is at {report.celsius} °C", "Let it cool.")
        if not self._volts[0] <= report.volts <= self._volts[1]:
            allowed = "{:g} to {:g}".format(*self._volts)
            return self.fault(
                "voltage", f"has {report.volts:g} V, outside {allowed}", "Check its supply."
            )
        return None

    def _watch_for_a_stall(self, load: float, elapsed_s: float) -> None:
        if abs(load) < _STALL_LOAD or abs(self.counts - self._stalled_at) > _STALL_WITHIN_COUNTS:
            self._stalled_at, self._stalled_s = self.counts, 0.0
            return
        self._stalled_s += elapsed_s
        if self._stalled_s >= (limit_s := self.unit.servo.stall_s):
            raise self.fault(
                "stall", f"stood at its torque limit for {limit_s:g} s", "Look for a jam."
            )

    def _check_limits(self, mounting: JointCalibration) -> None:
        unit, settings, (low, high) = self.unit, self.unit.settings, self._range
        again = "run `sim2wire calibrate`, which sets it up"
        for name, value in self._family.changes_needed(unit).items():
            found = f"{name.replace('_', ' ')} {settings[name]}"
            raise InputError(f"The servo {unit} has {found}, and needs {value}; {again}.")
        if not self.is_position:
            return
        travel_low, travel_high = mounting.range or (0, 0)
        if low < travel_low - TRAVEL_SLACK_RAD or high > travel_high + TRAVEL_SLACK_RAD:
            raise InputError(
                f"The policy may send {unit} from {low:.3g} to {high:.3g} rad, but it travels from "
                f"{travel_low:.3g} to {travel_high:.3g}; calibrate it again, or train with a narrower range."
            )
        if self._multi_turn:
            return
        if range_crosses_wrap(self._zero, self._direction, self._sensor):
            raise InputError(f"The range of {unit} passes from count 4095 to 0; {again}.")
        first, last = range_in_counts(self._zero, self._direction, self._range)
        if first < settings["min_position"] or last > settings["max_position"]:
            raise InputError(
                f"The servo {unit} keeps to counts {settings['min_position']} to "
                f"{settings['max_position']}, and its range needs {first} to {last}; widen its "
                "position limits, or train with a narrower range."
            )
