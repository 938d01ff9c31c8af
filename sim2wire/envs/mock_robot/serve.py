"""Serve a task as a simulated device, in this process or in another."""

import gc
import inspect
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from sim2wire._util.files import check_output_path, keep_previous_version
from sim2wire.envs.loading import load_task
from sim2wire.envs.mock_robot.faults import WIRING_FAULTS, RobotFaults
from sim2wire.envs.task import FolderTask, Task
from sim2wire.hardware.mock.device import PeriodTrace
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Episode, Plant
from sim2wire.hardware.mock.ports import MockPort, choose_mock_port
from sim2wire.hardware.mock.robot import SimulatedRobot
from sim2wire.hardware.mock.server import serve
from sim2wire.runtime.connection import Ports, name_ports
from sim2wire.runtime.setpoints import SetpointTracker, Values
from sim2wire.spec.calibration import Calibration, check_calibration_path
from sim2wire.spec.errors import InputError, Sim2WireError, suggest
from sim2wire.spec.interrupts import StopRequest, stop_on_signals
from sim2wire.spec.robot import Robot
from sim2wire.spec.setpoints import parse_setpoint_values
from sim2wire.spec.validation import check_seed, validate

if TYPE_CHECKING:
    from sim2wire.envs.mock_robot.plant import RobotPlant

_log = logging.getLogger(__name__)

ServedPorts = str | dict[str, str]
"""A port, or for a robot with several devices, the port of each."""


@dataclass(frozen=True)
class MockReport:
    """What happened in a mock, judged from the simulation's true state."""

    score: float | None
    """For a robot, the last episode's score. For a Gymnasium task, the mean over its episodes."""
    scored: int
    """The number of finished episodes that `score` covers."""
    episodes: list[Episode]
    status: str
    """Why it was last stopped: `booted`, `stopped` by the host, `watchdog` or `emergency-stop`."""


def mock(
    task: str | Path,
    *,
    link: str | Path | None = None,
    port: Ports | None = None,
    calibration: str | Path | None = None,
    lockstep: bool = False,
    faults: Mapping[str, Any] | None = None,
    setpoints: Values | Sequence[Values] | None = None,
    trace: str | Path | None = None,
    seed: int = 0,
    stop: StopRequest | None = None,
    on_ready: Callable[[ServedPorts], None] | None = None,
) -> MockReport:
    """Serve `task` as simulated devices, until a signal arrives or `stop` is requested.

    `seed` determines the random physics and faults.

    Setpoints are never sent to a device, so the mock can score episodes only if `setpoints` gives
    it the host's. Pass one set of values, or a list with a set for each tick of an episode.
    """
    loaded = load_task(task)
    loaded.log_notes()
    plant, simulated_robot = make_simulated_robot(
        loaded, faults or {}, check_seed(seed), lockstep=lockstep
    )
    if setpoints is not None:
        _give_setpoints(plant, [setpoints] if isinstance(setpoints, Mapping) else setpoints)
    mock_ports = _choose_mock_ports(plant.robot, port, link)
    if calibration and not plant.robot.integrated_actuators:
        raise InputError(f"{plant.robot.name} has no bus servos, so it has no calibration.")
    if calibration:
        _check_is_not_real(Path(calibration))
    if trace:
        check_output_path(Path(trace))
    with ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals(stop))
        # A garbage collection of torch's many objects would take longer than the watchdog allows.
        gc.freeze()
        stack.callback(gc.unfreeze)
        for mock_port in mock_ports.values():
            stack.callback(mock_port.unplug)
            mock_port.plug_in()
        # Write files only after the ports are open, so that a failed start changes no file.
        if calibration:
            simulated_robot.calibration().save(Path(calibration))
        if trace:
            simulated_robot.on_period = _tracer(stack.enter_context(_open_trace(Path(trace))))
        names = {
            name: simulated_robot.port_for_host(name, mock_port.name)
            for name, mock_port in mock_ports.items()
        }
        (on_ready or _announce)(names if len(names) > 1 else next(iter(names.values())))
        serve({simulated_robot.devices[name]: each for name, each in mock_ports.items()}, stop)
    scores = [x.score for x in plant.episodes if x.finished and x.score is not None]
    if isinstance(loaded, FolderTask):
        # A robot's episodes differ in length, and the first may be a preflight, so use the last.
        scores = scores[-1:]
    return MockReport(
        statistics.fmean(scores) if scores else None,
        len(scores),
        plant.episodes,
        simulated_robot.status,
    )


def make_simulated_robot(
    task: Task, faults: Mapping[str, Any], seed: int, *, lockstep: bool
) -> tuple[Plant, SimulatedRobot]:
    """Build a task's plant and its simulated devices. `faults` may apply to either."""
    known = [*Faults.model_fields, *RobotFaults.model_fields]
    for key in faults.keys() - known:
        raise InputError(f"Faults: '{key}' is not a known key; {suggest(key, known)}")
    own = {key: value for key, value in faults.items() if key in RobotFaults.model_fields}
    device_faults = validate(Faults, {key: faults[key] for key in faults.keys() - own}, "Faults")
    plant = task.make_plant(seed, validate(RobotFaults, own, "Faults") if own else None)
    # Different wiring gives a different identity, and so a separate preflight and calibration.
    wiring = sorted((key, str(own[key])) for key in own.keys() & WIRING_FAULTS)
    wiring_id = zlib.crc32(repr(wiring).encode()) if wiring else 0
    directions = (
        cast("RobotPlant", plant).directions() if plant.robot.integrated_actuators else None
    )
    return plant, SimulatedRobot(
        plant,
        lockstep=lockstep,
        faults=device_faults,
        seed=seed,
        wiring_id=wiring_id,
        directions=directions,
    )


def _give_setpoints(plant: Plant, ticks: Sequence[Values]) -> None:
    """Check the host's setpoints for each tick, and give them to the plant for scoring."""
    setpoint_tracker = SetpointTracker(plant.robot, ticks[0] if ticks else {}, None)
    values, rows = dict(zip(plant.robot.setpoint_ranges, setpoint_tracker.at(0), strict=True)), []
    for given in ticks:
        values |= parse_setpoint_values(plant.robot.setpoints, given)
        rows.append(list(values.values()))
    if plant.robot.setpoints:
        cast("RobotPlant", plant).setpoints = rows or [list(values.values())]


def _choose_mock_ports(
    robot: Robot, port: Ports | None, link: str | Path | None
) -> dict[str, MockPort]:
    names = list(robot.drivers)
    ports = name_ports(port, names) if port else {}
    mock_ports = {}
    for name in names:
        its_link = Path(f"{link}-{name}" if names[1:] else link) if link else None
        baud = robot.drivers[name].baud
        mock_ports[name] = choose_mock_port(ports.get(name), its_link, baud)
    return mock_ports


def _check_is_not_real(path: Path) -> None:
    """Raise InputError if `path` holds a real robot's calibration, so that it isn't replaced."""
    check_calibration_path(path)
    if not path.exists():
        return
    found = Calibration.load(path)
    identities = [joint.servo for joint in found.joints.values()]
    identities += [found.board.identity] if found.board else []
    if not all(identity.startswith("mock:") for identity in identities):
        raise InputError(
            f"{path} is a real robot's calibration, and the mock would replace it. Name another "
            "file."
        )


def _announce(port: ServedPorts) -> None:
    if isinstance(port, dict):
        port = " and ".join(f"{device}={path}" for device, path in port.items())
    _log.info("Serving on %s.", port)


def _open_trace(path: Path) -> TextIO:
    try:
        if path.is_file() and path.stat().st_size:
            keep_previous_version(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("w", buffering=1, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error


def _tracer(file: TextIO) -> Callable[[PeriodTrace], None]:
    return lambda period: print(json.dumps({"t": time.time(), **period._asdict()}), file=file)


def _to_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class MockDevice:
    """Runs `mock` in a child process, which ends with the `with` block or with this process.

    It takes the same options as `mock`. The constructor returns without waiting for it to start.
    """

    def __init__(self, task: str | Path, **options: Any) -> None:
        inspect.signature(mock).bind(task, **options)  # Report a mistyped option in this process.
        with tempfile.TemporaryFile("w+") as file:  # Setpoints may be too long for a command line.
            json.dump({"task": task, **options}, file, default=_to_json)
            file.seek(0)
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "sim2wire.envs.mock_robot.subprocess_main",
                    str(file.fileno()),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[file.fileno()],
                start_new_session=True,  # A real device doesn't receive the host's Ctrl-C.
            )
        self._port: ServedPorts | None = None
        self._report: MockReport | None = None

    @property
    def port(self) -> ServedPorts:
        """The device's port. The first access waits until the mock is ready."""
        self._port = self._port or self._receive()["port"]
        return self._port

    def finish(self) -> MockReport:
        """Stop serving, and return the mock's report."""
        if self._report is None:
            assert self.port
            assert self._process.stdin
            self._process.stdin.close()
            report = self._receive()
            report["episodes"] = [Episode(**each) for each in report["episodes"]]
            self._report = MockReport(**report)
        return self._report

    def __enter__(self) -> "MockDevice":
        return self

    def __exit__(self, *_: object) -> None:
        if self._report is None:
            self._process.terminate()
        with self._process:  # Closes its pipes, and waits for it.
            pass

    def _receive(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise Sim2WireError(f"The simulated device died, with status {self._process.wait()}.")
        message = json.loads(line)
        if "error" in message:
            raise (InputError if message["bad_input"] else Sim2WireError)(message["error"])
        return message
