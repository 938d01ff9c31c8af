"""Our codecs against the makers' published packets, and the makers' SDKs against our mocks."""

import dynamixel_sdk
import pytest
import scservo_sdk
from hypothesis import given
from hypothesis import strategies as st
from servo_rig import served_robot, servo_robot

from sim2wire.hardware.servo_bus.dynamixel.codec import DynamixelCodec
from sim2wire.hardware.servo_bus.feetech.codec import FeetechCodec
from sim2wire.hardware.servo_bus.packets import Packet, Register

DYNAMIXEL, FEETECH = DynamixelCodec(), FeetechCodec()
unhex = bytes.fromhex


@pytest.mark.parametrize(
    ("ours", "published"),
    [
        (DYNAMIXEL.encode(1, b"\1"), "FF FF FD 00 01 03 00 01 19 4E"),
        (DYNAMIXEL.status(1, 0, unhex("06 04 26")), "FF FF FD 00 01 07 00 55 00 06 04 26 65 5D"),
        (DYNAMIXEL.encode(1, unhex("02 8400 0400")), "FF FF FD 00 01 07 00 02 84 00 04 00 1D 15"),
        (DYNAMIXEL.status(1, 0, unhex("A6000000")), "FF FF FD 00 01 08 00 55 00 A6 00 00 00 8C C0"),
        (DYNAMIXEL.encode(1, unhex("03 7400 00020000")), "FFFFFD00 01 0900 03 7400 00020000 CA89"),
        (DYNAMIXEL.sync_read([1, 2], 132, 4), "FF FF FD 00 FE 09 00 82 84 00 04 00 01 02 CE FA"),
        (
            DYNAMIXEL.sync_write(116, {1: unhex("96000000"), 2: unhex("AA000000")}),
            "FF FF FD 00 FE 11 00 83 74 00 04 00 01 96 00 00 00 02 AA 00 00 00 82 87",
        ),
        (FEETECH.sync_read([1, 2], 56, 8), "FF FF FE 06 82 38 08 01 02 36"),
        (
            FEETECH.status(1, 0, unhex("00 08 0000 0000 79 1E")),
            "FFFF 01 0A 00 0008 0000 0000 791E 55",
        ),
        (
            FEETECH.status(2, 0, unhex("FF 07 0000 0000 77 23")),
            "FFFF 02 0A 00 FF07 0000 0000 7723 53",
        ),
    ],
)
def test_the_published_packets(ours, published):
    assert ours == unhex(published)


def test_a_header_in_the_body_is_stuffed_and_a_sign_is_a_bit():
    assert DYNAMIXEL.encode(1, unhex("03 FFFFFD 00"))[5:-2] == unhex("0800 03 FFFFFD FD 00")
    assert Register(0, 2, sign_bit=15).encode(-5) == unhex("05 80")
    assert Register(0, 2, sign_bit=10).decode(unhex("05 04")) == -5


BODIES = st.lists(st.sampled_from([b"\xff", b"\xfd", b"\0", b"\x55"]), min_size=1, max_size=30).map(
    b"".join
)


@pytest.mark.parametrize("codec", [DYNAMIXEL, FEETECH])
@given(st.lists(st.builds(Packet, st.integers(0, 252), BODIES), max_size=4), st.integers(1, 9))
def test_packets_come_through_in_any_pieces(codec, packets, size):
    stream, found, rest = b"".join(b"\xff" + codec.encode(*each) for each in packets), [], b""
    for start in range(0, len(stream), size):
        new, rest, _ = codec.split(rest + stream[start : start + size])
        found += new
    assert found == packets


@pytest.fixture(autouse=True)
def _patient_clients(monkeypatch):
    """Raise the SDKs' allowance for latency, in ms, which is too short for a busy machine."""
    for client in (dynamixel_sdk, scservo_sdk):
        monkeypatch.setattr(client.port_handler, "LATENCY_TIMER", 2000)


def test_the_dynamixel_sdk_can_drive_our_mock():
    with served_robot(servo_robot("levers", "dynamixel")) as (ports, _, _):
        port, packets = dynamixel_sdk.PortHandler(ports["arm"]), dynamixel_sdk.PacketHandler(2.0)
        assert port.openPort()
        assert packets.ping(port, 2) == (1020, 0, 0)
        reader = dynamixel_sdk.GroupSyncRead(port, packets, 132, 4)
        writer = dynamixel_sdk.GroupSyncWrite(port, packets, 116, 4)
        assert all(map(reader.addParam, (1, 2, 3))) and reader.txRxPacket() == 0  # noqa: PT018
        goals = {x: min(reader.getData(x, 132, 4) + 100, 4095) for x in (1, 2, 3)}
        for servo, goal in goals.items():
            writer.addParam(servo, list(goal.to_bytes(4, "little")))
        assert writer.txPacket() == 0
        assert [packets.write1ByteTxRx(port, x, 64, 1) for x in goals] == [(0, 0)] * 3
        assert packets.write1ByteTxRx(port, 1, 11, 4) == (0, 7)  # Locked while torque is on.
        for read in [reader.txRxPacket] * 20 + [reader.fastSyncRead]:
            assert read() == 0
        assert {x: reader.getData(x, 132, 4) for x in goals} == pytest.approx(goals, abs=3)
        port.closePort()


def test_the_feetech_sdk_can_drive_our_mock():
    with served_robot(servo_robot("levers", "feetech")) as (ports, _, _):
        port = scservo_sdk.PortHandler(ports["arm"])
        assert port.openPort()
        servos = scservo_sdk.sms_sts(port)
        assert servos.ping(2) == (777, 0, 0)
        reader = scservo_sdk.GroupSyncRead(servos, 56, 8)
        assert all(map(reader.addParam, (1, 2, 3))) and reader.txRxPacket() == 0  # noqa: PT018
        goals = {x: reader.getData(x, 56, 2) + 100 for x in (1, 2, 3)}
        for servo, goal in goals.items():
            servos.SyncWritePosEx(servo, goal, 0, 0)
        assert servos.groupSyncWrite.txPacket() == 0  # This switches torque on by itself.
        assert {reader.txRxPacket() for _ in range(20)} == {0}
        assert {x: reader.getData(x, 56, 2) for x in goals} == pytest.approx(goals, abs=3)
        assert servos.write1ByteTxRx(1, 40, 128) == (0, 0)
        assert servos.ReadPos(1) == (2048, 0, 0)
        port.closePort()
