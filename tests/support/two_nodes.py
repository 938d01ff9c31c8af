"""Run a sweep on two Ray nodes, and kill the second node in the middle of a trial.

Run this only where loopback is the only network, because Ray probes cloud metadata addresses.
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
OPTIONS += f" --vary gamma=0.8/0.9/0.95 --seeds 1 --address {ADDRESS} --out out"

# On the second node, this makes a worker hang. It first creates a file whose name gives the id
# of the Ray process that started it.
HANG = """
import os, pathlib, time
here = pathlib.Path({here!r})
if "ON_SECOND_NODE" in os.environ:
    (here / f"raylet-{{os.getppid()}}").touch()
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

    sweeping = subprocess.Popen([*COMMAND, "sweep", robot, *OPTIONS.split()])
    wait_for(lambda: list(Path().glob("raylet-*")) or sweeping.poll() is not None, 120)
    shutil.rmtree(robot)  # The workers have only what was sent.
    os.kill(int(next(Path().glob("raylet-*")).name.removeprefix("raylet-")), signal.SIGKILL)
    assert sweeping.wait(timeout=120) == 0


if __name__ == "__main__":
    main(sys.argv[1])
