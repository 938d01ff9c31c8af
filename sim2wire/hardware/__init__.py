"""The wire protocol, the serial link, device drivers and simulated devices."""
