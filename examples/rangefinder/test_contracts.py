"""sim2wire's contract tests, run on this plug-in. Install the plug-in, and then run pytest here."""

from pathlib import Path

from sim2wire.testing.drivers import check_driver
from sim2wire.testing.sensors import check_sensor

CART = Path(__file__).parent / "cart"


def test_the_sensor_kind():
    check_sensor(CART, "wall")


def test_the_driver():
    check_driver(CART, "front")
