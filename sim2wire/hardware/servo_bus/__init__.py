"""Bus servos, which the host drives directly, with no microcontroller in between.

Start with bus.py, which is the `Device`. It keeps a `ServoJoint` for each servo, and sends packets
through a `BusClient`. Whatever differs between makes is behind `ServoFamily`, with a folder for
each make.

Two terms recur. A position is a *count* from 0 to 4095, and *the wrap* is the point where the count
passes from 4095 to 0.
"""
