"""The guard's check for encoders that stand still while an actuator works."""

from collections.abc import Sequence

from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot, applied_to, change_of

_WORKING_SHARE = 0.05  # Of its range: an actuator that pushes this hard should move something.


class Freezes:
    def __init__(self, robot: Robot, column: dict[str, int]) -> None:
        changes = {name: column[change_of(name)] for name in robot.encoders}
        self._watches = [
            (f"The reading {name}", [changes[name]], encoder.frozen_s)
            for name, encoder in robot.encoders.items()
            if encoder.frozen_s
        ]
        if changes:
            self._watches.append(("Every encoder", list(changes.values()), robot.guard.frozen_s))
        self._actuators = [
            (column[applied_to(name)], each.kind, _WORKING_SHARE * (each.range[1] - each.range[0]))
            for name, each in robot.actuators.items()
        ]
        self._worked_s = [0.0] * len(self._watches)
        self._when_it_moved: list[Sequence[float] | None] = [None] * len(self._watches)

    def check(self, signals: Sequence[float], elapsed_s: float) -> None:
        for watch, (subject, columns, limit_s) in enumerate(self._watches):
            before = self._when_it_moved[watch]
            if before is None or any(map(signals.__getitem__, columns)):
                self._when_it_moved[watch], self._worked_s[watch] = signals, 0.0
            elif self._working(signals, before):
                self._worked_s[watch] += elapsed_s
                if self._worked_s[watch] >= limit_s:
                    raise Fault(
                        "frozen",
                        f"{subject} stayed the same through {limit_s:g} s of driving; look for a "
                        "loose encoder, a jam, or a motor with no power.",
                    )

    def _working(self, signals: Sequence[float], before: Sequence[float]) -> bool:
        """An effort works when it is away from 0, and a position when its goal has moved."""
        return any(
            abs(signals[column] - (before[column] if kind == "position" else 0)) > threshold
            for column, kind, threshold in self._actuators
        )
