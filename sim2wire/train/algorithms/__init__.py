"""The deep RL algorithms, one file each. `registry.py` lists them by name."""
