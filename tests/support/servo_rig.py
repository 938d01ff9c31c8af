"""Test helpers for bus servos: a robot folder, a stand-in policy, and simulated buses."""

from contextlib import contextmanager
from pathlib import Path

from helpers import Wire, serving

from sim2wire.envs import load_task
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.robot import SimulatedRobot
from sim2wire.hardware.servo_bus.bus import ServoBus
from sim2wire.spec.limits import Limits
from sim2wire.spec.policy_file.metadata import Metadata

MODEL_OF = {"dynamixel": "XM430-W350", "feetech": "STS3215"}
TASK = """
def reward(state):
    return 1 / (1 + 10 * (state.position("j0") - 0.5) ** 2 + 10 * (state.position("j1") + 0.4) ** 2)

def success(state):
    return reward(state) > 0.85
"""


def servo_robot(folder, family, count=3, *, board=False, wheel=False):
    """Write the folder of a robot that has `count` levers side by side, each on a servo.

    At a stop, the last servo goes limp and the others hold. With `wheel`, the last one is
    continuous and driven by current. With `board`, a microcontroller reads one more lever.
    """
    names, bodies, motors = [f"j{index}" for index in range(count)], "", ""
    toml = 'format = 1\nname = "levers"\nrate_hz = 50\n[simulation]\nmodel = "model.xml"\n'
    toml += "episode_s = 2\nhold_s = 0.5\n"
    for index, name in enumerate(names + ["tilt"] * board):
        spins = wheel and name == names[-1]
        bodies += (
            f'<body pos="0 {index / 10} 0"><joint name="{name}" axis="0 1 0" damping="0.05" '
            'armature="0.003"/><geom type="capsule" size="0.01" fromto="0 0 0 0 0 -0.1"/></body>'
        )
        span = "[-3.15, 3.15]\ncontinuous = true" if spins else "[-1.2, 1.2]"
        toml += f'[sensors.{name}]\nkind = "encoder"\njoint = "{name}"\nunit = "rad"\n'
        toml += f"counts_per_turn = 4096\nmax_speed = 12\nrange = {span}\n"
        if spins:
            motors += f'<motor name="{name}" joint="{name}"/>'
            toml += f'[actuators.{name}]\nunit = "A"\nrange = [-0.5, 0.5]\nsafe = "off"\n'
        elif name != "tilt":
            motors += f'<position name="{name}" joint="{name}" kp="5" kv="0.2" forcerange="-3 3"/>'
            toml += f'[actuators.{name}]\nkind = "position"\nunit = "rad"\nrange = [-1, 1]\n'
            toml += f'max_rate = 3\nsafe = "{"off" if name == names[-1] else "hold"}"\n'
    toml += "[buses.arm.servos]\n"
    for index, name in enumerate(names):
        toml += f'{name} = {{ id = {index + 1}, model = "{MODEL_OF[family]}" }}\n'
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    (folder / "robot.toml").write_text(toml)
    (folder / "task.py").write_text(TASK)
    (folder / "model.xml").write_text(
        '<mujoco><option timestep="0.005" integrator="implicitfast"><flag contact="disable"/>'
        f"</option><worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"
    )
    return folder


class Sweep:
    """A stand-in for a policy. It moves each goal towards a target as fast as the limits allow."""

    state = ()

    def __init__(self, robot, targets):
        inputs = [f"{name}.applied" for name in robot.actuators]
        self.metadata = Metadata.model_construct(
            robot=robot, inputs=inputs, outputs=list(robot.actuators), state_spans=[]
        )
        self.targets, self.steps = targets, Limits.of(robot).steps_per_tick

    def stepper(self):
        return self

    def act(self, applied):
        goals = zip(self.targets, applied, self.steps, strict=True)
        return [min(max(target, now - step), now + step) for target, now, step in goals]

    def advance(self):
        pass

    warm = advance


class BusRig:
    """The real driver and a simulated bus, on a clock that needs no sleeping."""

    def __init__(self, folder, seed=0, **faults):
        task = load_task(folder)
        self.robot, self.plant, self.periods = task.robot, task.make_plant(seed), []
        self.simulated_robot = SimulatedRobot(
            self.plant, lockstep=False, faults=Faults(**faults), seed=seed
        )
        self.simulated_robot.on_period = self.periods.append
        self.bus = self.simulated_robot.devices["arm"]
        self.wire, self.servos = Wire(self.bus), self.bus.servos

    def family(self):
        return self.bus.bus.family(
            self.wire, self.robot.split_by_device()["arm"], self.bus.bus, self.wire.now_s
        )

    def connect(self):
        return ServoBus(self.family(), self.simulated_robot.calibration())

    @property
    def angles(self):
        return self.plant.physics.batch.qpos[0]

    def wait(self, seconds):
        self.wire.sleep_until(self.wire.now_s() + seconds)

    def torques(self):
        return [servo["torque"] for servo in self.servos.values()]


@contextmanager
def served_robot(folder, lockstep=True, seed=0, **faults):
    """Serve a robot's mocks on real ptys, from a thread. Yields the ports, mock robot and plant."""
    plant = load_task(folder).make_plant(seed)
    simulated_robot = SimulatedRobot(plant, lockstep=lockstep, faults=Faults(**faults), seed=seed)
    with serving(simulated_robot) as ports:
        yield ports, simulated_robot, plant
