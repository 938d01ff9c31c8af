"""One plant behind several devices, each of which sees only its own channels."""

from collections.abc import Sequence

from sim2wire.hardware.mock.plant import ServoPlant
from sim2wire.spec.robot import Robot


class SharedPlant:
    """Its physics moves only when it is looked at, and then to the latest of the devices' times."""

    def __init__(self, plant: ServoPlant) -> None:
        self.plant = plant
        self.shares = {
            name: PlantView(self, part) for name, part in plant.robot.split_by_device().items()
        }
        self.command: list[float | None] = [None] * len(plant.robot.actuators)
        self._now_s = 0.0

    def caught_up(self) -> ServoPlant:
        latest_s = max(share.now_s for share in self.shares.values())
        if latest_s > self._now_s + 1e-7:
            self.plant.advance(latest_s - self._now_s)
            self._now_s = latest_s
        return self.plant

    def apply(self) -> None:
        self.plant.apply(self.command, driven=any(each.driven for each in self.shares.values()))


class PlantView:
    """A `Plant` of one device's channels."""

    def __init__(self, whole: SharedPlant, robot: Robot) -> None:
        self.robot, self.episodes = robot, whole.plant.episodes
        self.now_s, self.driven = 0.0, False
        self.sensors = [
            list(whole.plant.robot.sensor_channels).index(name) for name in robot.sensor_channels
        ]
        self.actuators = [list(whole.plant.robot.actuators).index(name) for name in robot.actuators]
        self._whole = whole

    def sense(self) -> list[float]:
        values = self._whole.caught_up().sense()
        return [values[column] for column in self.sensors]

    def loads(self) -> list[float]:
        values = self._whole.caught_up().loads()
        return [values[column] for column in self.actuators]

    def at_rest(self) -> list[float]:
        values = self._whole.caught_up().at_rest()
        return [values[column] for column in self.actuators]

    def drive(self, command: Sequence[float] | None) -> None:
        self.steer(command or [None] * len(self.actuators), driven=command is not None)

    def steer(self, command: Sequence[float | None], *, driven: bool) -> None:
        whole = self._whole
        if driven != self.driven or list(command) != [whole.command[x] for x in self.actuators]:
            whole.caught_up()
            for column, value in zip(self.actuators, command, strict=True):
                whole.command[column] = value
            self.driven = driven
            whole.apply()

    def advance(self, seconds: float) -> None:
        self.now_s += seconds

    def end_period(self) -> None:
        """The first device marks the periods for all."""
        if self is next(iter(self._whole.shares.values())):
            self._whole.caught_up().end_period()
