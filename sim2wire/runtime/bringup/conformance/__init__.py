"""`conform`: check that a device follows the wire protocol of docs/reference/protocol.md."""

from sim2wire.runtime.bringup.conformance.command import Conformance, conform, run_checks

__all__ = ["Conformance", "conform", "run_checks"]
