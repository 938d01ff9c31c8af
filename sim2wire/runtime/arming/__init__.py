"""The steps before a robot is armed: the briefing, the operator's consent and zeroing."""
