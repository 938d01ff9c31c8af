"""One preflight, on a device that is connected and whose operator has agreed."""

import dataclasses
import logging
from dataclasses import dataclass, field
from pathlib import Path

from sim2wire.runtime.connection import Connection
from sim2wire.runtime.kept_zeros import KeptZeros
from sim2wire.runtime.log.recorder import Ending
from sim2wire.runtime.log.recording import LogChoice, Recording
from sim2wire.runtime.nudging import passes
from sim2wire.runtime.nudging.bench import Bench, Interrupted, WentTooFar
from sim2wire.runtime.nudging.confirmations import (
    Confirmations,
    channels_to_confirm,
    in_words,
    show_and_ask,
)
from sim2wire.runtime.nudging.cures import Finding, finding
from sim2wire.runtime.nudging.diagnosis import diagnose
from sim2wire.runtime.nudging.loads import settle_doubts
from sim2wire.runtime.nudging.mistakes import Mistake
from sim2wire.runtime.nudging.procedure import perform
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.priority import undisturbed
from sim2wire.spec.differences import list_some
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.expectations import Expectation
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.robot import Robot

_log = logging.getLogger(__name__)
REST_POSE_WITHIN_RAD = 0.25
CONFIRM_AT_A_TERMINAL = (
    "Run `sim2wire preflight` at a terminal, without --yes, and confirm that once."
)


@dataclass
class PreflightResult:
    passed: bool = False
    """No mistake was found, and nothing is unchecked."""
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What the nudges can't measure, and nobody has confirmed."""
    stopped_by: str | None = None
    """`declined`, `interrupt` or the cause of a fault, if it didn't get to its end."""
    fault: str | None = None
    calibration: Path | None = None
    """The file that a cure was written to."""
    log: Path | None = None


def how_to_hold(robot: Robot, expected: Expectation) -> str:
    sizes = ", ".join(
        f"{name} by {nudge.size:.2g} {robot.actuators[name].unit}".rstrip()
        for name, nudge in expected.nudges.items()
    )
    sentences = [f"A preflight will nudge each actuator both ways: {sizes}."]
    if poses := expected.second_pose:
        goals = zip(robot.actuators, poses.goals, poses.rest_goals, strict=True)
        bends = [f"{x} by {abs(bent - rest):.2g} rad" for x, bent, rest in goals if bent != rest]
        if bends:
            sentences.append(f"It may then slowly bend {' and '.join(bends)}.")
    if expected.topples:
        sentences.append(
            "It can't stand alone: set it on the floor, and keep it upright with a light hold on "
            "its top, so that it can rock and roll a little."
        )
    elif robot.start.held:
        sentences.append("Hold it lightly in its rest pose, and put it back after each nudge.")
    elif robot.servos:
        sentences.append(
            "Hold it in its rest pose, on a level floor or desk, and let go as it stiffens."
        )
    else:
        sentences.append("Put it in its rest pose, with room to move.")
    return " ".join(sentences)


class Preflight:
    """With `ask`, the operator confirms at a terminal what the nudges can't measure."""

    def __init__(
        self, policy: Policy, connection: Connection, stop: StopRequest, *, ask: bool
    ) -> None:
        assert policy.metadata.preflight
        self._policy, self._stop, self._ask = policy, stop, ask
        self._robot, self._expected = policy.metadata.robot, policy.metadata.preflight
        self._confirmations = Confirmations(self._expected, connection)
        self.connection = connection
        """Afterwards, its calibration has what the operator confirmed."""
        self.result = PreflightResult()
        self.fault: Fault | None = None
        """Why the robot may not be armed. None after a pass, and after a request to stop."""

    def run(self, zeros: KeptZeros, log: LogChoice) -> PreflightResult:
        """It ends with the device stopped."""
        device, result = self.connection.device, self.result
        _log.info("A preflight of %s.", self._robot.name)
        with Recording(log, self._policy, device.describe(), "preflight") as recording:
            bench = Bench(self._policy, device, zeros.for_preflight, self._stop, recording.recorder)
            try:
                with undisturbed(real_time=not device.describe().lockstep):
                    self._check(bench)
            except Interrupted:
                result.stopped_by = "interrupt"
            except WentTooFar as event:
                result.findings = [_too_far(event.encoder)]
            except Fault as fault:
                self.fault, result.stopped_by, result.fault = fault, fault.cause, str(fault)
            finally:
                device.stop()
            result.passed = not (result.findings or result.unchecked or result.stopped_by)
            self.fault = self.fault or _refusal(result)
            stopped_by = self.fault.cause if self.fault else result.stopped_by or "time"
            recording.ending = Ending(
                stopped_by, self.fault, bench.loop.answered, bench.loop.missed
            )
        result.log = recording.path
        if recording.problem:
            _log.warning("%s", recording.problem)
        self._store_confirmations()
        if result.passed:
            passes.remember_pass(self._policy.metadata, self.connection)
        return result

    def _check(self, bench: Bench) -> None:
        robot, expected, result = self._robot, self._expected, self.result
        passes.void_pass(self._policy.metadata, self.connection)
        bench.settle()
        if astray := self._servos_astray(bench):
            result.findings = [_out_of_pose(astray) if astray[1:] else finding(robot, astray[0])]
            return
        seen = perform(robot, expected.nudges, expected.topples, bench)
        bench.disarm()
        found = diagnose(robot, expected, seen, self._stop_if_requested)
        doubts = {x: found.doubts[x] for x in self._confirmations.open_doubts(found.doubts)}
        if doubts and expected.second_pose:
            found = settle_doubts(robot, expected.second_pose, bench, doubts)
            bench.disarm()
        result.findings = [finding(robot, each, found.rivals.get(each)) for each in found.mistakes]
        self._confirm(self._confirmations.open_doubts(found.doubts), bench)

    def _confirm(self, doubts: list[Mistake], bench: Bench) -> None:
        robot, confirmations, result = self._robot, self._confirmations, self.result
        for channel, doubt in channels_to_confirm(doubts).items():
            moves = confirmations.moves(channel)
            if not self._ask:
                result.unchecked.append(in_words(channel, doubt, moves))
            elif show_and_ask(channel, moves, robot, self._expected, bench, self._stop):
                confirmations.add(channel)
            else:
                result.findings.append(self._refused(channel.name, doubt, doubts))

    def _refused(self, name: str, doubt: Mistake, doubts: list[Mistake]) -> Finding:
        """The operator didn't see a channel go the right way."""
        if doubt.kind == "flipped":
            doubt = doubt._replace(names=(name,))
        swaps = [x for x in doubts if x.kind == "swapped" and name in x.names and x != doubt]
        found = finding(self._robot, doubt)
        if not swaps:
            return found
        cure = f"{found.cure} But if another joint moved instead, those two are swapped."
        return dataclasses.replace(found, cure=cure)

    def _servos_astray(self, bench: Bench) -> list[Mistake]:
        robot = self._robot
        positioned = [name for name in robot.servos if robot.actuators[name].kind == "position"]
        angles = bench.read_channels() if positioned else {}
        return [
            Mistake("offset", "servo", (name,), angles[name])
            for name in positioned
            if abs(angles[name]) > REST_POSE_WITHIN_RAD
        ]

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
            _log.warning("What you confirmed can't be stored, and will be asked again: %s", error)
        else:
            _log.info("What you confirmed is stored in %s.", path)
        self.connection = self.connection._replace(calibration=calibration)


def _refusal(result: PreflightResult) -> Fault | None:
    if result.findings:
        cures = [each.cure for each in result.findings]
        if any(each.fixable for each in result.findings):
            cures.append("`sim2wire preflight` offers to change the calibration.")
        problems = (each.problem for each in result.findings)
        return Fault("preflight", " ".join(problems), " ".join(dict.fromkeys(cures)))
    if result.unchecked:
        problem = f"The wiring is not checked. Nudges can't measure {list_some(result.unchecked)}."
        return Fault("not-checked", problem, CONFIRM_AT_A_TERMINAL)
    return None


def _out_of_pose(astray: list[Mistake]) -> Finding:
    """One wrong zero happens. Several at once are far more likely a robot that is lying so."""
    places = ", ".join(f"{each.names[0]} at {each.amount:+.2g} rad" for each in astray)
    problem = f"The robot isn't in its rest pose: {places}."
    cure = "Hold it there until it stiffens. If it was there, calibrate it again."
    names = tuple(each.names[0] for each in astray)
    return Finding("offset", "servo", names, 0.0, problem, cure, fixable=False)


def _too_far(encoder: str) -> Finding:
    problem = f"The sensor {encoder} moved far more than in the model, so the nudge was stopped."
    cure = "Check its counts_per_turn, its wiring and any gearing, and the motor's supply."
    return Finding("scale", "sensor", (encoder,), 0.0, problem, cure, fixable=False)
