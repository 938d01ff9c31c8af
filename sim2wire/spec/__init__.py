"""What every other part agrees on: the robot's description, policy metadata and errors."""
