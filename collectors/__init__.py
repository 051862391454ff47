"""Measure: checkouts, launches, the in-process agent and the standard probes."""
