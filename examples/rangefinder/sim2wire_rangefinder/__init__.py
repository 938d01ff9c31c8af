"""An example plug-in for sim2wire: a distance sensor, and a driver for it."""
