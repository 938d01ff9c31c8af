"""Test a policy against a simulated device, through the same code that drives a real robot.

Run `pytest` on this file from the folder that has pendulum.onnx. For your own robot, set POLICY to
its policy file and ROBOT to its folder.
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
