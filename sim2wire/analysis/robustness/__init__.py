"""`stress`: measure how much delay, noise and model error a policy tolerates."""
