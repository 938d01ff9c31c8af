"""The fixed-rate loop: read, check, infer, check, command."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sim2wire.hardware.device import Device
from sim2wire.runtime.binding import Binding
from sim2wire.runtime.clock import Clock, Ticker
from sim2wire.runtime.guard import Guard
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.zeroing import zero_at_rest
from sim2wire.spec.errors import Fault
from sim2wire.spec.interrupts import StopRequest


@dataclass
class RunResult:
    ticks: int = 0
    """Periods in which a command was sent."""
    missed: int = 0
    """Periods without one, because the host was late or no reading came."""
    stopped_by: str = "interrupt"
    """`time`, `interrupt`, or the cause of a fault."""
    fault: str | None = None
    """What went wrong, if anything did."""
    stop_confirmed: bool = False
    """The device acknowledged the stop. If it didn't, its watchdog does the stopping."""


def control(
    policy: Policy, device: Device, clock: Clock, stop: StopRequest, seconds: float | None = None
) -> RunResult:
    """Zero, arm and drive `device`. However this ends, it ends by stopping the device."""
    result, metadata = RunResult(), policy.metadata
    with _no_garbage_collection():
        try:
            guard = Guard(metadata)
            zeros = zero_at_rest(device, metadata.robot, clock, stop)
            if zeros is not None and not stop.requested:
                binding = Binding(metadata, device.describe(), zeros)
                device.arm()
                _tick(policy, device, binding, guard, clock, stop, seconds, result)
        except Fault as fault:
            result.stopped_by, result.fault = fault.cause, str(fault)
        finally:
            result.stop_confirmed = device.stop()
    return result


def _tick(
    policy: Policy,
    device: Device,
    binding: Binding,
    guard: Guard,
    clock: Clock,
    stop: StopRequest,
    seconds: float | None,
    result: RunResult,
) -> None:
    period_s = policy.metadata.robot.period_s
    last_tick = math.inf if seconds is None else max(round(seconds / period_s), 1)
    ticker, state, heard_tick = Ticker(clock, period_s), policy.initial_state(), 0
    while True:
        tick = ticker.wait()
        result.missed = int(min(tick, last_tick)) - result.ticks
        if stop.requested:
            return
        reading = device.read(ticker.patience_s())
        if reading is None:
            guard.check_silence((tick + 1 - heard_tick) * period_s)
            continue
        heard_tick = tick
        guard.check_reading(reading)
        # The last reading only shows that the device stayed armed through the last period.
        if tick >= last_tick:
            result.stopped_by = "time"
            return
        observation = binding.observe(reading)
        guard.check_observation(observation)
        actions, state = policy(np.array([observation], np.float32), state)
        action = actions[0].tolist()
        guard.check_action(action, state[0].tolist())
        device.write(reading, binding.command(action))
        result.ticks += 1


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A full collection can outlast the watchdog, and a tick makes no cycles to collect."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
