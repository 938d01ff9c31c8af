"""A sweep on two Ray nodes: first a node is killed in mid-trial, and then the sweep itself.

Run it only where loopback is the only network, since Ray probes cloud metadata addresses.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from helpers import COMMAND, edit, wait_for

ADDRESS = "127.0.0.1:6379"
START_NODE = ["ray", "start", "--num-cpus", "1", "--node-ip-address", "127.0.0.1"]
HEAD = ["--head", "--port", "6379", "--disable-usage-stats", "--include-dashboard", "false"]
OPTIONS = "--algo ppo --steps 2048 --set envs=32 --set eval_episodes=1 --set eval_every=1024"
OPTIONS += f" --vary gamma=0.8/0.9/0.95/0.98 --seeds 1 --address {ADDRESS} --out out"

# A worker hangs on the second node, and on the head from the first result until the resume.
HANG = """
import os, pathlib, time
here = pathlib.Path({here!r})
if "ON_SECOND_NODE" in os.environ:
    (here / f"raylet-{{os.getppid()}}").touch()
    time.sleep(600)
if (here / "out/trials/00001.json").exists() and not (here / "resumed").exists():
    (here / "hanging").touch()
    time.sleep(600)
"""


def main(robot):
    assert Path("/proc/net/route").read_text().splitlines()[1:] == []
    task = Path(robot, "task.py")
    task.write_text(task.read_text() + HANG.format(here=str(Path.cwd())))
    # Each trial scores less than the ones before it, so that it is sure to be stopped early.
    edit(task, "return height**2 / (1 + cost)", "return 0 * cost - time.monotonic()")

    os.environ["HOME"] = str(Path.cwd())  # Ray keeps the cluster's token there.
    os.environ.update(RAY_health_check_period_ms="200")  # To notice the lost node sooner.
    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    subprocess.run([*START_NODE, *HEAD], check=True)
    second = os.environ | {"ON_SECOND_NODE": "1"}
    subprocess.run([*START_NODE, "--address", ADDRESS], env=second, check=True)

    command = [*COMMAND, "sweep", robot, *OPTIONS.split()]
    sweeping = subprocess.Popen(command)

    def wait_for_file(pattern):
        wait_for(lambda: list(Path().glob(pattern)) or sweeping.poll() is not None, 120)
        assert sweeping.poll() is None
        return next(Path().glob(pattern))

    os.kill(int(wait_for_file("raylet-*").name.removeprefix("raylet-")), signal.SIGKILL)
    shutil.rmtree(robot)  # The workers have only what was sent.
    wait_for_file("hanging")
    sweeping.kill()
    sweeping.wait()
    shutil.copytree("out/trials", "trials_before")
    Path("resumed").touch()
    subprocess.run([*command, "--resume"], check=True, timeout=120)


if __name__ == "__main__":
    main(sys.argv[1])
