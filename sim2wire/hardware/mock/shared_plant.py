"""One plant behind several devices, each of which sees only its own channels."""

from collections.abc import Sequence

from sim2wire.hardware.mock.plant import ServoPlant
from sim2wire.spec.robot import Robot


class SharedPlant:
    """A plant that several devices share, each through its own `PlantView`.

    Each device has its own clock. The physics advances only when a device uses the plant, and then
    to the latest of those clocks.
    """

    def __init__(self, plant: ServoPlant) -> None:
        self.plant = plant
        self.views = {
            name: PlantView(self, part) for name, part in plant.robot.split_by_device().items()
        }
        self.command: list[float | None] = [None] * len(plant.robot.actuators)
        self._now_s = 0.0

    def caught_up(self) -> ServoPlant:
        """Advance the plant to the latest device's time, and return it."""
        latest_s = max(view.now_s for view in self.views.values())
        if latest_s > self._now_s + 1e-7:
            self.plant.advance(latest_s - self._now_s)
            self._now_s = latest_s
        return self.plant

    def apply(self) -> None:
        self.plant.apply(self.command, driven=any(each.driven for each in self.views.values()))


class PlantView:
    """The part of a shared plant that one device can sense and drive. It acts as a `Plant`."""

    def __init__(self, shared: SharedPlant, robot: Robot) -> None:
        self.robot, self.episodes = robot, shared.plant.episodes
        self.now_s = 0.0
        self.driven = False
        self.sensors = [
            list(shared.plant.robot.sensor_channels).index(name) for name in robot.sensor_channels
        ]
        self.actuators = [
            list(shared.plant.robot.actuators).index(name) for name in robot.actuators
        ]
        self._shared = shared

    def sense(self) -> list[float]:
        values = self._shared.caught_up().sense()
        return [values[column] for column in self.sensors]

    def loads(self) -> list[float]:
        values = self._shared.caught_up().loads()
        return [values[column] for column in self.actuators]

    def at_rest(self) -> list[float]:
        values = self._shared.caught_up().at_rest()
        return [values[column] for column in self.actuators]

    def drive(self, command: Sequence[float] | None) -> None:
        self.drive_each(command or [None] * len(self.actuators), driven=command is not None)

    def drive_each(self, command: Sequence[float | None], *, driven: bool) -> None:
        """Like `ServoPlant.apply`, for this device's actuators only."""
        shared = self._shared
        if driven != self.driven or list(command) != [shared.command[x] for x in self.actuators]:
            shared.caught_up()
            for column, value in zip(self.actuators, command, strict=True):
                shared.command[column] = value
            self.driven = driven
            shared.apply()

    def advance(self, seconds: float) -> None:
        self.now_s += seconds

    def end_period(self) -> None:
        """End the plant's period, if this is the first device. The others' calls are ignored."""
        if self is next(iter(self._shared.views.values())):
            self._shared.caught_up().end_period()
