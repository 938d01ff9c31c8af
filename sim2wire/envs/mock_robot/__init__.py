"""A simulated robot behind simulated devices: what `sim2wire mock` serves."""
