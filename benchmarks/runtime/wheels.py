"""A robot of any number of free wheels, whose policy drives them all at nearly full voltage."""

from pathlib import Path

from sim2wire.export import export
from sim2wire.train import train

_TASK = """def reward(state):
    return sum(state.command(f"motor{{index}}") for index in range({count})) / {count}
"""
_CHANNELS = """
[sensors.wheel{index}]
kind = "encoder"
joint = "wheel{index}"
unit = "rad"
counts_per_turn = 2048
range = [-3.15, 3.15]
continuous = true

[actuators.motor{index}]
unit = "V"
range = [-6, 6]
safe = "brake"
"""
_BODY = '<body><joint name="wheel{index}" damping="0.2"/><geom size="0.1" mass="1"/></body>'
_MOTOR = '<motor name="motor{index}" joint="wheel{index}"/>'


def make_wheels(folder: Path, count: int, rate_hz: int) -> tuple[Path, Path]:
    """Write a robot with `count` wheels and train it. Return its folder and its policy file."""

    def repeated(template: str) -> str:
        return "".join(template.format(index=index) for index in range(count))

    robot = folder / f"wheels-{count}-{rate_hz}"
    robot.mkdir()
    (robot / "task.py").write_text(_TASK.format(count=count))
    (robot / "wheels.xml").write_text(
        '<mujoco><option timestep="0.005"><flag contact="disable"/></option>'
        f"<worldbody>{repeated(_BODY)}</worldbody><actuator>{repeated(_MOTOR)}</actuator></mujoco>"
    )
    (robot / "robot.toml").write_text(
        f'format = 1\nname = "wheels"\nrate_hz = {rate_hz}\nbaud = 4_000_000\n'
        f"start.still_s = 0.1\nguard.missed_ticks = 90\n"
        f'simulation = {{model = "wheels.xml", episode_s = {50 / rate_hz}}}\n{repeated(_CHANNELS)}'
    )
    settings = {
        "gamma": 0,
        "hidden": (64, 64),
        "envs": 16,
        "updates_per_step": 0.25,
        "eval_every": 512,
    }
    trained = train(robot, until=50 * 5.5, settings=settings, out=robot / "run", progress_bar=False)
    assert trained.reached
    return robot, export(trained.run).policy
