"""Run a policy in the control loop: zero the sensors, arm, drive, and always stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sim2wire.hardware.device import Device
from sim2wire.runtime.arming.zeroing import Zeros, zero_at_rest
from sim2wire.runtime.clock import Clock
from sim2wire.runtime.guard.out_of_distribution import OutOfDistributionMonitor
from sim2wire.runtime.log.recorder import Recorder
from sim2wire.runtime.loop import ControlLoop
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.setpoints import SetpointTracker
from sim2wire.spec.errors import Fault
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.limits import Limits


@dataclass
class RunResult:
    """How a run on a device went."""

    ticks: int = 0
    """The number of periods in which the policy ran."""
    missed: int = 0
    """The number of periods in which it didn't, because the host was late or no reading came."""
    stopped_by: str = "interrupt"
    """`time`, `interrupt`, `declined`, or the cause of a fault."""
    fault: str | None = None
    """What went wrong and how to fix it, or None."""
    stop_confirmed: bool = False
    """Whether the device acknowledged the stop. If it didn't, its watchdog has to stop it."""
    damaged: int = 0
    """The number of frames discarded for a bad checksum or an impossible reading."""
    out_of_range: dict[str, int] = field(default_factory=dict)
    """For how many ticks each input was well outside what the policy was trained on."""
    log: Path | None = None
    log_problem: str | None = None
    """Why the log is missing or has gaps. None if it is complete."""


class _WatchedPolicy:
    """A policy as a `CommandSource`. It also compares the inputs with their trained ranges."""

    def __init__(self, policy: Policy, monitor: OutOfDistributionMonitor) -> None:
        self._stepper, self._monitor = policy.stepper(), monitor
        self._observation: Sequence[float] = ()

    @property
    def state(self) -> Sequence[float]:
        return self._stepper.state

    def act(self, observation: Sequence[float]) -> Sequence[float]:
        self._observation = observation
        return self._stepper.act(observation)

    def advance(self) -> None:
        self._stepper.advance()
        self._monitor.watch(self._observation)

    def warm(self) -> None:
        self._stepper.warm()


@dataclass
class PolicyRun:
    """One run of a policy, on a device that is connected and whose operator has consented."""

    policy: Policy
    device: Device
    clock: Clock
    stop: StopRequest
    recorder: Recorder | None = None
    dry_run: bool = False
    setpoint_tracker: SetpointTracker | None = None
    report: Callable[[str], None] = lambda line: None
    choose_zeros: Callable[[Zeros], Zeros] = lambda resting: resting
    """Takes what the sensors read once the robot is still, and returns the zeros to use."""
    fault: Fault | None = field(default=None, init=False)
    """The fault that ended the run, or None."""

    def run(self, seconds: float | None = None) -> RunResult:
        """Zero, arm and drive the device. However this ends, it ends by stopping the device."""
        result = RunResult()
        metadata, device = self.policy.metadata, self.device
        limits, monitor = Limits.of(metadata.robot), OutOfDistributionMonitor(metadata, self.report)
        loop = ControlLoop(device, self.clock, self.stop, metadata, limits, self.recorder)
        ticks = math.inf if seconds is None else max(round(seconds / limits.period_s), 1)
        damaged_before = device.damaged_frames
        try:
            if self._drive(loop, _WatchedPolicy(self.policy, monitor), ticks):
                result.stopped_by = "time"
        except Fault as fault:
            self.fault = fault
            result.stopped_by, result.fault = fault.cause, str(fault)
        finally:
            result.stop_confirmed = device.stop()
        result.ticks, result.missed = loop.commanded, loop.missed
        result.damaged = device.damaged_frames - damaged_before
        result.out_of_range = monitor.ticks_outside()
        return result

    def _drive(self, loop: ControlLoop, source: _WatchedPolicy, ticks: float) -> bool:
        """Return True if the run lasted its full time, or False if a stop was requested."""
        robot = self.policy.metadata.robot
        resting = zero_at_rest(self.device, robot, self.clock, self.stop)
        if resting is None or self.stop.requested:
            return False
        zeros = self.choose_zeros(resting)
        setpoint_tracker = self.setpoint_tracker or SetpointTracker(robot, {}, None)
        setpoint_tracker.catch_up()
        loop.start(zeros, armed=not self.dry_run)
        if not loop.run(source, ticks, setpoint_tracker.at):
            return False
        loop.check_still_armed()
        return not self.stop.requested
