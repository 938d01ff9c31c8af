"""The wire protocol's frames and messages: known vectors, round trips and damaged input."""

import pytest
from helpers import BENCH_ROBOT
from hypothesis import given
from hypothesis import strategies as st

from sim2wire.hardware.device import Reading, Status, describe_robot
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import MAX_BODY_BYTES, Deframer, cobs_decode, cobs_encode, frame
from sim2wire.hardware.mcu.messages import Kind, Message
from sim2wire.spec.channels import Actuator

bodies = st.binary(min_size=1, max_size=600)


@pytest.mark.parametrize(
    ("data", "encoded"),
    [
        ("", "01"),
        ("00", "0101"),
        ("11220033", "0311220233"),
        ("11000000", "0211010101"),
        ("07" * 255, "ff" + "07" * 254 + "0207"),
        ("07" * 254 + "00", "ff" + "07" * 254 + "0101"),
    ],
)
def test_cobs_vectors(data, encoded):
    assert cobs_encode(bytes.fromhex(data)).hex() == encoded
    assert cobs_decode(bytes.fromhex(encoded)).hex() == data


def test_a_full_last_run_may_come_without_a_closing_code():
    assert cobs_decode(b"\xff" + b"\7" * 254) == b"\7" * 254


def test_the_checksum_is_the_standard_crc32():
    assert cobs_decode(frame(b"123456789")[1:-1])[-4:] == (0xCBF43926).to_bytes(4, "little")


@given(st.lists(bodies, max_size=5), st.integers(1, 50))
def test_frames_survive_any_splitting(sent, piece):
    stream, deframer = b"".join(map(frame, sent)), Deframer()
    pieces = [stream[start : start + piece] for start in range(0, len(stream), piece)]
    assert [body for each in pieces for body in deframer.feed(each)] == sent
    assert deframer.damaged == 0


@given(st.binary(), bodies, st.binary())
def test_stray_bytes_around_a_frame_cost_nothing(before, body, after):
    assert Deframer().feed(before + frame(body) + after) == [body]


@given(bodies, st.data())
def test_a_damaged_frame_is_dropped_and_the_next_is_read(body, data):
    damaged = bytearray(frame(body))
    damaged[data.draw(st.integers(1, len(damaged) - 2))] ^= data.draw(st.integers(1, 255))
    assert Deframer().feed(bytes(damaged) + frame(b"next")) == [b"next"]


def test_length_is_bounded():
    deframer, longest = Deframer(), b"\1" * MAX_BODY_BYTES
    for _ in range(1000):
        assert deframer.feed(b"\1" * 4096) == []
    assert len(deframer._pending) < 2 * MAX_BODY_BYTES
    assert deframer.feed(frame(longest * 2) + frame(longest)) == [longest]


def test_a_command_for_twelve_actuators_fits_an_unos_buffer():
    motor = Actuator(unit="V", range=(-1, 1), safe="off")
    robot = BENCH_ROBOT.model_copy(update={"actuators": {f"m{i}": motor for i in range(12)}})
    payload = messages.TickCodec(describe_robot(robot)).encode_command(1, 1, [0.1] * 12)
    assert len(Message(Kind.COMMAND, 1, payload).to_frame()) <= 63


floats = st.floats(width=32, allow_nan=False)


@given(
    st.builds(
        Reading,
        st.integers(0, 2**16 - 1),
        st.integers(0, 2**32 - 1),
        st.sampled_from(Status),
        st.tuples(st.integers(-(2**31), 2**31 - 1), floats),
        st.tuples(floats, floats),
        st.just(0.0),
        st.just(()),
    )
)
def test_readings_round_trip(reading):
    codec = messages.TickCodec(describe_robot(BENCH_ROBOT))
    assert codec.decode_reading(codec.encode_reading(reading)) == reading


@given(st.binary(max_size=40))
def test_decoders_take_any_payload_or_call_it_malformed(payload):
    codec = messages.TickCodec(describe_robot(BENCH_ROBOT))
    decoders = (messages.decode_identity, messages.decode_channel, messages.decode_number)
    for decode in (*decoders, codec.decode_reading, codec.decode_command):
        try:
            assert decode(payload) is not None
        except messages.Malformed:
            continue
