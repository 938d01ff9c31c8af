"""The simulated board's own safety, tested with raw frames on a clock that the test sets."""

import itertools
import math

import pytest
from helpers import BenchPlant
from hypothesis import given
from hypothesis import strategies as st

from sim2wire.hardware.device import Status
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import Kind, Message
from sim2wire.hardware.mcu.mock import SimulatedBoard
from sim2wire.hardware.mock.pacing import pace


class Bench:
    def __init__(self, sensors=(0, 12.0), lockstep=False):
        self.plant = BenchPlant(sensors=sensors)
        self.board = SimulatedBoard(self.plant, lockstep=lockstep)
        self.pacing = pace(self.board)
        self.codec = messages.TickCodec(self.board.description)
        self.sequence, self.time_s, self.periods = itertools.count(1), 0.0, []
        self.board.on_period = self.periods.append

    def ask(self, kind, payload=b""):
        self.sent = Message(kind, next(self.sequence), payload).to_frame()
        replies = messages.parse(Deframer().feed(self.pacing.exchange(self.sent, self.time_s)))
        return replies[0].payload if replies else None

    def read(self):
        return self.codec.decode_reading(self.ask(Kind.READ))

    def arm(self, number=None):
        number = self.read().number if number is None else number
        self.token = messages.decode_number(self.ask(Kind.ARM, messages.encode_number(number)))
        return self.token

    def command(self, values, token=None, number=None):
        number = self.read().number if number is None else number
        token = self.token if token is None else token
        self.ask(Kind.COMMAND, self.codec.encode_command(token, number, values))

    def wait(self, seconds):
        self.time_s += seconds
        self.pacing.exchange(b"", self.time_s)


@pytest.fixture
def moving():
    bench = Bench()
    bench.arm()
    bench.command([1, 2])
    assert bench.plant.command == [1, 2]
    return bench


@pytest.mark.parametrize("token", [0, 1])
def test_it_boots_disarmed(token):
    bench = Bench()
    bench.command([1, 1], token)
    assert bench.read().status is Status.BOOTED
    assert bench.plant.commands == []


def test_it_clamps_and_reports_what_it_applied(moving):
    moving.command([100, -100])
    assert moving.plant.command == [6, -3]
    assert moving.read().applied == (6, -3)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_command_that_is_not_finite_is_dropped_whole(moving, bad):
    moving.command([0, bad])
    assert moving.plant.command == [1, 2]


def test_a_command_needs_the_latest_token(moving):
    old = moving.token
    assert moving.arm() != old
    moving.command([3, 3], old)
    assert moving.plant.command is None


@pytest.mark.parametrize(("age_s", "applied"), [(0.039, [3, 3]), (0.041, [1, 2])])
def test_a_command_must_answer_a_reading_of_the_last_two_periods(moving, age_s, applied):
    number = moving.read().number
    moving.wait(age_s)
    moving.command([3, 3], number=number)
    assert moving.plant.command == applied


def test_a_reading_is_answered_once_and_only_while_it_is_the_latest(moving):
    old, latest = moving.read().number, moving.read().number
    for values, number in [([3, 3], old), ([0, 0], latest), ([2, 2], latest)]:
        moving.command(values, number=number)
    assert moving.plant.commands == [[1, 2], [0, 0]]


def test_only_accepted_commands_feed_the_watchdog(moving):
    for _ in range(4):
        moving.wait(0.02)
        moving.command([math.nan, 0])
    moving.wait(0.019)
    assert moving.plant.command == [1, 2]
    moving.wait(0.001)
    assert moving.plant.command is None


def test_a_trip_latches_until_it_is_armed_again(moving):
    moving.wait(0.1)
    moving.command([1, 1])
    moving.ask(Kind.STOP)
    assert (moving.read().status, moving.plant.command) == (Status.WATCHDOG, None)
    moving.arm()
    moving.command([1, 1])
    assert moving.plant.command == [1, 1]


@pytest.mark.parametrize("kind", [Kind.STOP, Kind.HELLO])
def test_a_stop_or_a_new_host_disarms(moving, kind):
    moving.ask(kind)
    moving.command([1, 1])
    assert (moving.read().status, moving.plant.command) == (Status.STOPPED, None)


def test_a_late_request_to_arm_is_refused():
    bench = Bench()
    number = bench.read().number
    bench.wait(0.2)
    assert bench.arm(number) == 0
    assert bench.read().status is Status.BOOTED


def test_an_emergency_stop_just_before_arming_is_not_forgotten():
    bench = Bench()
    number = bench.read().number
    bench.board.firmware.set_emergency_stop(True)
    bench.board.firmware.set_emergency_stop(False)
    assert bench.arm(number) == 0


def test_a_repeated_frame_is_ignored():
    bench = Bench()
    bench.arm()
    assert bench.pacing.exchange(bench.sent, 0.0) == b""
    bench.command([1, 1])
    assert bench.plant.command == [1, 1]


def test_encoders_count_from_where_they_stood_at_reset():
    bench = Bench(sensors=(700, 12.0))
    bench.plant.sensors[0] = 705
    assert bench.read().sensors == (5, 12.0)
    bench.board.reset()
    assert bench.read().sensors == (0, 12.0)
    bench.plant.sensors[0] += 2**31
    assert bench.read().sensors[0] == -(2**31)


def test_a_reset_disarms(moving):
    moving.board.reset()
    moving.command([1, 1])
    assert moving.plant.command is None


def test_periods_go_by_with_or_without_a_host():
    bench = Bench()
    bench.wait(1.01)
    assert len(bench.periods) == 50
    for _ in range(50):
        bench.wait(0.02)
        bench.read()
    assert len(bench.periods) in (100, 101)


def test_lockstep_time_comes_from_readings():
    bench = Bench(lockstep=True)
    bench.wait(100)
    assert [bench.read().time_us for _ in range(3)] == [20_000, 40_000, 60_000]
    assert bench.board.description.lockstep


def test_a_lockstep_board_stops_when_its_host_has_died():
    bench = Bench(lockstep=True)
    bench.arm()
    bench.command([1, 1])
    bench.wait(3)
    assert bench.plant.command is None
    assert not bench.periods[-1].armed


@given(
    st.lists(st.tuples(st.integers(0, 255).filter(lambda k: k != Kind.ARM), st.binary(max_size=14)))
)
def test_nothing_moves_without_arming(requests):
    bench = Bench()
    for kind, payload in requests:
        bench.ask(kind, payload)
    assert bench.plant.commands == []
