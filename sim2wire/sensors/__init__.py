"""The built-in sensor kinds, one folder each. Other code reaches them only through the registry."""
