"""A hand-written control loop around onnxruntime or Stable-Baselines3, which `loop.py` runs.

It runs in the peers' virtual environment, imports nothing from sim2wire, and prints its timings as
JSON. Its arguments are: onnx|predict POLICY PORT ACTUATORS RATE_HZ SECONDS.
"""

import json
import os
import struct
import sys
import time
import zlib

import numpy as np
import serial
from cobs import cobs

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
kind, policy_file, port = sys.argv[1:4]
count, rate_hz, seconds = map(int, sys.argv[4:7])
RESOLUTION = 2 * np.pi / 2048
READ = 3
ARM = 4
COMMAND = 5
STOP = 6


def onnx_controller():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(policy_file, options)
    state = np.zeros((1, count), np.float32)

    def control(angle, change, elapsed_s, applied):
        nonlocal state
        observation = np.concatenate([angle, change, [elapsed_s], applied], dtype=np.float32)
        action, state = session.run(None, {"observation": observation[None], "state": state})
        return action[0]

    return control


def predict_controller():
    import gymnasium
    import torch
    from stable_baselines3 import DDPG

    torch.set_num_threads(1)
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-100, 100, (4 * count,))
    env.action_space = gymnasium.spaces.Box(-6, 6, (count,))
    model = DDPG("MlpPolicy", env, buffer_size=1, policy_kwargs={"net_arch": [64, 64]})

    def control(angle, change, elapsed_s, applied):
        features = [np.sin(angle), np.cos(angle), change / elapsed_s, applied]
        return model.predict(np.concatenate(features, dtype=np.float32), deterministic=True)[0]

    return control


control = {"onnx": onnx_controller, "predict": predict_controller}[kind]()
link = serial.Serial(port, timeout=0.1)
sequence = 1


def send(message, payload=b""):
    global sequence
    sequence = (sequence + 1) % 2**16
    body = struct.pack("<BH", message, sequence) + payload
    link.write(b"\0" + cobs.encode(body + struct.pack("<I", zlib.crc32(body))) + b"\0")


def receive(payload_bytes):
    """Read one frame of known length. These frames are too short to need a second COBS block."""
    data = link.read(payload_bytes + 10)
    received_s = time.monotonic()
    decoded = cobs.decode(data[1:-1])
    if zlib.crc32(decoded[:-4]) != int.from_bytes(decoded[-4:], "little"):
        raise OSError("a damaged frame")
    return decoded[3:-4], received_s


def read():
    send(READ)
    payload, received_s = receive(7 + 8 * count)
    number, time_us, status = struct.unpack_from("<HIB", payload)
    counts = np.frombuffer(payload, "<i4", count, 7)
    return (
        number,
        time_us,
        status,
        counts,
        np.frombuffer(payload, "<f4", count, 7 + 4 * count),
        received_s,
    )


number, last_us, _, last_counts, _, _ = read()
send(ARM, struct.pack("<H", number))
token = receive(2)[0]
late_us = []
latency_us = []
deadline_s = time.monotonic()
end_s = deadline_s + seconds
try:
    while time.monotonic() < end_s:
        deadline_s += 1 / rate_hz
        time.sleep(max(deadline_s - time.monotonic(), 0))
        late_s = time.monotonic() - deadline_s
        deadline_s += round(late_s * rate_hz) / rate_hz  # Skip what was missed.
        number, time_us, status, counts, applied, received_s = read()
        assert status == 1
        angle = ((counts + 1024) % 2048 - 1024) * RESOLUTION
        change = (counts - last_counts) * RESOLUTION
        elapsed_s = (time_us - last_us) / 1e6
        volts = control(angle, change, elapsed_s, applied)
        assert np.isfinite(volts).all()
        send(COMMAND, token + struct.pack("<H", number) + volts.clip(-6, 6).tobytes())
        latency_us.append((time.monotonic() - received_s) * 1e6)
        late_us.append((late_s - round(late_s * rate_hz) / rate_hz) * 1e6)
        last_counts = counts
        last_us = time_us
finally:
    send(STOP)
print(json.dumps({"late_us": late_us, "latency_us": latency_us}))
