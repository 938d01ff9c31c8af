"""C source from a device's description: its header, and a sketch to fill in."""

import re
from collections.abc import Sequence

from sim2wire.hardware.device import ChannelDescription, DeviceDescription, Reading, Status
from sim2wire.hardware.mcu import messages

_FRAME_BYTES = 7  # A type, a sequence number and a CRC.
_SAFE_STATES = {"off": "let it coast", "brake": "brake it", "hold": "hold it where it is"}


def c_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", text)


def c_string(text: str) -> str:
    """Whatever might end the string, or make an escape or a trigraph, goes in as octal."""
    return (
        '"' + re.sub(r"[^\w ./-]", lambda x: f"\\{ord(x[0]):03o}", _bytes(text), flags=re.A) + '"'
    )


def _bytes(text: str) -> str:
    return text.encode().decode("latin-1")


def _constants(prefix: str, channels: Sequence[ChannelDescription]) -> list[str]:
    names = [f"{prefix}_{c_name(each.name)}" for each in channels]
    distinct = len(set(names)) == len(names)
    return names if distinct else [f"{name}_{index}" for index, name in enumerate(names)]


def _channel(channel: ChannelDescription) -> str:
    numbers = ", ".join(f"{each:.9e}f" for each in (channel.low, channel.high, channel.resolution))
    codes = f"S2W_{channel.kind.upper()}, S2W_{channel.safe.upper()}"
    return f"    {{{codes}, {numbers}, {c_string(channel.name)}, {c_string(channel.unit)}}},"


def header(device: DeviceDescription, baud: int) -> str:
    sensors, actuators = len(device.sensors), len(device.actuators)
    channels, codec = device.sensors + device.actuators, messages.TickCodec(device)
    reading = Reading(0, 0, Status.BOOTED, [0] * sensors, [0] * actuators)
    replies = messages.encode_identity(device), codec.encode_reading(reading)
    reply_bytes = max(map(len, [*replies, *map(messages.encode_channel, channels)]))
    request_bytes = len(codec.encode_command(0, 0, reading.applied))
    enums = (
        f"enum {{ {', '.join([*_constants(prefix, each), f'{prefix}S'])} }};"
        for prefix, each in (("SENSOR", device.sensors), ("ACTUATOR", device.actuators))
    )
    newline = "\n"
    return f"""\
/* Written by `sim2wire firmware` from the robot's description. To change it, run that again. */
#ifndef ROBOT_H
#define ROBOT_H

#include "s2w_core.h"

#define ROBOT_BAUD {baud}UL

{newline.join(enums)}

static const s2w_channel robot_channels[] = {{
{newline.join(map(_channel, channels))}
}};
static s2w_reading robot_readings[{len(channels)}];
static float robot_commands[{max(actuators, 1)}];
static uint8_t robot_request[{request_bytes + _FRAME_BYTES}], robot_reply[{
        reply_bytes + _FRAME_BYTES
    }];

static const s2w_robot ROBOT = {{
    {c_string(device.robot)}, {c_string(device.identity)},
    {device.period_us}UL, {device.watchdog_us}UL, /* the period and the watchdog, in microseconds */
    SENSORS, ACTUATORS, robot_channels,
    robot_readings, robot_commands, robot_request, robot_reply, sizeof robot_request,
}};

#endif
"""


def blank_sketch(device: DeviceDescription) -> str:
    reads = [
        f"  readings[{name}].counts = 0;  // Replace with its count."
        if each.kind == "encoder"
        else f"  readings[{name}].value = NAN;  // Replace with it, in {c_string(each.unit)}."
        for name, each in zip(_constants("SENSOR", device.sensors), device.sensors, strict=True)
    ]
    safe, drives = [], []
    for name, each in zip(_constants("ACTUATOR", device.actuators), device.actuators, strict=True):
        safe.append(f"    // {name}: {_SAFE_STATES[each.safe]}.\n")
        span = f"{each.low:g} to {each.high:g} {c_string(each.unit)}"
        drives.append(f"  // Apply commands[{name}], which is within {span}.\n")
        if each.kind == "position":
            reads.append(f"  readings[SENSORS + {name}].value = NAN;  // Replace with where it is.")
    newline = "\n"
    return f"""\
// Fill in the two callbacks and setup(). This file is yours: `sim2wire firmware` leaves it alone.
// Pull each driver's enable pin down with a resistor, so that a board in reset drives nothing.
#include "Sim2Wire.h"
#include "robot.h"

const int EMERGENCY_STOP = 4;  // A normally closed switch to ground. Without it, nothing moves.

void read_sensors(s2w_reading *readings) {{
{newline.join(reads)}
}}

void drive_actuators(const float *commands) {{
  if (!commands) {{  // The safe state.
{"".join(safe)}    return;
  }}
{"".join(drives)}}}

void setup() {{
  Serial.begin(ROBOT_BAUD);
  sim2wire::begin(ROBOT, Serial, read_sensors, drive_actuators, EMERGENCY_STOP);
}}

void loop() {{ sim2wire::poll(); }}
"""
