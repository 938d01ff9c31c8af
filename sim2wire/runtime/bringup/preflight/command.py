"""`preflight`, from opening the ports to offering a fix."""

from contextlib import ExitStack
from pathlib import Path

from sim2wire.runtime.arming import consent
from sim2wire.runtime.arming.briefing import describe_connected_robot, describe_preflight
from sim2wire.runtime.arming.stored_zeros import StoredZeros
from sim2wire.runtime.bringup.preflight.check import Preflight, PreflightResult
from sim2wire.runtime.bringup.preflight.findings import apply_fix
from sim2wire.runtime.connection import Connection, Ports, connect
from sim2wire.runtime.log.recording import checked_log
from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest, stop_on_signals
from sim2wire.spec.robot import Robot


def preflight(
    policy: Policy | str | Path,
    port: Ports,
    *,
    calibration: str | Path | None = None,
    yes: bool = False,
    fix: bool = False,
    at_rest: bool = False,
    confirm_again: bool = False,
    log: str | Path | bool = True,
    stop: StopRequest | None = None,
) -> PreflightResult:
    """Nudge each actuator, and report any mistakes in the robot's wiring or scales.

    It asks before it arms, unless `yes` is set. It asks before it writes a fix to the calibration,
    unless `fix` is set. `confirm_again` repeats the questions about directions that were confirmed
    earlier.
    """
    if confirm_again and yes:
        raise InputError(
            "--confirm-again asks questions, but --yes asks none. Give only one of them."
        )
    log = checked_log(log)
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    robot, reference = policy.metadata.robot, policy.metadata.preflight
    if not reference:
        raise InputError(
            f"{robot.name} is not a robot with a MuJoCo model, so there are no reference "
            "responses for a preflight."
        )
    with ExitStack() as stack:
        try:
            connection = connect(robot, port, calibration, stack)
            zeros = StoredZeros(policy.metadata, connection, at_rest=at_rest)
        except Fault as fault:
            return PreflightResult(stopped_by=fault.cause, fault=str(fault))

        def briefing() -> list[str]:
            lines = describe_connected_robot(robot, connection, zeros)
            return [*lines, describe_preflight(robot, reference)]

        if not consent.brief_operator(briefing, zeros, ask=not yes):
            return PreflightResult(stopped_by="declined")
        with stop_on_signals(stop) as stop:
            check = Preflight(policy, connection, stop, ask=not yes, confirm_again=confirm_again)
            result = check.run(zeros, log)
            zeros.finish(check.fault)
    _offer_fixes(robot, result, check.connection, fix=fix)
    return result


def _offer_fixes(
    robot: Robot, result: PreflightResult, connection: Connection, *, fix: bool
) -> None:
    calibration = connection.calibration
    if any(each.kind == "unexplained" for each in result.findings):
        return  # The model doesn't fit, so the other findings are unreliable too.
    board = connection.board.identity if connection.board else ""
    for found in result.findings:
        question = "Write this fix to the calibration?"
        if found.fixable and (
            fix or consent.ask_yes_or_no(f"{found.problem} {found.cure}", question)
        ):
            calibration = apply_fix(robot, calibration, board, found)
    if calibration == connection.calibration:
        return
    if connection.calibration_path is None:
        raise InputError(
            f"{result.findings[0].problem} The fix can't be stored, because this user has no home "
            "folder. Set XDG_CONFIG_HOME."
        )
    calibration.save(connection.calibration_path)
    result.calibration = connection.calibration_path
