"""`preflight`: nudge each actuator, and hold the answers to those that the policy expects."""
