"""Hardware-in-the-loop tests of a policy. Run `pytest` on this file where pendulum.onnx is.

For your own robot, put its policy file and its folder in the place of these two.
"""

POLICY, ROBOT = "pendulum.onnx", "furuta"


def test_it_balances_over_a_dirty_link(simulate):
    trial = simulate(POLICY, ROBOT, seconds=10, faults={"corrupt": 0.02})
    assert trial.success


def test_a_jumping_encoder_stops_it(simulate):
    trial = simulate(POLICY, ROBOT, faults={"jump": "pendulum", "sensor_at_s": 4})
    assert (trial.run.stopped_by, trial.device_status) == ("jump", "stopped")


def test_the_watchdog_stops_it_when_the_cable_is_pulled(simulate):
    trial = simulate(POLICY, ROBOT, faults={"unplug_at_s": 0.5})
    assert (trial.run.stopped_by, trial.device_status) == ("link", "watchdog")
    assert trial.trace[-1]["command"] == [0]
