"""A microcontroller that speaks our wire protocol: the protocol, its driver and its mock."""
