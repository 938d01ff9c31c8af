"""What every package shares: the robot's description, policy metadata and errors."""
