"""Run the steps of one preflight, on a connected device whose operator has consented."""

import dataclasses
import logging
from dataclasses import dataclass, field
from pathlib import Path

from sim2wire.runtime.arming.stored_zeros import StoredZeros
from sim2wire.runtime.bringup.preflight import passes
from sim2wire.runtime.bringup.preflight.confirmations import (
    Channel,
    Confirmations,
    channels_to_confirm,
    describe_unchecked,
    show_and_ask,
)
from sim2wire.runtime.bringup.preflight.device_rig import (
    DeviceRig,
    Interrupted,
    TravelLimitExceeded,
)
from sim2wire.runtime.bringup.preflight.diagnosis import diagnose
from sim2wire.runtime.bringup.preflight.findings import Finding, finding, motor_to_watch
from sim2wire.runtime.bringup.preflight.loads import resolve_doubts
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.runtime.bringup.preflight.nudges import perform_nudges
from sim2wire.runtime.bringup.preflight.rest_pose import check_rest_pose
from sim2wire.runtime.connection import Connection
from sim2wire.runtime.log.recorder import StopRecord
from sim2wire.runtime.log.recording import LogChoice, Recording
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.priority import real_time_scheduling
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest

_log = logging.getLogger(__name__)
CONFIRM_AT_A_TERMINAL = (
    "Run `sim2wire preflight` at a terminal, without --yes, and answer its questions. Your "
    "answers are stored."
)


@dataclass
class PreflightResult:
    """The result of a preflight."""

    passed: bool = False
    """True if no mistake was found, and nothing is unchecked."""
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """The directions and orders that the nudges can't measure, and that nobody has confirmed."""
    stopped_by: str | None = None
    """If the preflight ended early: `declined`, `interrupt` or the cause of a fault."""
    fault: str | None = None
    calibration: Path | None = None
    """The calibration file, if a fix was written to it."""
    log: Path | None = None


class Preflight:
    """One preflight. With `ask`, the operator confirms what the nudges can't measure."""

    def __init__(
        self,
        policy: Policy,
        connection: Connection,
        stop: StopRequest,
        *,
        ask: bool,
        confirm_again: bool = False,
    ) -> None:
        assert policy.metadata.preflight
        self._policy, self._stop, self._ask = policy, stop, ask
        self._robot, self._reference = policy.metadata.robot, policy.metadata.preflight
        self._confirmations = Confirmations(self._reference, connection)
        self._confirm_again = confirm_again
        self.connection = connection
        """After `run`, its calibration includes what the operator confirmed."""
        self.result = PreflightResult()
        self.fault: Fault | None = None
        """Why the robot must not be armed. None after a pass, or after a request to stop."""

    def run(self, zeros: StoredZeros, log: LogChoice) -> PreflightResult:
        """Run the preflight, and store its outcome. It always ends by stopping the device."""
        device, result = self.connection.device, self.result
        _log.info("Starting a preflight of %s.", self._robot.name)
        with Recording(log, self._policy, device.describe(), "preflight") as recording:
            rig = DeviceRig(
                self._policy, device, zeros.for_preflight, self._stop, recording.recorder
            )
            try:
                with real_time_scheduling(real_time=not device.describe().lockstep):
                    self._check(rig, zeros)
            except Interrupted:
                result.stopped_by = "interrupt"
            except TravelLimitExceeded as event:
                result.findings = [_travel_limit_finding(event.encoder)]
            except Fault as fault:
                self.fault, result.stopped_by, result.fault = fault, fault.cause, str(fault)
            finally:
                device.stop()
            result.passed = not (result.findings or result.unchecked or result.stopped_by)
            self.fault = self.fault or _blocking_fault(result)
            stopped_by = self.fault.cause if self.fault else result.stopped_by or "time"
            recording.ending = StopRecord(
                stopped_by, self.fault, rig.loop.commanded, rig.loop.missed
            )
        result.log = recording.path
        if recording.problem:
            _log.warning("%s", recording.problem)
        self._store_confirmations()
        if result.passed:
            passes.remember_pass(self._policy.metadata, self.connection)
        return result

    def _check(self, rig: DeviceRig, zeros: StoredZeros) -> None:
        robot, reference, result = self._robot, self._reference, self.result
        rig.settle()
        out_of_pose = check_rest_pose(robot, rig, self.connection.holding)
        self._forget_earlier_checks()
        if out_of_pose:
            result.findings = [out_of_pose]
            return
        measured = perform_nudges(robot, reference.nudges, reference.topples, rig)
        rig.disarm()
        found = diagnose(robot, reference, measured, self._stop_if_requested)
        doubts = {x: found.doubts[x] for x in self._confirmations.open_doubts(found.doubts)}
        if doubts and reference.second_pose:
            found = resolve_doubts(robot, reference.second_pose, rig, doubts)
            rig.disarm()
        for suspect in (*found.mistakes, *found.alternatives.values()):
            if suspect.is_of_direction_or_order:  # It may have been rewired since it was confirmed.
                self._confirmations.remove(Channel(suspect.part, x) for x in suspect.names)
            elif (suspect.kind, suspect.part) == ("dead", "sensor"):
                zeros.distrust(suspect.names)
        result.findings = [self._finding(x, found.alternatives.get(x), rig) for x in found.mistakes]
        self._confirm(self._confirmations.open_doubts(found.doubts), rig)

    def _forget_earlier_checks(self) -> None:
        """Revoke any earlier pass. With `confirm_again`, remove the confirmations too."""
        passes.revoke_pass(self._policy.metadata, self.connection)
        stored = self._confirmations.stored()
        if self._confirm_again:
            self._confirmations.remove(stored)
        elif stored:
            _log.info(
                "These were confirmed earlier: %s. If they have been rewired or remounted since, "
                "use `sim2wire preflight --confirm-again`.",
                join_first_few([channel.name for channel in stored]),
            )

    def _finding(
        self, mistake: WiringMistake, alternative: WiringMistake | None, rig: DeviceRig
    ) -> Finding:
        """Describe a mistake. If a motor's and a sensor's fit equally, have the operator decide."""
        if not (
            self._ask and alternative and (motor_mistake := motor_to_watch(mistake, alternative))
        ):
            return finding(self._robot, mistake, alternative)
        if not self._operator_confirms(Channel("motor", motor_mistake.names[0]), rig):
            return finding(self._robot, motor_mistake)
        return finding(self._robot, alternative if motor_mistake == mistake else mistake)

    def _operator_confirms(self, channel: Channel, rig: DeviceRig) -> bool:
        moves = self._confirmations.moves(channel)
        if agreed := show_and_ask(channel, moves, self._robot, self._reference, rig, self._stop):
            self._confirmations.add(channel)
        return agreed

    def _confirm(self, doubts: list[WiringMistake], rig: DeviceRig) -> None:
        """Ask the operator about each doubt. Without `ask`, list the doubts as unchecked."""
        for channel, doubt in channels_to_confirm(doubts).items():
            if not self._ask:
                moves = self._confirmations.moves(channel)
                self.result.unchecked.append(describe_unchecked(channel, doubt, moves))
            elif not self._operator_confirms(channel, rig):
                self.result.findings.append(self._finding_from_denial(channel.name, doubt, doubts))

    def _finding_from_denial(
        self, name: str, doubt: WiringMistake, doubts: list[WiringMistake]
    ) -> Finding:
        """Describe the mistake, after the operator said that a channel went the wrong way."""
        if doubt.kind == "flipped":
            doubt = doubt._replace(names=(name,))
        swaps = [x for x in doubts if x.kind == "swapped" and name in x.names and x != doubt]
        is_one_of_several_motors = doubt.part == "motor" and len(self._robot.actuators) > 1
        found = finding(self._robot, doubt)
        if not (swaps or is_one_of_several_motors):
            return found
        fix = (
            f"{found.cure} But if a different joint moved instead, that joint and {name} are "
            "swapped."
        )
        return dataclasses.replace(found, cure=fix)

    def _stop_if_requested(self) -> None:
        if self._stop.requested:
            raise Interrupted

    def _store_confirmations(self) -> None:
        calibration, path = self._confirmations.calibration, self.connection.calibration_path
        if calibration == self.connection.calibration:
            return
        try:
            if path is None:
                raise InputError("This user has no home folder.")
            calibration.save(path)
        except (InputError, OSError) as error:
            _log.warning("The confirmed directions can't be stored: %s", error)
        else:
            _log.info("The confirmed directions are updated in %s.", path)
        self.connection = self.connection._replace(calibration=calibration)


def _blocking_fault(result: PreflightResult) -> Fault | None:
    """The Fault that keeps a robot from being armed after this result, or None."""
    if result.findings:
        fixes = [each.cure for each in result.findings]
        if any(each.fixable for each in result.findings):
            fixes.append("Run `sim2wire preflight`, which offers to change the calibration.")
        problems = (each.problem for each in result.findings)
        return Fault("preflight", " ".join(problems), " ".join(dict.fromkeys(fixes)))
    if result.unchecked:
        problem = (
            "The wiring is not checked. The nudges can't measure "
            f"{join_first_few(result.unchecked)}."
        )
        return Fault("not-checked", problem, CONFIRM_AT_A_TERMINAL)
    return None


def _travel_limit_finding(encoder: str) -> Finding:
    problem = f"The sensor {encoder} moved far more than in the model, so the nudge was stopped."
    fix = "Check its counts_per_turn, its wiring and any gearing, and the motor's supply."
    return Finding("scale", "sensor", (encoder,), 0.0, problem, fix, fixable=False)
