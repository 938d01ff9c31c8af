"""Write a log of every tick of a run, and read it back."""
