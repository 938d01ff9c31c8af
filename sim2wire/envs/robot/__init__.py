"""A robot's folder as a training environment."""
