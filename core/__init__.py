"""Measure GPU training at each git commit, and find where it got slower.

This file is imported inside users' training processes: it needs only the standard library.
"""

__version__ = "0.1.0"
