"""A run's folder: its checkpoints, its learning curves and its copy of the robot."""
