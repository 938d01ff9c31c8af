"""`identify`: fit a robot's model to its logs."""
