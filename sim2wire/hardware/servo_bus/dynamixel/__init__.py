"""ROBOTIS Dynamixel servos of the X series, on Protocol 2.0."""
