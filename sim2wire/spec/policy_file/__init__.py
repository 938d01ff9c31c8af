"""What a policy file stores beside its graph."""
