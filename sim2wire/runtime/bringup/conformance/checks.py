"""The checks of the wire protocol. Each function's name is its key in `conform`'s result.

A command to keep still has no visible effect, whether the device accepts it or not. So the checks
use the watchdog to find out: only accepted commands keep a device armed.
"""

from collections.abc import Callable

from sim2wire.hardware.device import CLOCK_MODULUS, MICROSECONDS, NUMBER_MODULUS, Reading, Status
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.messages import Kind
from sim2wire.runtime.bringup.conformance.probe import Probe, require

Check = Callable[[Probe], None]

SAFE_CHECKS: list[Check] = []


def safe(check: Check) -> Check:
    """Register a check that moves nothing, and so is safe to run on a real robot."""
    SAFE_CHECKS.append(check)
    return check


def _stays_armed(probe: Probe, respond: Callable[[Reading], None]) -> bool:
    """Arm the device, and `respond` for longer than its watchdog time. Is it still armed?"""
    probe.arm()
    end_s = probe.clock.now_s() + 1.5 * probe.watchdog_s + probe.period_s
    while probe.clock.now_s() < end_s:
        respond(probe.read())
        probe.wait(probe.period_s / 4)
    return probe.read().status is Status.ARMED


@safe
def numbers_its_readings_and_counts_microseconds(probe: Probe) -> None:
    first, began_s = probe.read(), probe.clock.now_s()
    probe.wait(0.5)
    second, elapsed_s = probe.read(), probe.clock.now_s() - began_s
    require(
        (second.number - first.number) % NUMBER_MODULUS == 1, "the reading number didn't go up by 1"
    )
    pace = (second.time_us - first.time_us) % CLOCK_MODULUS / MICROSECONDS / elapsed_s
    require(abs(pace - 1) < 0.1, f"its clock ran at {pace:.3g} times the speed of this computer's")


@safe
def ignores_a_repeated_frame(probe: Probe) -> None:
    request = probe.send(Kind.READ)
    require(probe.reply_to(request), "READ got no reply")
    probe.link.send(request.to_frame())
    require(probe.reply_to(request) is None, "it answered the same frame twice")


@safe
def ignores_a_damaged_frame(probe: Probe) -> None:
    request = probe.message(Kind.READ)
    frame = request.to_frame()
    probe.link.send(frame[:-2] + bytes([frame[-2] % 255 + 1]) + frame[-1:])
    require(probe.reply_to(request) is None, "it answered a frame with a wrong CRC")


@safe
def ignores_unknown_types_and_wrong_lengths(probe: Probe) -> None:
    past_the_last = len(probe.description.sensors) + len(probe.description.actuators)
    for kind, payload in [
        (0x41, b""),
        (Kind.READ, b"\1"),
        (Kind.ARM, b"\1"),
        (Kind.CHANNEL, messages.encode_number(past_the_last)),
    ]:
        reply = probe.reply_to(probe.send(kind, payload))
        require(
            reply is None,
            f"it replied to an invalid request (type {kind:d}, payload '{payload.hex()}')",
        )
    probe.read()


@safe
def finds_the_next_frame_after_noise(probe: Probe) -> None:
    for start in range(1, 256, 16):  # Longer than any frame, in pieces that fit an Uno's buffer.
        probe.link.send(bytes(range(start, min(start + 16, 256))) * 2)
        probe.wait(0.005 + 32 * probe.byte_s)
    request = probe.message(Kind.READ)
    for byte in request.to_frame():
        probe.link.send(bytes([byte]))
        probe.wait(0.001)
    require(probe.reply_to(request), "it missed a frame that came a byte at a time, after noise")


@safe
def arms_only_for_its_latest_fresh_reading(probe: Probe) -> None:
    older, latest = probe.read(), probe.read()
    require(
        not probe.try_to_arm(older),
        "it accepted an ARM request that did not refer to the latest reading",
    )
    probe.wait(1.2 * probe.watchdog_s)
    require(
        not probe.try_to_arm(latest),
        "it accepted an ARM request that referred to a reading older than the watchdog time",
    )
    require(
        probe.read().status is not Status.ARMED,
        "its reply refused an ARM request, but its status became ARMED",
    )


@safe
def gives_a_new_token_each_time(probe: Probe) -> None:
    first = probe.try_to_arm(reading := probe.read())
    require(not probe.try_to_arm(reading), "it accepted two ARM requests for the same reading")
    probe.arm()
    require(first not in (0, probe.token), "it gave the same token twice")


@safe
def stays_armed_while_commands_come(probe: Probe) -> None:
    require(_stays_armed(probe, probe.command), "it stopped, although valid commands kept coming")


@safe
def stops_when_the_host_falls_silent(probe: Probe) -> None:
    probe.arm()
    probe.command(probe.read())
    probe.wait(0.5 * probe.watchdog_s)
    require(
        probe.read().status is Status.ARMED,
        "its watchdog tripped before half of the watchdog time had passed",
    )
    probe.wait(0.5 * probe.watchdog_s + probe.period_s)
    require(probe.read().status is Status.WATCHDOG, "its watchdog didn't trip in time")


@safe
def stays_stopped_after_a_trip(probe: Probe) -> None:
    probe.arm()
    probe.wait(probe.watchdog_s + probe.period_s)
    probe.command(probe.read())
    probe.ask(Kind.STOP)
    require(
        probe.read().status is Status.WATCHDOG,
        "after its watchdog had tripped, a COMMAND or a STOP changed its status",
    )


@safe
def refuses_a_wrong_token(probe: Probe) -> None:
    armed = _stays_armed(probe, lambda reading: probe.command(reading, token=probe.token ^ 0x100))
    require(not armed, "commands with a wrong token kept it armed")


@safe
def refuses_an_answer_to_an_earlier_reading(probe: Probe) -> None:
    def respond(reading: Reading) -> None:
        probe.read()
        probe.command(reading)

    require(
        not _stays_armed(probe, respond),
        "it accepted commands that were not for the latest reading",
    )


@safe
def refuses_a_late_command(probe: Probe) -> None:
    def respond(reading: Reading) -> None:
        probe.wait(2.2 * probe.period_s)
        probe.command(reading)

    require(
        not _stays_armed(probe, respond),
        "it accepted commands that arrived more than two periods after their reading",
    )


@safe
def stops_when_told_and_for_a_new_host(probe: Probe) -> None:
    for kind in (Kind.STOP, Kind.HELLO):
        probe.arm()
        probe.ask(kind)
        probe.command(probe.read())
        reading = probe.read()
        require(reading.status is Status.STOPPED, f"{kind.name} didn't stop it")
        channels = zip(probe.description.actuators, reading.applied, strict=True)
        efforts = [value for each, value in channels if each.kind == "effort"]
        require(not any(efforts), "it reported an effort while it was stopped")
