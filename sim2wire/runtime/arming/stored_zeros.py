"""Keep the zeros of a robot's incremental encoders from one run to the next.

An incremental encoder counts from wherever it was when its device was reset. If each run zeroed it
again, a joint that the last run had displaced would be taken to be in its rest pose, and the
joint's safe range would shift by that much.

So each run stores its zeros, and where it left the joints. The next run reuses the zeros if the
device hasn't reset. If it has, and a joint was left displaced, the operator must put the robot back
in its rest pose and say so.
"""

from collections.abc import Collection

from sim2wire.runtime.arming.device_zeros import DeviceZeros, incremental_encoders
from sim2wire.runtime.arming.zeroing import Zeros
from sim2wire.runtime.connection import Connection
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import Fault
from sim2wire.spec.policy_file.metadata import Metadata

_RETURN_TO_REST = (
    "Put the robot in its rest pose. Then confirm that at a terminal, or pass --at-rest."
)


class StoredZeros:
    """Chooses the zeros for a run, and stores them for the next one.

    Call `for_preflight` or `for_policy` before arming, and `finish` after the last stop. The
    `resting` parameter is what the sensors read now, with the robot still.
    """

    def __init__(self, metadata: Metadata, connection: Connection, *, at_rest: bool) -> None:
        """`at_rest` declares that the robot is in its rest pose now, so no record is read."""
        self._returns_to_rest = metadata.preflight.returns_to_rest if metadata.preflight else []
        self._encoders = incremental_encoders(metadata.robot)
        devices, calibration = connection.corrected_devices, connection.calibration
        self._devices = [
            DeviceZeros(name, part, devices[name], calibration, self._returns_to_rest)
            for name, part in metadata.robot.split_by_device().items()
            if incremental_encoders(part)
        ]
        if not at_rest:
            for each in self._devices:
                each.restore()

    @property
    def positions(self) -> dict[str, float]:
        """The position of each joint that has a stored zero, at the time of connecting."""
        return {x: y for each in self._devices for x, y in each.positions.items()}

    @property
    def doubt(self) -> Fault | None:
        """The Fault that prevents zeroing because the robot may be displaced, or None."""
        displaced = {x: y for each in self._devices for x, y in each.displaced.items()}
        if not displaced:
            return None
        places = [
            f"the position of {name} is unknown"
            if distance is None
            else f"{name} is {self._format_distance(name, distance)} from its rest pose"
            for name, distance in displaced.items()
        ]
        problem = (
            "The encoders' zeros are lost, for example because the device was reset. The robot may "
            "not be in its rest pose, which is where new zeros must be taken. According to the "
            f"last run, {join_first_few(places)}."
        )
        return Fault("displaced", problem, _RETURN_TO_REST)

    def confirm_at_rest(self) -> None:
        """Forget the last run, because the operator says that the robot is in its rest pose."""
        for each in self._devices:
            each.forget()

    def distrust(self, names: Collection[str]) -> None:
        """Discard the zeros of encoders that may have miscounted. Their joints may be anywhere."""
        for each in self._devices:
            each.distrust(names)

    def for_dry_run(self, resting: Zeros) -> Zeros:
        """Return the zeros for a dry run, which goes ahead even if the robot may be displaced.

        Trusted zeros are stored as for any run, because the operator may move the joints by hand.
        """
        if self.doubt:
            return resting | {x: y for each in self._devices for x, y in each.zeros.items()}
        return self._keep(resting)

    def for_preflight(self, resting: Zeros) -> Zeros:
        """Return the zeros to use.

        Raises a Fault if a zero is in doubt or a joint is out of range.
        """
        if doubt := self.doubt:
            raise doubt
        for name, distance in self._distances(resting).items():
            low, high = self._encoders[name].range
            if not low <= distance <= high:
                place = f"{name} is at {self._format_distance(name, distance)}"
                problem = f"The joint {place}, outside its range of {low:g} to {high:g}."
                fix = (
                    "Move the joint back by hand. If it is in its rest pose already, pass "
                    "--at-rest."
                )
                raise Fault("displaced", problem, fix, channel=name)
        return self._keep(resting)

    def for_policy(self, resting: Zeros) -> Zeros:
        """Return the zeros for a policy's run, with the checks of `for_preflight`.

        A joint that returns to rest by itself is zeroed again, in case its encoder slipped.
        """
        for name, distance in self._distances(resting).items():
            if name not in self._returns_to_rest:
                continue
            if abs(distance) > self._encoders[name].still_within:
                problem = (
                    f"The joint {name} should return to its rest pose by itself, but it is "
                    f"{self._format_distance(name, distance)} from there."
                )
                fix = (
                    "Check that the joint moves freely. If it is in its rest pose already, pass "
                    "--at-rest."
                )
                raise Fault("displaced", problem, fix, channel=name)
            for each in self._devices:
                each.zeros.pop(name, None)
        return self.for_preflight(resting)

    def finish(self, fault: Fault | None) -> None:
        """Store where the joints were left."""
        for each in self._devices:
            each.finish(fault)

    def _keep(self, resting: Zeros) -> Zeros:
        return resting | {x: y for each in self._devices for x, y in each.keep(resting).items()}

    def _distances(self, resting: Zeros) -> dict[str, float]:
        return {x: y for each in self._devices for x, y in each.distances(resting).items()}

    def _format_distance(self, name: str, distance: float) -> str:
        return f"{distance:.2g} {self._encoders[name].unit}"
