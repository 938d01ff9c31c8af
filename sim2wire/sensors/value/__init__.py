"""A plain number, such as one element of a Gymnasium observation."""
