"""Standard probes."""
