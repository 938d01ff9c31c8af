"""robot.toml: a robot's description, together with its simulation and training settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, Field, SerializeAsAny, model_validator

from sim2wire._util.files import read_toml
from sim2wire.spec.channels import Actuator, Range
from sim2wire.spec.errors import InputError
from sim2wire.spec.names import Name
from sim2wire.spec.robot import BOARD, MAX_BUSES, MAX_DEVICES, AnyBus, AnyDevice, Robot
from sim2wire.spec.sensor import SENSORS, Sensor
from sim2wire.spec.setpoints import MAX_SETPOINTS, Setpoint
from sim2wire.spec.validation import (
    Fraction,
    NonNegative,
    Positive,
    Record,
    check_format,
    chosen_by,
    validate,
)

FORMAT = 1
MAX_BYTES = 256 * 1024
MAX_CHANNELS = 128
BUNDLED = {
    file.parent.name: file.parent
    for file in sorted((Path(__file__).parent.parent / "envs" / "robots").glob("*/robot.toml"))
}
"""The folder of each robot that comes with sim2wire, by name."""


def _check_factors(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] <= 0:
        raise ValueError(
            "both numbers must be above 0, because they are factors that multiply the model's "
            "values. For ±10%, write [0.9, 1.1]."
        )
    return bounds


def _check_durations(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] < 0 or bounds[1] > 1:
        raise ValueError(
            "both numbers are in seconds, and must be from 0 to 1. For 10 ms, write 0.01."
        )
    return bounds


def _check_positive(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] <= 0:
        raise ValueError("both numbers must be above 0.")
    return bounds


Positives = Annotated[Range, AfterValidator(_check_positive)]
Factors = Annotated[Range, AfterValidator(_check_factors)]
Durations = Annotated[Range, AfterValidator(_check_durations)]


class Randomise(Record):
    """The `[simulation.randomise]` table. Each episode draws uniformly from these ranges."""

    mass: Factors = (1.0, 1.0)
    friction: Factors = (1.0, 1.0)
    grip: Factors = (1.0, 1.0)
    """A multiplier on the sliding friction of every contact."""
    centre_of_mass_m: NonNegative = 0.0
    motor_gain: Factors = (1.0, 1.0)
    delay_s: Durations = (0.0, 0.0)
    jitter_s: Durations = (0.0, 0.0)
    """Each tick is longer or shorter by up to the amount drawn."""
    zero_error_rad: NonNegative = 0.0
    lost_commands: Fraction = 0.0
    """The fraction of commands that never arrive. The previous command then stays in effect."""
    gyro_noise: Positive = 0.01
    """The standard deviation, in rad/s."""
    gyro_bias: NonNegative = 0.01
    """The largest bias that remains after zeroing, in rad/s."""
    accel_noise: Positive = 0.05
    """The standard deviation, in m/s²."""
    accel_bias: NonNegative = 0.1
    """The largest bias, in m/s²."""


class Pushes(Record):
    """The `[simulation.pushes]` table: horizontal pushes on one body, from random directions."""

    body: str
    force_n: Positives
    every_s: Positives = (2.0, 4.0)
    lasts_s: Positive = 0.1


class SetpointSampling(Record):
    """The `[simulation.setpoints]` table: how setpoints change during an episode."""

    every_s: Positives = (2.0, 4.0)
    glide: Fraction = 0.5
    """The fraction of a position's changes that are gradual. The others are jumps."""
    stop: Fraction = 0.2
    """The fraction of a speed's changes that set it to 0."""


class Simulation(Record):
    """The `[simulation]` table."""

    model: str
    episode_s: Annotated[float, Field(gt=0, le=3600)] = 10.0
    hold_s: NonNegative = 0.0
    """An episode succeeds if the task's `success` is true for its last `hold_s` seconds."""
    hold_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The fraction of `hold_s` for which `success` must be true."""
    randomise: Randomise = Randomise()
    pushes: Pushes | None = None
    setpoints: SetpointSampling = SetpointSampling()


# The kind `value` has no simulation.
_SimulatedSensor = Annotated[
    Sensor, chosen_by("kind", SENSORS, excluded=("value",)), SerializeAsAny()
]


class RobotFile(Robot):
    """The whole of robot.toml. It adds the tables that only the workstation needs to `Robot`."""

    format: Literal[1]
    name: Name
    sensors: Annotated[dict[Name, _SimulatedSensor], Field(min_length=1, max_length=MAX_CHANNELS)]
    actuators: Annotated[dict[Name, Actuator], Field(min_length=1, max_length=MAX_CHANNELS)]
    buses: dict[Name, AnyBus] = Field(default_factory=dict, max_length=MAX_BUSES)
    devices: dict[Name, AnyDevice] = Field(default_factory=dict, max_length=MAX_DEVICES)
    setpoints: dict[Name, Setpoint] = Field(default_factory=dict, max_length=MAX_SETPOINTS)
    simulation: Simulation
    training: dict[str, Any] = Field(default_factory=dict)
    """The `algo` that `train` takes by default, and its settings."""

    @model_validator(mode="after")
    def _check_consistency(self) -> "RobotFile":
        if max(self.simulation.randomise.jitter_s) > self.period_s / 2:
            raise ValueError(
                "simulation.randomise.jitter_s must be at most half a period. Reduce it to "
                f"{self.period_s / 2:g} or less."
            )
        if not max(self.simulation.hold_s, self.period_s) <= self.simulation.episode_s:
            raise ValueError(
                "simulation.episode_s must be at least as long as hold_s, and at least one "
                "period. Increase it."
            )
        if shared := self.setpoints.keys() & (self.sensors.keys() | self.actuators.keys()):
            raise ValueError(
                f"setpoints.{min(shared)}: a sensor or an actuator has the same name. Choose "
                "another name."
            )
        for name, part in self.split_by_device().items():
            driver = self.drivers[name]
            needed_baud = round(driver.baud * driver.wire_time_s(part) * self.rate_hz, 3)
            if needed_baud > driver.baud:
                key = "baud" if name == BOARD else f"{self.device_key(name)}.baud"
                raise ValueError(
                    f"{key} must be {needed_baud:.0f} or more to carry each tick's messages in "
                    "one period. Increase it, or reduce rate_hz."
                )
        for name, actuator in self.actuators.items():
            low, high = actuator.range
            if not (low <= 0 <= high and low < high):
                raise ValueError(
                    f"actuators.{name}.range must include 0, which is the command at rest, and "
                    "its two ends must differ."
                )
        return self

    @property
    def episode_ticks(self) -> int:
        return round(self.simulation.episode_s * self.rate_hz)

    @property
    def hold_ticks(self) -> int:
        return max(round(self.simulation.hold_s * self.rate_hz), 1)

    def randomised(self, ranges: Mapping[str, Any]) -> "RobotFile":
        """Return a copy in which `ranges` overrides those keys of `[simulation.randomise]`."""
        randomise = self.simulation.randomise.model_copy(update=ranges)
        simulation = self.simulation.model_copy(update={"randomise": randomise})
        return cast(RobotFile, self.model_copy(update={"simulation": simulation}))

    def without_simulation(self) -> Robot:
        """Return only the part that a policy file stores."""
        return Robot(**{key: getattr(self, key) for key in Robot.model_fields})


def robot_folder(name: str) -> Path | None:
    """Return the robot folder that `name` refers to, or None if there is none.

    `name` is a bundled robot's name, the path of a folder, or the path of its robot.toml.
    """
    folder = Path(name).parent if Path(name).name == "robot.toml" else Path(name)
    is_robot = (folder / "robot.toml").is_file()
    if name in BUNDLED and is_robot and not folder.samefile(BUNDLED[name]):
        raise InputError(
            f"'{name}' is both a bundled robot and a folder here. To use the folder, write "
            f"./{name}. To use the bundled robot, run the command from another folder."
        )
    return BUNDLED.get(name) or (folder if is_robot else None)


def load_robot_file(path: Path) -> RobotFile:
    check_format(data := read_toml(path, MAX_BYTES), FORMAT, str(path))
    return validate(RobotFile, data, str(path))
