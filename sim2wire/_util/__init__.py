"""General helpers for files, parsing and processes. Nothing here is specific to robots."""
