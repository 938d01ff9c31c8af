"""Measure servo buses: the host's CPU time per tick, and how many corrupt replies are accepted."""

import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import dynamixel_sdk
import scservo_sdk
import typer

from sim2wire.envs import MockDevice, load_task
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.line import SimulatedLine
from sim2wire.hardware.servo_bus.joint import ServoJoint
from sim2wire.runtime.connection import connect

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from servo_rig import BusRig, servo_robot

app = typer.Typer(help=__doc__, add_completion=False)
PERIOD_S = 0.02


def our_tick(robot, port, calibration, stack):
    """Return a function that runs one tick through sim2wire's driver."""
    device = connect(robot, port, calibration, stack)
    device.arm()
    stack.callback(device.stop)

    def tick():
        if reading := device.read(0.05):
            device.write(reading, reading.applied)
        return bool(reading)

    return tick


def makers_tick(family, port, ids, stack):
    """Return a function that runs one tick through the maker's SDK.

    It only reads positions and writes them back, which is less than sim2wire's tick does.
    """
    sdk = dynamixel_sdk if family == "dynamixel" else scservo_sdk
    handler = sdk.PortHandler(port)
    handler.openPort()
    stack.enter_context(closing(handler.ser))
    if family == "dynamixel":
        given = (handler, sdk.PacketHandler(2.0))
        position = 132
        goal = 116
        size = 4
    else:
        given = (sdk.sms_sts(handler),)
        position = 56
        goal = 42
        size = 2
    reader = sdk.GroupSyncRead(*given, position, size)
    writer = sdk.GroupSyncWrite(*given, goal, size)
    for servo in ids:
        reader.addParam(servo)

    def tick():
        if reader.txRxPacket() != 0:
            return False
        writer.clearParam()
        for servo in ids:
            writer.addParam(
                servo, list(reader.getData(servo, position, size).to_bytes(size, "little"))
            )
        return writer.txPacket() == 0

    return tick


def cpu_us(tick, ticks):
    """Return the median CPU time of the ticks that received every reply, in microseconds."""
    times_s = []
    for _ in range(ticks):
        began_s = time.monotonic()
        cpu_s = time.thread_time()
        if tick():
            times_s.append(time.thread_time() - cpu_s)
        time.sleep(max(began_s + PERIOD_S - time.monotonic(), 0))
    return statistics.median(times_s) * 1e6


@app.command()
def cpu(rounds: int = 3, ticks: int = 50):
    """Compare CPU time per tick with the makers' SDKs, at 50 Hz and 1 Mbaud on a real-time mock."""
    print("| Bus | Servos | sim2wire µs | Maker's client µs | Ratio |")
    for family in ("dynamixel", "feetech"):
        for count in (6, 18):
            with tempfile.TemporaryDirectory() as scratch:
                folder = servo_robot(scratch, family, count)
                calibration = Path(scratch, "c.json")
                robot = load_task(folder).robot
                ours = []
                theirs = []
                with MockDevice(folder, calibration=calibration) as device:
                    for _ in range(rounds):
                        with ExitStack() as stack:
                            ours.append(
                                cpu_us(our_tick(robot, device.port, calibration, stack), ticks)
                            )
                        with ExitStack() as stack:
                            tick = makers_tick(family, device.port, range(1, count + 1), stack)
                            theirs.append(cpu_us(tick, ticks))
            own = statistics.median(ours)
            peer = statistics.median(theirs)
            print(f"| {family} | {count} | {own:.0f} | {peer:.0f} | {own / peer:.2f} |", flush=True)


@app.command()
def damage(replies: int = 500_000):
    """Corrupt a resting servo's replies, and count how many pass each of the driver's checks."""
    print("| Bus | Damaged | Past the checksum | Taken | With a wrong position | Worst rad |")
    for name in ("dynamixel", "feetech"):
        with tempfile.TemporaryDirectory() as scratch:
            rig = BusRig(servo_robot(scratch, name))
        device = rig.connect()
        device.arm()
        family = device._family
        unit = device._family.units[0]
        joint = ServoJoint(family, unit, rig.simulated_robot.calibration().joints[unit.name])
        clean = b"\0" + family.client.read([1], family.status_block)[1]
        packet = family.codec.status(1, 0, clean[1:])
        prefix = len(family.codec.status_prefix)
        line = SimulatedLine(Faults(corrupt=1), random.Random(0), to_host=True)
        passed = taken = wrong = worst = 0
        for _ in range(replies):
            line.send(packet, 0)
            for servo, body in family.codec.split(line.take(0))[0]:
                if servo == 1 and len(body) == prefix + len(clean):
                    passed += 1
                    joint.last_update_s = joint.suspected_fault = None
                    joint.update(family.decode(unit, clean), 0, armed=True)
                    truth = joint.counts
                    report = family.decode(unit, body[prefix:])
                    if report and joint.update(report, PERIOD_S, armed=True):
                        taken, wrong = taken + 1, wrong + (joint.counts != truth)
                        worst = max(worst, abs(joint.counts - truth) * 6.2832 / 4096)
        print(f"| {name} | {replies:,} | {passed} | {taken} | {wrong} | {worst:.2f} |", flush=True)


if __name__ == "__main__":
    app()
