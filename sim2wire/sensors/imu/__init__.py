"""An IMU: a gyro and an accelerometer."""
