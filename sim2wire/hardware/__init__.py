"""Everything that talks to a device: the serial link, the drivers, and their mocks.

Start with device.py, which has the interface that the control loop uses.
"""
