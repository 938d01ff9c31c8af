"""The plug-ins that a policy file or a log needs."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from sim2wire._util.registry import Registry
from sim2wire.spec.driver import DRIVERS
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import Robot
from sim2wire.spec.sensor import SENSORS
from sim2wire.spec.validation import Record, validate

_REGISTRIES: dict[str, Registry[Any]] = {each.group: each for each in (SENSORS, DRIVERS)}
# These names appear in a command that we ask the user to run, so they must be safe in a shell.
_PlainName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]


class Plugin(Record):
    """One sensor kind or driver that comes from another package."""

    group: Literal["sim2wire.sensors", "sim2wire.drivers"]
    name: _PlainName
    package: _PlainName


def plugins_needed_by(robot: Robot) -> list[Plugin]:
    """List the sensor kinds and drivers of `robot` that come from other packages.

    A network is never listed, because the policy's graph already contains the whole network.
    """
    used = {(SENSORS.group, sensor.kind) for sensor in robot.sensors.values()}
    used |= {(DRIVERS.group, device.driver) for device in robot.devices.values()}
    plugins = [
        {"group": group, "name": name, "package": _REGISTRIES[group].package_of(name)}
        for group, name in sorted(used)
    ]
    others = [each for each in plugins if each["package"] != "sim2wire"]
    return validate(list[Plugin], others, f"The plug-ins of {robot.name}")


def require_plugins(metadata: object, source: str) -> None:
    """Raise an InputError that says what to install, if a listed plug-in is missing.

    `metadata` is a policy's metadata as JSON, since it can't be validated without its plug-ins.
    """
    listed = metadata.get("plugins", []) if isinstance(metadata, Mapping) else []
    plugins = validate(list[Plugin], listed, f"The list of plug-ins in {source}")
    missing = [each for each in plugins if each.name not in _REGISTRIES[each.group].names()]
    if not missing:
        return
    needs = " and ".join(f"the {_REGISTRIES[each.group].noun} '{each.name}'" for each in missing)
    packages = " ".join(dict.fromkeys(each.package for each in missing))
    raise InputError(
        f"{source} needs {needs}, which no installed plug-in provides. If you trust this file, "
        f"install what it was made with: pip install {packages}"
    )
