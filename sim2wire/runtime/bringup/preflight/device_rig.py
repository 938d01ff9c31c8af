"""Run the nudges on a device. The commands go through the control loop, as a policy's do."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sim2wire.hardware.device import Device, read_with_retries
from sim2wire.runtime.arming.zeroing import Zeros, zero_at_rest
from sim2wire.runtime.bringup.preflight.nudges import Floats, rate_limited
from sim2wire.runtime.bringup.preflight.sensor_ranges import SensorRangeCheck
from sim2wire.runtime.clock import clock_for
from sim2wire.runtime.log.recorder import Recorder
from sim2wire.runtime.loop import ControlLoop
from sim2wire.runtime.policy import Policy
from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.errors import LINK_ADVICE, Fault
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.robot import Robot, applied_input, change_input

T = TypeVar("T")

_log = logging.getLogger(__name__)
# A nudge is stopped if an encoder moves this many times as far as in any reference response, and by
# more than 5% of its range.
_MAX_TRAVEL_FACTOR = 6
_ATTEMPTS = 12  # How many times a nudge is tried, if lost frames keep spoiling it.
# A nudge is repeated if the applied effort is off by this fraction of the planned total.
_EFFORT_ERROR_FRACTION = 0.05
# A nudge is also repeated if a position goal lags by this fraction of `bin_ticks`.
_POSITION_LAG_BINS = 0.25
_ROUNDING = 1e-4  # The error per tick that rounding may cause, in the actuator's unit.
_MAX_LAPSE_S = 1.0  # A nudge is not repeated after a longer silence than this.


class Interrupted(Exception):
    """A stop was requested during the preflight."""


class TravelLimitExceeded(Exception):
    """An encoder moved much further or faster than a nudge should move it."""

    def __init__(self, encoder: str) -> None:
        self.encoder = encoder


class _Disturbed(Exception):
    """Lost frames changed a nudge, or hid too much of its response."""


class Playback(NamedTuple):
    """What happened during a series of commands. Each array has a row for the end of each tick."""

    readings: Floats
    applied: Floats
    loads: Floats


def preflight_limits(robot: Robot) -> Limits:
    """Return a run's limits, without those that would stop before a mistake can be diagnosed.

    A sensor may be dead or have the wrong scale or sign, so only joints keep their ranges, and the
    checks for tilt and stuck sensors are off. Lost ticks are handled by repeating the nudge.
    `SensorRangeCheck` watches the other channels' ranges instead of the guard.
    """
    limits = Limits.of(robot)
    any_number = dict.fromkeys(limits.readings, (-FLOAT32_MAX, FLOAT32_MAX))
    return dataclasses.replace(
        limits,
        readings=any_number | {name: limits.readings[name] for name in robot.joint_channels},
        missed_ticks=MISSED_WINDOW_TICKS,
        tilts_rad={},
        stuck_encoders=(),
        frozen_sensors=(),
    )


class DeviceRig:
    """Implements `Rig` for the nudges, by acting as the control loop's `CommandSource`."""

    def __init__(
        self,
        policy: Policy,
        device: Device,
        choose_zeros: Callable[[Zeros], Zeros],
        stop: StopRequest,
        recorder: Recorder | None,
    ) -> None:
        metadata = policy.metadata
        assert metadata.preflight
        self._robot = robot = metadata.robot
        self._device, self._choose_zeros, self._stop = device, choose_zeros, stop
        self._clock, self._limits = clock_for(device.describe()), preflight_limits(robot)
        self.loop = ControlLoop(device, self._clock, stop, metadata, self._limits, recorder)
        # The policy's commands go unused, but the log needs its estimate of gravity.
        self._stepper = policy.stepper()
        self._setpoints = [low for low, _ in robot.setpoint_ranges.values()]

        column = metadata.inputs.index
        self._channels = [column(name) for name in robot.sensor_channels]
        self._applied = [column(applied_input(name)) for name in robot.actuators]
        self._outputs = [list(robot.actuators).index(name) for name in metadata.outputs]
        on_device = [each.name for each in device.describe().actuators]
        self._actuators = [on_device.index(name) for name in robot.actuators]
        self._steps = np.array(self._limits.steps_per_tick)

        largest_response = np.abs(metadata.preflight.answers).max((0, 1, 3))
        max_travel = dict(
            zip(robot.sensor_channels, largest_response * _MAX_TRAVEL_FACTOR, strict=True)
        )
        self._watched = [
            name for name in robot.joint_channels if name not in robot.integrated_actuators
        ]
        self._changes = [column(change_input(name)) for name in self._watched]
        self._max_travel = np.array(
            [max(max_travel[x], np.ptp(robot.joint_channels[x].range) / 20) for x in self._watched]
        )

        self._sensor_ranges = SensorRangeCheck(robot, metadata.inputs)

        self._zeros: Zeros = {}
        self._armed = self._has_repeated = False
        self._goals: Floats | None = None
        self._observations: dict[int, Floats] = {}
        self._loads: dict[int, Sequence[float]] = {}
        self._last_reading_s = 0.0
        self._travel = np.zeros(len(self._watched))

    def settle(self) -> None:
        """Disarm, and wait until the joints are still.

        The other sensors are ignored, because they may be miswired.
        """
        self.disarm()
        groups = [group for group in self._robot.sensor_groups if group.measures_joints]
        sensors = {name: sensor for group in groups for name, sensor in group.sensors.items()}
        encoders = self._robot.model_copy(update={"sensors": sensors})
        if (resting := zero_at_rest(self._device, encoders, self._clock, self._stop)) is None:
            raise Interrupted
        self._zeros = self._zeros or self._choose_zeros(resting)

    def watch(self, ticks: int) -> Floats:
        self.disarm()
        self.loop.start(self._zeros, armed=False)
        return self._record(None, ticks).readings

    def play(self, goals: Floats, bin_ticks: int | None = None) -> Floats:
        playback = self.play_and_record(goals)
        if bin_ticks:
            self._check_undisturbed(goals, playback, bin_ticks)
        return playback.readings

    def play_and_record(self, goals: Floats) -> Playback:
        """Like `play`, but also return the applied commands and the loads. It arms if necessary."""
        if not self._armed:
            self._armed, self._travel = True, np.zeros(len(self._watched))
            self.loop.start(self._zeros, armed=True)
        try:
            return self._record(goals, len(goals))
        except Fault as fault:
            if fault.cause == "jump" and fault.channel in self._watched:
                raise TravelLimitExceeded(fault.channel) from fault
            raise

    def at_rest(self) -> Floats:
        if self._armed:
            return self._observations[self.loop.tick][self._applied]
        return np.array(read_with_retries(self._device).applied)[self._actuators]

    def read_channels(self) -> dict[str, float]:
        """Read each channel in its unit, without the guard.

        Joints are measured from the rest pose.
        """
        names = [each.name for each in self._device.describe().sensors]
        values = dict(zip(names, read_with_retries(self._device).sensors, strict=True))
        for name, encoder in self._robot.joint_channels.items():
            values[name] = (values[name] - self._zeros[name]) * encoder.resolution
        return values

    def until_undisturbed(self, attempt: Callable[[bool], T]) -> T:
        for count in range(_ATTEMPTS):
            if count and not self._has_repeated:
                _log.info("The link is losing frames, so some nudges are repeated.")
                self._has_repeated = True
            self._last_reading_s = self._clock.now_s()
            try:
                return attempt(count > 0)
            except _Disturbed:
                continue
            except Fault as fault:
                # Don't retry after a long silence, as when this program was suspended: the operator
                # would not expect the robot to move.
                is_brief = self._clock.now_s() - self._last_reading_s < _MAX_LAPSE_S
                if not (fault.cause in ("link", "watchdog") and is_brief and self.disarm()):
                    raise
        lost = self.loop.missed / max(self.loop.missed + self.loop.commanded, 1)
        raise Fault(
            "link",
            f"The link lost {lost:.0%} of readings, which spoilt {_ATTEMPTS} attempts at one "
            "nudge. This says nothing about the robot's wiring.",
            LINK_ADVICE,
        )

    def disarm(self) -> bool:
        """Return False if the device was armed, and doesn't confirm the stop."""
        was_armed, self._armed = self._armed, False
        return not was_armed or self._device.stop()

    @property
    def state(self) -> Sequence[float]:
        return self._stepper.state

    def act(self, observation: Sequence[float]) -> Sequence[float]:
        self._sensor_ranges.check(observation, armed=self._armed)
        self._stepper.act(observation)
        inputs, tick = np.array(observation), self.loop.tick
        self._observations[tick], self._loads[tick] = inputs, self.loop.reading.loads
        self._last_reading_s = self._clock.now_s()
        command = applied = inputs[self._applied]
        if self._goals is not None:
            self._travel += inputs[self._changes]
            for index in np.flatnonzero(np.abs(self._travel) > self._max_travel):
                raise TravelLimitExceeded(self._watched[index])
            goal = self._goals[min(tick - next(iter(self._observations)), len(self._goals) - 1)]
            command = np.clip(goal, applied - self._steps, applied + self._steps)
        action: list[float] = command[self._outputs].tolist()
        return action

    def advance(self) -> None:
        self._stepper.advance()

    def warm(self) -> None:
        pass

    def _record(self, goals: Floats | None, ticks: int) -> Playback:
        """Run the loop for `ticks` periods from the first reading.

        Lost readings are interpolated.
        """
        self._goals, self._observations, self._loads = goals, {}, {}
        while (
            not self._observations
            or self.loop.tick not in self._observations
            or self._span() < ticks
        ):
            if not self.loop.run(self, 1, lambda _: self._setpoints):
                raise Interrupted
        received = np.array(list(self._observations)) - next(iter(self._observations))
        rows, wanted = np.array(list(self._observations.values())), np.arange(1, ticks + 1)
        # No command is sent for a lost reading, so the next reading shows what stayed applied.
        next_received = np.searchsorted(received, wanted)
        readings = np.array([np.interp(wanted, received, x) for x in rows[:, self._channels].T]).T
        loads = [each or [0.0] * len(self._actuators) for each in self._loads.values()]
        return Playback(
            readings,
            rows[:, self._applied][next_received],
            np.array(loads)[:, self._actuators][next_received],
        )

    def _span(self) -> int:
        return self.loop.tick - next(iter(self._observations))

    def _check_undisturbed(self, goals: Floats, playback: Playback, bin_ticks: int) -> None:
        """Raise `_Disturbed` if the readings had a long gap, or the commands went off plan."""
        start = next(iter(self._observations.values()))[self._applied]
        planned = rate_limited(start, goals, self._limits)
        # A late effort changes the whole response, but a late goal only delays it.
        allowed = np.where(
            [limit.is_position for limit in self._limits.commands.values()],
            _POSITION_LAG_BINS
            * bin_ticks
            * np.abs(np.diff(planned, axis=0, prepend=[start])).sum(0),
            _EFFORT_ERROR_FRACTION * np.abs(planned).sum(0),
        )
        errors = np.abs(playback.applied - planned).sum(0)
        channels = list(self._robot.sensor_channels)
        for column, (name, limit) in enumerate(self._limits.commands.items()):
            # The driver keeps each goal near the measured position, so the goals of a servo with no
            # torque differ from the plan even on a perfect link. The diagnosis reports that servo.
            if name in self._robot.integrated_actuators:
                lag = planned[:, column] - playback.readings[:, channels.index(name)]
                if np.abs(lag).max() > limit.lead:
                    errors[column] = 0
        longest_gap = np.diff(list(self._observations)).max() - 1
        if longest_gap > bin_ticks or (errors > allowed + _ROUNDING * len(goals)).any():
            raise _Disturbed
