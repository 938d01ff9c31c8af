"""Ask the operator to confirm the directions and orders that the nudges can't measure.

Each confirmation is stored in the robot's calibration, so each question is asked only once.
"""

import logging
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from sim2wire.runtime.arming.consent import ask_yes_or_no
from sim2wire.runtime.bringup.preflight.device_rig import DeviceRig, Interrupted
from sim2wire.runtime.bringup.preflight.mistakes import Part, WiringMistake
from sim2wire.runtime.bringup.preflight.nudges import held, profile, within_range
from sim2wire.runtime.connection import Connection
from sim2wire.spec.calibration import BoardCalibration, Confirmation, SensorCorrection
from sim2wire.spec.channels import ACCELERATION, SensorChannel
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.policy_file.reference_responses import ReferenceResponses
from sim2wire.spec.robot import Robot

_log = logging.getLogger(__name__)
_TIME_TO_LOOK_S = 2.0  # The pause before a nudge that the operator has to watch.


class Channel(NamedTuple):
    """A sensor channel, a motor or a servo."""

    part: Part
    name: str


class Confirmations:
    """The confirmations for a connected robot. `add` and `remove` update `calibration`."""

    def __init__(self, reference: ReferenceResponses, connection: Connection) -> None:
        self._reference, self.calibration = reference, connection.calibration
        self._board = connection.board

    def moves(self, channel: Channel) -> str:
        """The channel's positive direction in the model, in words. Empty if the policy lacks it."""
        if channel.part == "sensor":
            return self._reference.sensor_directions.get(channel.name, "")
        return self._reference.nudges[channel.name].direction

    def open_doubts(self, doubts: Iterable[WiringMistake]) -> list[WiringMistake]:
        """The doubts that are still open. Confirming any one of a doubt's channels rules it out."""
        return [
            x for x in doubts if not any(self._is_confirmed(Channel(x.part, y)) for y in x.names)
        ]

    def stored(self) -> dict[Channel, Confirmation]:
        """Every confirmation in the calibration, even those that are no longer valid."""
        board, joints = self.calibration.board, self.calibration.joints
        found = {Channel("servo", x): y.confirmed for x, y in joints.items() if y.confirmed}
        if board:
            found |= {Channel("sensor", x): y for x, y in board.confirmed_sensors.items()}
            found |= {Channel("motor", x): y for x, y in board.confirmed_actuators.items()}
        return found

    def add(self, channel: Channel) -> None:
        seen = Confirmation(moves=self.moves(channel), direction=self._direction(channel))
        self._store(channel, seen)

    def remove(self, channels: Iterable[Channel]) -> None:
        for channel in self.stored().keys() & channels:
            self._store(channel, None)

    def _store(self, channel: Channel, seen: Confirmation | None) -> None:
        calibration, name = self.calibration, channel.name
        if channel.part == "servo":
            joint = calibration.joints[name].model_copy(update={"confirmed": seen})
            change: dict[str, object] = {"joints": calibration.joints | {name: joint}}
        else:
            board = self._corrections()
            key = "confirmed_sensors" if channel.part == "sensor" else "confirmed_actuators"
            confirmed = {x: y for x, y in (getattr(board, key) | {name: seen}).items() if y}
            change = {"board": board.model_copy(update={key: confirmed})}
        self.calibration = calibration.model_copy(update=change)

    def _is_confirmed(self, channel: Channel) -> bool:
        """Whether the channel is confirmed, and neither its sign nor the model has changed since.

        A mock that says that it is wired as modelled needs no confirmation.
        """
        if channel.part != "servo" and self._board and self._board.wired_as_modelled:
            return self._direction(channel) == 1
        seen = self.stored().get(channel)
        if seen is None or seen.direction != self._direction(channel):
            return False
        return self.moves(channel) in ("", seen.moves)

    def _direction(self, channel: Channel) -> Literal[1, -1]:
        """The sign that the calibration gives this channel now."""
        part, name = channel
        if part == "servo":
            return self.calibration.joints[name].direction
        if part == "sensor":
            return -1 if self._corrections().sensors.get(name, SensorCorrection()).scale < 0 else 1
        return -1 if name in self._corrections().reversed else 1

    def _corrections(self) -> BoardCalibration:
        assert self._board
        return self.calibration.board or BoardCalibration(identity=self._board.identity)


def channels_to_confirm(doubts: Iterable[WiringMistake]) -> dict[Channel, WiringMistake]:
    """Choose enough channels to rule out every doubt. Each maps to the doubt it was chosen for."""
    chosen: dict[Channel, WiringMistake] = {}
    for doubt in sorted(doubts, key=lambda each: len(each.names)):
        if not any(Channel(doubt.part, name) in chosen for name in doubt.names):
            chosen[Channel(doubt.part, doubt.names[0])] = doubt
    return chosen


def describe_unchecked(channel: Channel, doubt: WiringMistake, moves: str) -> str:
    """Name what is unchecked, as a phrase such as "the direction of pan"."""
    if doubt.kind == "swapped":
        return f"whether {' and '.join(doubt.names)} are swapped"
    if not moves:
        return f"the direction of {channel.name}"
    if channel.part == "sensor":
        return f"the direction of {channel.name} (moving it {moves} should raise its reading)"
    return f"the direction of {channel.name} (it should start by moving {moves})"


def show_and_ask(
    channel: Channel,
    moves: str,
    robot: Robot,
    reference: ReferenceResponses,
    rig: DeviceRig,
    stop: StopRequest,
) -> bool:
    """Show the operator a sensor's live reading or an actuator's nudge, and ask if it is right."""
    name, moves = channel.name, moves or "the way that is positive in the model"
    if channel.part == "sensor":
        sensor = robot.sensor_channels[name]
        unit = sensor.unit
        answer = ask_yes_or_no(
            f"The nudges can't check the sensor {name}. {_how_to_move(sensor, moves)}",
            "Does that make this reading rise?",
            stop,
            lambda: f"  {name} reads {_rounded(rig.read_channels()[name], unit)} {unit}",
        )
    else:
        _log.info("The nudges can't check %s. Watch it: it should first move %s.", name, moves)
        rig.until_undisturbed(lambda _: _nudge_again(name, robot, reference, rig))
        rig.disarm()
        question = f"Did {name} start by moving {moves}, while the other joints stayed still?"
        if channel.part == "motor":  # Other joints may well swing as it moves.
            question = f"Did the joint that {name} drives start by moving {moves}?"
        answer = ask_yes_or_no("", question, stop)
    if stop.requested:
        raise Interrupted
    return answer


def _how_to_move(sensor: SensorChannel, moves: str) -> str:
    if sensor.quantity == ACCELERATION:
        return f"This axis points {moves}. Tilt the robot by hand, so that the axis points higher."
    return f"Move it {moves}, by hand."


def _rounded(value: float, unit: str) -> str:
    """Format a reading coarsely enough that noise doesn't make it flicker."""
    digits = 3 if unit == "m" else 1
    return f"{round(value, digits) + 0.0:+.{digits}f}"


def _nudge_again(name: str, robot: Robot, reference: ReferenceResponses, rig: DeviceRig) -> None:
    """Pause, and then nudge one actuator for the operator to watch."""
    if robot.actuators[name].kind != "position":
        rig.settle()
    holding = within_range(rig.at_rest(), robot)
    added = profile(robot, name, reference.nudges[name])
    goals = np.tile(holding, (len(added), 1))
    goals[:, list(robot.actuators).index(name)] += added
    rig.play(np.vstack([held(holding, _TIME_TO_LOOK_S, robot), within_range(goals, robot)]))
