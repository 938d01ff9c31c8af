"""One run of a policy, from opening its ports to closing them."""

import logging
import time
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path

from sim2wire.hardware.device import Device
from sim2wire.runtime.arming import consent, link_speed
from sim2wire.runtime.arming.briefing import (
    describe_connected_robot,
    describe_preflight,
    describe_start,
    describe_success,
)
from sim2wire.runtime.arming.stored_zeros import StoredZeros
from sim2wire.runtime.background_printer import BackgroundPrinter
from sim2wire.runtime.bringup.preflight import passes
from sim2wire.runtime.bringup.preflight.check import Preflight
from sim2wire.runtime.clock import clock_for
from sim2wire.runtime.connection import Connection, Ports, connect
from sim2wire.runtime.log.recorder import Purpose, StopRecord
from sim2wire.runtime.log.recording import LogChoice, Recording, checked_log
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.policy_run import PolicyRun, RunResult
from sim2wire.runtime.priority import real_time_scheduling
from sim2wire.runtime.setpoints import SetpointLineReader, SetpointTracker, Source, Values
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest, stop_on_signals
from sim2wire.spec.policy_file.metadata import Metadata
from sim2wire.spec.policy_file.tolerances import LOW_SUCCESS, Tolerances

_log = logging.getLogger(__name__)
_MAX_DURATION_S = 1e9
_TRIAL_TRIPS = 20
_POLL_S = 0.02
# A miswired robot usually stops with one of these causes, within `_EARLY_FAULT_S`.
_MISWIRING_CAUSES = ("sensor", "jump", "fallen")
_EARLY_FAULT_S = 10.0


def run(
    policy: Policy | str | Path,
    port: Ports,
    *,
    calibration: str | Path | None = None,
    seconds: float | None = None,
    setpoints: Values | None = None,
    steer: Source | bool = False,
    yes: bool = False,
    arm_on_signal: bool = False,
    at_rest: bool = False,
    allow_low_success: bool = False,
    dry_run: bool = False,
    preflight: bool = True,
    log: str | Path | bool = True,
    provider: str = "cpu",
    stop: StopRequest | None = None,
    purpose: Purpose = "policy",
) -> RunResult:
    """Drive the device on `port` until `seconds` pass, a fault occurs or a stop is requested.

    It asks on the terminal before it arms, unless `yes` or `arm_on_signal` is set. `at_rest`
    declares that the robot is in its rest pose, wherever an earlier run left it. `log` is the path
    of a new file, True for the default folder, or False for no log.

    `setpoints` are the initial values. `steer` changes them during the run. It is a `Remote`, a
    function of the seconds since arming, or True to read lines from standard input.

    Bad input raises InputError before anything moves. A fault doesn't raise: the result names it.
    """
    if seconds is not None and not 0 < seconds <= _MAX_DURATION_S:
        raise InputError(
            f"Seconds must be above 0 and at most {_MAX_DURATION_S:g}, not {seconds:g}."
        )
    if yes and arm_on_signal:
        raise InputError("--yes arms at once, but --arm-on-signal waits. Give only one of them.")
    log = checked_log(log)
    if not isinstance(policy, Policy):
        policy = Policy.load(policy, provider)
    metadata, robot = policy.metadata, policy.metadata.robot
    at_a_terminal = not (yes or arm_on_signal or dry_run)

    with ExitStack() as stack:
        signals = stack.enter_context(consent.arming_signals()) if arm_on_signal else None
        notices = stack.enter_context(closing(BackgroundPrinter()))
        source = SetpointLineReader(robot, 0, notices.add) if steer is True else steer or None
        setpoint_tracker = SetpointTracker(robot, setpoints or {}, source)
        try:
            connection = connect(
                robot, port, calibration, stack, lambda x: notices.add(f"device: {x}")
            )
            device = connection.device
            if not (dry_run or allow_low_success or device.describe().simulated):
                _check_success(metadata.tolerances)
            zeros = StoredZeros(metadata, connection, at_rest=at_rest)
            _check_speed(device, policy)
        except Fault as fault:
            return RunResult(stopped_by=fault.cause, fault=str(fault))

        passed_at = passes.time_of_pass(metadata, connection) if metadata.preflight else None
        needs_preflight = bool(metadata.preflight and preflight and not (passed_at or dry_run))
        briefing = partial(_briefing, metadata, connection, zeros, passed_at, needs_preflight)
        if dry_run:
            _log.info("This is a dry run, so %s won't be armed.", robot.name)
        elif not consent.brief_operator(briefing, zeros, ask=at_a_terminal):
            return RunResult(stopped_by="declined", stop_confirmed=device.stop())

        stop = stack.enter_context(stop_on_signals(stop))
        choose_zeros = zeros.for_dry_run if dry_run else zeros.for_policy
        clock = clock_for(device.describe())
        policy_run = PolicyRun(
            policy, device, clock, stop, None, dry_run, setpoint_tracker, notices.add, choose_zeros
        )
        try:
            if signals is not None and not dry_run:
                consent.wait_for_signal(signals, device, zeros, stop)
            elif zeros.doubt and not dry_run:
                raise zeros.doubt
            _wait_for_positions(setpoint_tracker, robot.start.timeout_s, stop)
            if needs_preflight and not stop.requested:
                connection = _pass_preflight(policy, connection, zeros, stop, at_a_terminal, log)
        except Fault as fault:
            zeros.finish(fault)
            return RunResult(stopped_by=fault.cause, fault=str(fault), stop_confirmed=device.stop())
        if stop.requested:
            zeros.finish(None)
            return RunResult(stop_confirmed=device.stop())
        result = _drive(policy_run, seconds, log, purpose)
        zeros.finish(policy_run.fault)
        if metadata.preflight and not dry_run:
            _revoke_pass_if_suspect(result, metadata, connection)
        return result


def _check_success(tolerances: Tolerances | None) -> None:
    if tolerances and tolerances.success < LOW_SUCCESS:
        raise InputError(
            f"{describe_success(tolerances)} It may therefore damage a real robot. Train it for "
            "longer, or run it anyway with --allow-low-success."
        )


def _briefing(
    metadata: Metadata,
    connection: Connection,
    zeros: StoredZeros,
    passed_at: datetime | None,
    needs_preflight: bool,
) -> list[str]:
    robot = metadata.robot
    lines = describe_connected_robot(robot, connection, zeros)
    if metadata.tolerances:
        lines.append(describe_success(metadata.tolerances))
    if metadata.preflight and needs_preflight:
        lines.append(describe_preflight(robot, metadata.preflight))
        return [*lines, "If the preflight passes, the policy starts at once."]
    if passed_at:
        lines.append(f"The robot passed its preflight on {passed_at:%Y-%m-%d at %H:%M}.")
    elif metadata.preflight:
        lines.append("The robot's wiring is not checked, because the preflight is skipped.")
    return lines + describe_start(robot, zeros)


def _pass_preflight(
    policy: Policy,
    connection: Connection,
    zeros: StoredZeros,
    stop: StopRequest,
    ask: bool,
    log: LogChoice,
) -> Connection:
    """Run a preflight, with a log of its own. Return the connection with its new confirmations.

    Raises a Fault if the robot must not be armed.
    """
    check = Preflight(policy, connection, stop, ask=ask)
    result = check.run(zeros, log is not False)
    if result.log:
        _log.info("The preflight's log is %s.", result.log)
    if result.passed:
        _log.info("The preflight passed.")
    if check.fault:
        raise check.fault
    return check.connection


def _revoke_pass_if_suspect(result: RunResult, metadata: Metadata, connection: Connection) -> None:
    """Make the next run repeat the preflight, if this one ended as a miswired robot's would."""
    lasted_s = (result.ticks + result.missed) * metadata.robot.period_s
    is_suspect = result.stopped_by in _MISWIRING_CAUSES and 0 < lasted_s < _EARLY_FAULT_S
    if is_suspect and passes.revoke_pass(metadata, connection):
        _log.info(
            "A wiring mistake can cause this fault, so the next run will repeat the preflight."
        )


def _wait_for_positions(
    setpoint_tracker: SetpointTracker, timeout_s: float, stop: StopRequest
) -> None:
    """Wait until every position setpoint has a value."""
    deadline_s = time.monotonic() + timeout_s
    setpoint_tracker.catch_up()
    if name := setpoint_tracker.missing_position():
        _log.info("Waiting for the setpoint %s.", name)
    while (name := setpoint_tracker.missing_position()) and not stop.requested:
        if time.monotonic() > deadline_s or setpoint_tracker.source_has_ended:
            raise Fault(
                "setpoint",
                f"The setpoint {name} was never received.",
                "Check the program that sends the setpoints.",
            )
        time.sleep(_POLL_S)
        setpoint_tracker.catch_up()


def _check_speed(device: Device, policy: Policy) -> None:
    if device.describe().lockstep:
        return
    robot, tolerances = policy.metadata.robot, policy.metadata.tolerances
    speed = link_speed.measure(device, policy, _TRIAL_TRIPS)
    if problem := link_speed.speed_problem(speed, robot.rate_hz, robot.guard.missed_ticks):
        raise Fault("slow-link", problem, "Run `sim2wire doctor` to find the cause.")
    if tolerances and (problem := link_speed.tolerance_problem(speed, tolerances.limits)):
        raise Fault("slow-link", problem, "Improve the link, or train the policy to tolerate more.")


def _drive(run: PolicyRun, seconds: float | None, log: LogChoice, purpose: Purpose) -> RunResult:
    device = run.device.describe()
    with Recording(log, run.policy, device, purpose, dry_run=run.dry_run) as recording:
        run.recorder = recording.recorder
        with real_time_scheduling(real_time=not device.lockstep):
            result = run.run(seconds)
        recording.ending = StopRecord(result.stopped_by, run.fault, result.ticks, result.missed)
    result.log, result.log_problem = recording.path, recording.problem
    return result
