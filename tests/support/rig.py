"""The control loop, the real protocol and a simulated board, on a clock that needs no sleeping."""

from helpers import BENCH_ROBOT, BenchPlant, Wire

from sim2wire.hardware.device import as_float32
from sim2wire.hardware.mcu.microcontroller import _QUIET_S, Microcontroller
from sim2wire.hardware.mcu.mock import SimulatedBoard
from sim2wire.hardware.mock.faults import Faults
from sim2wire.runtime.policy_run import PolicyRun
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.policy_file.metadata import Metadata

INPUTS = ["wheel", "wheel.change", "supply", "dt", "left.applied", "right.applied"]


def metadata_for(robot):
    return Metadata.model_construct(
        robot=robot, inputs=INPUTS, outputs=["left", "right"], state_spans=[]
    )


class Scripted:
    """A stand-in for a policy, with scripted actions. It can misbehave as no exported one would."""

    state = ()

    def __init__(self, robot):
        self.metadata, self.seen, self.action = metadata_for(robot), [], lambda: [1.0, -2.0]

    def stepper(self):
        return self

    def act(self, observation):
        self.seen.append(dict(zip(INPUTS, observation, strict=True)))
        return list(map(as_float32, self.action()))

    def advance(self):
        pass

    warm = advance


class Rig:
    """Runs a policy on a simulated board.

    Zeroing takes the first second, so driving starts at 1 s.
    """

    def __init__(self, robot=BENCH_ROBOT, plant=None, policy=None, seed=0, **faults):
        self.plant, self.policy = plant or BenchPlant(robot), policy or Scripted(robot)
        self.stop, self.periods = StopRequest(), []
        self.wire = Wire(SimulatedBoard(self.plant, faults=Faults(**faults), seed=seed))
        self.wire.board.on_period = self.periods.append

    def connect(self):
        """Connect to the board.

        Events are delayed by the time that the handshake spends listening.
        """
        self.wire.events = [(time_s + _QUIET_S, action) for time_s, action in self.wire.events]
        return Microcontroller(self.wire, self.wire.now_s)

    def run(self, seconds=1, **options):
        return PolicyRun(self.policy, self.connect(), self.wire, self.stop, **options).run(seconds)

    def sense_at(self, time_s, column, value):
        """Make one sensor read `value` from `time_s` on."""
        self.wire.at(time_s, lambda: self.plant.sensors.__setitem__(column, value))
