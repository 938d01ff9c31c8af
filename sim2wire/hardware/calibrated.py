"""Applies a calibration's signs, scales and offsets to a device's readings and commands."""

from collections.abc import Iterator, Mapping, Sequence

from sim2wire.hardware.device import Device, DeviceDescription, Reading
from sim2wire.spec.calibration import BoardCalibration
from sim2wire.spec.channels import COUNTER_MODULUS, wrap
from sim2wire.spec.errors import InputError, suggest


def apply_corrections(
    devices: Mapping[str, Device], corrections: BoardCalibration, source: str
) -> dict[str, Device]:
    """Return each device with its corrections applied. Error messages name the file `source`."""
    described = [device.describe() for device in devices.values()]
    sensors = {each.name for device in described for each in device.sensors}
    actuators = {each.name: each for device in described for each in device.actuators}
    for key, names, known in (
        ("sensors", corrections.sensors, sensors),
        ("reversed", corrections.reversed, set(actuators)),
    ):
        for name in set(names) - known:
            raise InputError(f"{source}: board.{key}: there is no '{name}'; {suggest(name, known)}")
    for name in corrections.reversed:
        if actuators[name].low != -actuators[name].high:
            raise InputError(
                f"{source}: the actuator {name} can't be reversed, because its range is not "
                "symmetric about 0. Reverse it in the wiring or the firmware instead."
            )
    return {name: CalibratedDevice(device, corrections) for name, device in devices.items()}


class CalibratedDevice(Device):
    """Wraps a device, and corrects its readings and commands as a calibration's `board` says."""

    def __init__(self, device: Device, corrections: BoardCalibration) -> None:
        described = device.describe()
        self._device = device
        self._sensors = [
            (column, each.kind == "encoder", corrections.sensors[each.name])
            for column, each in enumerate(described.sensors)
            if each.name in corrections.sensors
        ]
        self._signs = [-1 if x.name in corrections.reversed else 1 for x in described.actuators]
        self._counts: dict[int, int] = {}

    @property
    def damaged_frames(self) -> int:
        return self._device.damaged_frames

    def describe(self) -> DeviceDescription:
        return self._device.describe()

    def read(self, timeout_s: float) -> Reading | None:
        if not (reading := self._device.read(timeout_s)):
            return None
        values = list(reading.sensors)
        for column, is_encoder, correction in self._sensors:
            if is_encoder:  # Unwrap before scaling, or the value would jump when the counter wraps.
                before = self._counts.get(column, 0)
                self._counts[column] = before + wrap(int(values[column]) - before, COUNTER_MODULUS)
                values[column] = wrap(
                    round(self._counts[column] * correction.scale), COUNTER_MODULUS
                )
            else:
                values[column] = (values[column] - correction.offset) * correction.scale
        return reading._replace(sensors=values, applied=self._signed(reading.applied))

    def send_dummy_command(self, reading: Reading) -> None:
        self._device.send_dummy_command(reading)

    def arm(self) -> None:
        self._device.arm()

    def arming_steps(self) -> Iterator[None] | None:
        return self._device.arming_steps()

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        self._device.write(reading, self._signed(command))

    def halt(self) -> None:
        self._device.halt()

    def stop(self) -> bool:
        return self._device.stop()

    def _signed(self, values: Sequence[float]) -> list[float]:
        return [sign * value for sign, value in zip(self._signs, values, strict=True)]
