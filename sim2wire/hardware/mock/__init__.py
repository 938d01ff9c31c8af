"""What every simulated device shares: its serial line, its faults, its clock and its port."""
