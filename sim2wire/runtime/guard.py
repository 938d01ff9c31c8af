"""The checks between a device and a policy, in both directions. Pure logic: no I/O, no clock."""

import math
from collections.abc import Sequence

from sim2wire.hardware.device import Reading, Status, as_float32
from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.errors import Fault
from sim2wire.spec.policy import Metadata

_Limits = list[tuple[str, float, float]]

_NOT_ARMED = {
    Status.BOOTED: ("reset", "The device restarted; check its power."),
    Status.STOPPED: ("device", "The device stopped; check that no other program has its port."),
    Status.WATCHDOG: (
        "watchdog",
        "The device's watchdog tripped: commands came late or not at all.",
    ),
    Status.EMERGENCY_STOP: ("emergency-stop", "The device's emergency stop is pressed."),
}


class Guard:
    """Each check returns quietly, or raises the Fault that ends the run."""

    def __init__(self, metadata: Metadata) -> None:
        robot = metadata.robot
        inputs = robot.offered_inputs()
        self._inputs = _limits({name: inputs[name] for name in metadata.inputs})
        self._outputs = _limits({name: robot.actuators[name].range for name in metadata.outputs})
        self._silence_limit_s = robot.silence_limit_s

    def check_reading(self, reading: Reading) -> None:
        if reading.status is not Status.ARMED:
            raise Fault(*_NOT_ARMED[reading.status])

    def check_silence(self, silent_s: float) -> None:
        if silent_s >= self._silence_limit_s:
            raise Fault("link", f"No reading came for {silent_s * 1000:.0f} ms; check the cable.")

    def check_observation(self, observation: Sequence[float]) -> None:
        _check("sensor", "The reading", observation, self._inputs)

    def check_action(self, action: Sequence[float], state: Sequence[float]) -> None:
        _check("command", "The policy's command for", action, self._outputs)
        if not math.isfinite(sum(state)):
            raise Fault("command", "The policy's state is not finite; export it again.")


def _limits(ranges: dict[str, tuple[float, float]]) -> _Limits:
    # A value that sits on a limit may have been rounded to float32, which can put it just outside.
    return [
        (name, min(low, as_float32(low)), max(high, as_float32(high)))
        for name, (low, high) in ranges.items()
    ]


def _check(cause: str, subject: str, values: Sequence[float], limits: _Limits) -> None:
    for value, (name, low, high) in zip(values, limits, strict=True):
        if not low <= value <= high:  # Written so that NaN fails.
            problem = (
                f"outside its range of {low:g} to {high:g}"
                if abs(value) <= FLOAT32_MAX
                else "which is not a finite number"
            )
            raise Fault(cause, f"{subject} {name} is {value:g}, {problem}.")
