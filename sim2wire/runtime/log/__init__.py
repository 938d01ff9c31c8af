"""The flight recorder, and reading back what it wrote."""
