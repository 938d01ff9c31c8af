"""A plug-in with an absolute encoder, and a driver for a motor controller with one encoder."""

import dataclasses
import re
from contextlib import closing, suppress
from typing import Literal

from sim2wire.hardware.device import Device, Reading, Status, describe_robot
from sim2wire.hardware.link import SerialLink, arrivals
from sim2wire.hardware.mock.text_device import SimulatedTextDevice
from sim2wire.sensors.encoder.schema import Encoder
from sim2wire.spec.driver import Driver
from sim2wire.spec.errors import Fault

ENTRY_POINTS = """
[sim2wire.sensors]
magnetic = motor_plug_in:MagneticEncoder

[sim2wire.drivers]
text_motor = motor_plug_in:TextMotorDriver
"""


class MagneticEncoder(Encoder):
    kind: Literal["magnetic"]

    def channels(self, name):
        return {name: dataclasses.replace(super().channels(name)[name], absolute=True)}


class TextMotorDriver(Driver):
    def open(self, robot, port, stack, on_text):
        return TextMotor(robot, stack.enter_context(closing(SerialLink(port, self.baud))))

    @classmethod
    def mock_type(cls, *, lockstep):
        return None if lockstep else SimulatedTextMotor


class TextMotor(Device):
    def __init__(self, robot, link):
        self.robot, self.link, self.number = robot, link, 0
        self.identity = self.ask("ID", timeout_s=5)[0]

    def ask(self, request, timeout_s):
        """Each reply starts with its request, so that a late one is skipped."""
        self.link.send(f"{request}\n".encode())
        received = ""
        for data in arrivals(self.link, timeout_s):
            received += data.decode()
            if reply := re.search(f"(?m)^{request} (.*)\n", received):
                return reply[1].split()
        return None

    def describe(self):
        simulated = self.identity.startswith("mock")
        description = describe_robot(self.robot)
        return dataclasses.replace(description, identity=self.identity, simulated=simulated)

    def read(self, timeout_s):
        self.number = (self.number + 1) % 2**16
        if not (reply := self.ask(f"READ {self.number}", timeout_s)):
            return None
        time_us, status, counts, applied = reply
        return Reading(
            self.number, int(time_us), Status(int(status)), [int(counts)], [float(applied)]
        )

    def arm(self):
        self.ask(f"ARM {self.robot.watchdog_timeout_s}", timeout_s=1)

    def write(self, reading, command):
        self.link.send(f"DRIVE {command[0]}\n".encode())

    def halt(self):
        with suppress(Fault):
            self.link.send(b"STOP\n")

    def stop(self):
        with suppress(Fault):
            return bool(self.ask("STOP", timeout_s=1))
        return False


class SimulatedTextMotor(SimulatedTextDevice):
    def reply(self, request):
        answer = "OK"
        match request.decode().split():
            case ["ID"]:
                answer = f"mock{self.wiring_id}"
            case ["READ", _]:
                (counts,), (applied,) = self.measure(), self.applied
                answer = f"{self.time_us} {self.device_status:d} {counts} {applied}"
            case ["ARM", watchdog_s]:
                self.arm(float(watchdog_s))
            case ["DRIVE", command]:
                self.drive([float(command)])
                return b""
            case ["STOP"]:
                self.stop()
        return request + f" {answer}\n".encode()
