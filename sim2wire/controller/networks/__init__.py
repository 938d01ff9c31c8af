"""The neural networks that an actor or a critic can use."""
