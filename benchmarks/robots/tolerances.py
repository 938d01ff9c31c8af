"""Check that a policy succeeds through a port, at each limit, as often as `stress` says."""

import gc
import shutil
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from sim2wire.analysis import stress
from sim2wire.analysis.robustness.perturbations import sensor_groups
from sim2wire.envs import load_task
from sim2wire.envs.mock_robot.serve import make_simulated_robot
from sim2wire.envs.robot.command_sampler import sample_setpoints
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.hardware.mock.server import serve
from sim2wire.runtime import Policy, run
from sim2wire.spec.interrupts import StopRequest

FIRST_SEED = 9000


def fault_cases(task, factor, level):
    """Yield a label and the mock's faults, for each way to apply `factor` at `level`."""
    if factor == "delay_s":
        yield "", {"delay_s": level / 2}  # A round trip is two frames.
    elif factor == "missed":
        yield ", on the way to the device", {"drop_to_device": level}
        if not task.robot.buses:  # On a bus, each servo's reply would be lost at that rate.
            yield ", on the way back", {"drop_to_host": level}
    elif factor in ("lag_s", "jitter_s", "mass", "friction", "motor_gain"):
        yield "", {factor: level}
    elif factor.endswith("encoder_bias") and task.robot.integrated_actuators:
        joint = next(iter(task.robot.integrated_actuators))
        yield f", on {joint} alone", {"offset": joint, "offset_by": level}
    elif factor.endswith(("_noise", "_bias")):
        yield "", {}  # `disturb_sensors` applies it.
    else:
        raise ValueError(f"This benchmark has no mock fault for the factor {factor}.")


def disturb_sensors(plant, factor, level, seed):
    """Add noise or bias to the plant's sensors once it is armed. The mock has no such fault."""
    group, _, kind = factor.rpartition("_")
    rng = np.random.default_rng(seed)
    channels = plant.robot.sensor_channels
    sense = plant.sense
    affected = sensor_groups(plant.robot).get(group, [])
    counts = [getattr(each, "resolution", 1) for each in channels.values()]
    sizes = level * np.isin(list(channels), affected) / counts
    signs = rng.choice([-1, 1], len(sizes))
    is_count = [name in plant.robot.joint_channels for name in channels]

    def disturbed():
        values = sense()
        if plant.episodes:
            values += sizes * (signs if kind == "bias" else rng.standard_normal(len(sizes)))
        return [round(x) if whole else float(x) for x, whole in zip(values, is_count, strict=True)]

    if affected:
        plant.sense = disturbed


def run_episode(policy, task, faults, seed, disturbance=None):
    """Run one episode through a pty, in lockstep. Return its success, and why it stopped."""
    robot = task.robot
    ticks = task.file.episode_ticks
    plant, simulated_robot = make_simulated_robot(task, faults, seed, lockstep=True)
    if disturbance:
        disturb_sensors(plant, *disturbance, seed)
    steer = False
    if robot.setpoints:
        asked = [
            values
            for values, _ in zip(sample_setpoints(task.file, seed), range(ticks), strict=False)
        ]
        plant.setpoints = [np.hstack(list(values.values())).tolist() for values in asked]

        def steer(time_s):
            return asked[min(round(time_s * robot.rate_hz), ticks - 1)]

    outlets = {
        device: choose_mock_port(None, None, 0) for device in simulated_robot.devices.values()
    }
    for outlet in outlets.values():
        outlet.plug_in()
    thread = threading.Thread(target=serve, args=(outlets, stop := StopRequest()))
    thread.start()
    try:
        with TemporaryDirectory() as folder:
            calibration = Path(folder) / "calibration.json" if robot.buses else None
            if calibration:
                simulated_robot.calibration().save(calibration)
            result = run(
                policy,
                {name: outlets[device].name for name, device in simulated_robot.devices.items()},
                calibration=calibration,
                seconds=task.file.simulation.episode_s,
                steer=steer,
                yes=True,
                preflight=False,
                log=False,
            )
    finally:
        stop.request()
        thread.join()
        for outlet in outlets.values():
            outlet.unplug()
    return result.stopped_by == "time" and bool(plant.episodes[-1].success), result.stopped_by


def main(
    robots: list[str] = typer.Argument(["furuta", "balancer", "arm"]),  # noqa: B008
    policies: Path = Path("build/robots"),
    trials: int = 30,
    stress_first: bool = True,
    only: str = "",
) -> None:
    """Compare the success at each limit in simulation with the success through a port.

    It reads ROBOT.onnx from --policies, which `bundled.py learn` fills. With --no-stress-first, it
    checks the limits that the file already has, such as those from `export`. --only takes a
    comma-separated list of factors.
    """
    print("| Robot | Factor | Limit | In simulation | Through the port | Stopped by |")
    for robot in robots:
        with TemporaryDirectory() as folder:
            path = shutil.copy(policies / f"{robot}.onnx", folder)
            if stress_first:
                stress(path, task=robot)
            policy = Policy.load(path)
            task = load_task(robot)
        gc.freeze()  # Each run collects garbage first, which is slow with torch loaded.
        found = policy.metadata.tolerances
        rows = [("none", 0, found.success)]
        for factor, (low, high) in found.limits.items():
            if only and factor not in only.split(","):
                continue
            at_low, at_high = found.success_at_limits.get(factor, (None, None))
            rows += [(factor, low, at_low)] if low else []
            rows += [(factor, high, at_high)]
        for factor, level, claimed in rows:
            for label, faults in fault_cases(task, factor, level):
                disturbance = None if faults else (factor, level)
                seeds = range(FIRST_SEED, FIRST_SEED + trials)
                results = [run_episode(policy, task, faults, seed, disturbance) for seed in seeds]
                stops = sorted({why for _, why in results} - {"time"})
                cells = [
                    robot,
                    factor + label,
                    f"{level:.3g}",
                    "" if claimed is None else f"{claimed:.0%}",
                    f"{sum(success for success, _ in results) / trials:.0%}",
                    ", ".join(stops),
                ]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
