"""Small helpers that know nothing about robots."""
