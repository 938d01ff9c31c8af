"""Any Gymnasium environment as a training environment."""
