"""Write a robot's Arduino sketch. Only a Gymnasium task needs more than the base install."""

from sim2wire.firmware.folder import FirmwareResult, firmware

__all__ = ["FirmwareResult", "firmware"]
