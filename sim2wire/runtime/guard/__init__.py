"""The safety checks on every reading and every command."""
