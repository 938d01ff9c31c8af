"""Fuzz both ends of the wire protocol. Needs atheris, and takes libFuzzer's options."""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["sim2wire"]):
    from sim2wire.envs import load_task
    from sim2wire.hardware.mcu import framing, messages
    from sim2wire.hardware.mcu.microcontroller import Microcontroller
    from sim2wire.hardware.mcu.mock import SimulatedBoard
    from sim2wire.hardware.mock.pacing import pace
    from sim2wire.spec.errors import Sim2WireError

PLANT = load_task("furuta").make_plant(0)


class ScriptedDevice:
    """Replies with each payload in turn, in a valid frame so that it reaches the decoders."""

    name = "fuzz"

    def __init__(self, payloads):
        self.payloads = iter(payloads)
        self.output = b""
        self.time_s = 0.0

    def send(self, data):
        (request,) = messages.parse(framing.Deframer().feed(data))
        if (payload := next(self.payloads, None)) is not None:
            self.output = request.reply(payload).to_frame()

    def receive(self, timeout_s):
        output, self.output = self.output, b""
        self.time_s += 0 if output else 10
        return output


def one_input(data: bytes) -> None:
    whole = framing.Deframer()
    pieces = framing.Deframer()
    cut = data[0] if data else 0
    assert whole.feed(data) == pieces.feed(data[:cut]) + pieces.feed(data[cut:])
    assert framing.cobs_decode(framing.cobs_encode(data)) == data
    framing.cobs_decode(data)

    parts = data.split(b"\xa5")
    board = SimulatedBoard(PLANT, lockstep=bool(cut & 1))
    pace(board).exchange(b"".join(map(framing.frame, parts[:12])), 0.0)
    assert all(abs(volts) <= 4 for volts in board.firmware.applied)

    link = ScriptedDevice(parts)
    with contextlib.suppress(Sim2WireError):
        device = Microcontroller(link, lambda: link.time_s)
        device.read(1)
        device.arm()


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
