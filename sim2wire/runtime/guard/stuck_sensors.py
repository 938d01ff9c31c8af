"""The guard's checks for sensors whose readings have stopped changing."""

from collections.abc import Sequence

from sim2wire.spec.errors import Fault
from sim2wire.spec.limits import DRIVEN_FRACTION, Limits
from sim2wire.spec.robot import applied_input, change_input


class StuckSensorCheck:
    """Stops a run if encoders stay the same while an actuator is being driven."""

    def __init__(self, limits: Limits, column: dict[str, int]) -> None:
        self._watches = [
            (sensor, [column[change_input(name)] for name in channels], seconds)
            for sensor, channels, seconds in limits.stuck_encoders
        ]
        self._actuators = [
            (
                column[applied_input(name)],
                each.is_position,
                DRIVEN_FRACTION * (each.high - each.low),
            )
            for name, each in limits.commands.items()
        ]
        self._driven_s = [0.0] * len(self._watches)
        self._signals_at_last_move: list[Sequence[float] | None] = [None] * len(self._watches)

    def check(self, signals: Sequence[float], elapsed_s: float) -> None:
        for watch, (sensor, columns, limit_s) in enumerate(self._watches):
            before = self._signals_at_last_move[watch]
            if before is None or any(map(signals.__getitem__, columns)):
                self._signals_at_last_move[watch], self._driven_s[watch] = signals, 0.0
            elif self._is_driving(signals, before):
                self._driven_s[watch] += elapsed_s
                if self._driven_s[watch] >= limit_s:
                    subject = f"The reading {sensor}" if sensor else "Every encoder"
                    raise Fault(
                        "frozen",
                        f"{subject} stayed the same for {limit_s:g} s while an actuator was being "
                        "driven.",
                        "Look for a loose encoder, a jam, or a motor with no power.",
                        channel=sensor,
                    )

    def _is_driving(self, signals: Sequence[float], before: Sequence[float]) -> bool:
        """Whether any effort is away from 0, or any position goal has moved since `before`."""
        return any(
            abs(signals[column] - (before[column] if is_position else 0)) > threshold
            for column, is_position, threshold in self._actuators
        )


class FrozenSensorCheck:
    """Stops a run if a sensor that always has noise, such as an IMU, repeats its readings."""

    def __init__(self, limits: Limits, column: dict[str, int]) -> None:
        self._limits = [
            (name, [column[each] for each in channels], seconds)
            for name, channels, seconds in limits.frozen_sensors
        ]
        self._last_readings: list[list[float]] = [[] for _ in self._limits]
        self._unchanged_s = [0.0] * len(self._limits)

    def check(self, signals: Sequence[float], elapsed_s: float) -> None:
        for index, (name, columns, limit_s) in enumerate(self._limits):
            readings = [signals[column] for column in columns]
            if readings == self._last_readings[index]:
                self._unchanged_s[index] += elapsed_s
            else:
                self._last_readings[index] = readings
                self._unchanged_s[index] = 0.0
            if self._unchanged_s[index] >= limit_s:
                problem = f"The sensor {name} gave exactly the same readings for {limit_s:g} s."
                raise Fault("frozen", problem, "Check its wiring.", channel=name)
