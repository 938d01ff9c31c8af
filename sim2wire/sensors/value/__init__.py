"""One element of a Gymnasium observation. robot.toml can't use this kind."""
