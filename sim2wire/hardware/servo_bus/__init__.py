"""Dynamixel and Feetech servos, driven straight from the host."""
