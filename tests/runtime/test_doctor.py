import json
from pathlib import Path

import pytest
from helpers import served, sim2wire

from sim2wire.envs import load_task
from sim2wire.runtime import doctor
from sim2wire.runtime.bringup.doctor.known_problems import Computer, baud_problems

PI_4 = {"proc/device-tree/model": "Raspberry Pi 4 Model B\0", "dev/ttyS0": "", "dev/ttyAMA0": ""}
MODEM_MANAGER = {
    "dev/ttyACM0": "",
    "proc/7/comm": "ModemManager\n",
    "sys/class/tty/ttyACM0/dev": "166:0\n",
}
TIMER = "sys/bus/usb-serial/devices/ttyUSB0/latency_timer"


def write_files(files):
    root = Path("root").absolute()
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content.startswith("->"):
            (root / name).symlink_to(root / content[2:])
        else:
            (root / name).write_text(content)
    return Computer(root)


@pytest.mark.parametrize(
    ("files", "port", "expected"),
    [
        ({"dev/ttyUSB0": "", TIMER: "16\n"}, "ttyUSB0", ["up to 16 ms"]),
        ({"dev/ttyUSB0": "", TIMER: "1\n"}, "ttyUSB0", []),
        (MODEM_MANAGER, "ttyACM0", ["ModemManager"]),
        (MODEM_MANAGER | {"run/udev/data/c166:0": "E:ID_MM_DEVICE_IGNORE=1\n"}, "ttyACM0", []),
        (
            {"dev/ttyACM0": "", "proc/9/comm": "minicom", "proc/9/fd/3": "->dev/ttyACM0"},
            "ttyACM0",
            ["minicom (process 9)"],
        ),
        (
            PI_4
            | {"dev/serial0": "->dev/ttyS0", "proc/cmdline": "console=serial0,115200 console=tty1"},
            "serial0",
            ["login console", "mini UART", "3.3 V"],
        ),
        (
            PI_4 | {"dev/serial0": "->dev/ttyAMA0", "proc/cmdline": "console=tty1"},
            "serial0",
            ["3.3 V"],
        ),
        (
            PI_4 | {"dev/serial0": "->dev/ttyAMA10", "dev/ttyAMA10": ""},
            "serial0",
            ["debug connector", "3.3 V"],
        ),
        ({"dev/ttyS0": ""}, "ttyS0", []),
        ({"dev/pts/1": "", "proc/cmdline": "quiet stacks_on_console=1"}, "pts/1", []),
        (
            {"dev/ttyTHS1": "", "etc/systemd/system/multi-user.target.wants/nvgetty.service": ""},
            "ttyTHS1",
            ["nvgetty", "noise"],
        ),
    ],
)
def test_it_finds_the_problems_that_apply_and_no_others(files, port, expected):
    found = list(write_files(files).port_problems(f"/dev/{port}"))
    assert len(found) == len(expected)
    assert all(
        words in each.problem and each.cure for words, each in zip(expected, found, strict=True)
    )


def test_a_pi_whose_uart_is_off_is_told_how_to_turn_it_on():
    assert any("enable_uart=1" in each.cure for each in write_files(PI_4).system_problems())


@pytest.mark.parametrize(
    ("baud", "words"), [(115_200, "2.1%"), (921_600, "8.5%"), (500_000, None), (250_000, None)]
)
def test_baud_rates_that_an_uno_misses(baud, words):
    assert [words in each.problem for each in baud_problems(baud)] == ([True] if words else [])


@pytest.mark.parametrize(
    ("task", "faults", "words"),
    [
        ("furuta", {"chatter": True}, None),
        ("furuta", {"delay_s": 0.015}, "the policy needs 50 Hz"),
        ("furuta", {"corrupt": 0.05}, "were damaged"),
        ("CartPole-v1", {}, "not the policy's robot"),
    ],
)
def test_it_measures_a_link_without_arming(furuta_file, task, faults, words):
    with served(load_task(task).make_plant(0), lockstep=False, **faults) as (port, periods):
        found = doctor(furuta_file, port=port)
    serious = [each.problem for each in found.problems if not each.advice]
    assert [words in each for each in serious] == ([True] if words else [])
    assert found.healthy == (words is None)
    assert found.link.round_trip_s >= 2 * faults.get("delay_s", 0)
    assert not any(each.armed for each in periods)


def test_the_command_needs_no_port_and_names_a_missing_one():
    finished = sim2wire("doctor", "--json")
    assert (finished.returncode, json.loads(finished.stdout)["link"]) == (0, None)
    assert sim2wire("doctor", "--port=absent").returncode == 2
