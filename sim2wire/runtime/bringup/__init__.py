"""Tools for setting up a new robot: `preflight`, `doctor`, `conform`, `calibrate` and `excite`."""
