"""The deep RL algorithms, one per file. `registry.py` lists them by name."""
