"""`preflight`: check a robot's wiring by nudging each actuator, before a policy drives it.

A policy file holds reference responses: how many simulated robots, with widely varied physics,
responded to the same nudges. A preflight compares the real responses with those, in these steps:

1. rest_pose.py checks that the servos start in the rest pose.
2. nudges.py moves each actuator both ways, through device_rig.py, and records the responses.
3. diagnosis.py finds which of the mistakes in mistakes.py explain them, using likelihood.py.
4. loads.py tests the remaining doubts about servos, from the loads that gravity puts on them.
5. confirmations.py asks the operator about any doubts that are still left.
6. findings.py describes each mistake and its fix, and passes.py records a pass.

A *doubt* is a reversal or a swap that the measurements neither prove nor rule out. check.py runs
the steps, and command.py is the entry point.
"""
