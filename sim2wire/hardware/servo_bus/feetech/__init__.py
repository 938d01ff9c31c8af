"""Feetech servos of the STS series."""
