"""`replay`: run a policy on a log's observations, and compare its commands with the logged ones."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2wire.runtime.log.reader import Log
from sim2wire.runtime.policy import Policy
from sim2wire.spec.differences import describe_differences
from sim2wire.spec.errors import InputError
from sim2wire.spec.policy_file.metadata import TOLERANCE


@dataclass(frozen=True)
class Difference:
    """How one actuator's replayed commands differ from the logged ones, in its unit."""

    unit: str
    largest: float
    at_tick: int
    rms: float


@dataclass(frozen=True)
class ReplayResult:
    """Whether a policy reproduces the commands in a log."""

    ticks: int
    same_policy: bool
    """Whether the policy file is the one that made the log."""
    reproduced: bool
    first_different_tick: int | None
    differences: dict[str, Difference]
    stopped_by: str | None
    """How the logged run ended. None if the log doesn't say, as after a kill."""
    cut_short: bool


def replay(log: str | Path, policy: Policy | str | Path) -> ReplayResult:
    """Run `policy` on the observations in `log`, and compare the commands.

    The policy that made the log starts each tick from the logged state. Any other policy keeps its
    own state.
    """
    source = Log(log)
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    metadata, same_policy = policy.metadata, source.header["policy_sha256"] == policy.sha256
    if source.robot is None or source.purpose == "preflight":
        raise InputError(f"{log} is the log of a {source.purpose} check, in which no policy ran.")
    if found := metadata.robot.diff(source.robot, "interface"):
        listed = describe_differences(found, "in the policy", "in the log")
        raise InputError(f"{log} was recorded on a different robot from the policy's ({listed}).")
    if missing := set(metadata.inputs) - set(source.header["policy"]["inputs"]):
        raise InputError(f"The policy needs the input {min(missing)}, which {log} doesn't have.")

    stepper, count, first_different = policy.stepper(), 0, None
    allowed = TOLERANCE * np.array(metadata.action_spans)
    largest, squares = np.zeros(len(allowed)), np.zeros(len(allowed))
    at_tick = np.zeros(len(allowed), int)
    for tick in source:
        logged = [tick["action"][name] for name in metadata.outputs]
        if None in logged:
            continue  # The guard stopped the run before the policy saw this reading.
        if same_policy:
            stepper.state = list(tick["state"].values())
        action = stepper.act([tick["observation"][name] for name in metadata.inputs])
        stepper.advance()
        gap = np.abs(np.array(action, np.float32) - np.array(logged, np.float32))
        at_tick[gap > largest] = tick["tick"]
        largest, squares, count = np.maximum(largest, gap), squares + gap**2, count + 1
        if first_different is None and not (gap <= allowed).all():
            first_different = tick["tick"]
    if not count and source.cut_short:
        raise InputError(
            f"{log} is cut short before its first tick, so there is nothing to replay."
        )
    if not count:
        raise InputError(
            f"{log} has no tick in which the policy ran, so there is nothing to replay."
        )

    columns = zip(
        metadata.outputs, largest.tolist(), at_tick.tolist(), squares.tolist(), strict=True
    )
    return ReplayResult(
        ticks=count,
        same_policy=same_policy,
        reproduced=first_different is None,
        first_different_tick=first_different,
        differences={
            name: Difference(
                metadata.robot.actuators[name].unit, most, at, math.sqrt(total / count)
            )
            for name, most, at, total in columns
        },
        stopped_by=source.ending["stopped_by"] if source.ending else None,
        cut_short=source.cut_short,
    )
