"""One process of a distributed job. Part of the journal's format, under core/run.py's rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rank:
    rank: int
    # The time of each of the run's steps on this rank.
    seconds: tuple[float, ...]
    node: str = ""
    throughput: float | None = None
    peak_memory: int | None = None
    # Seconds of a mean step: those spent in collectives, and the rest.
    waiting: float | None = None
    working: float | None = None
    # For a straggler, how much longer than a typical rank it works in a step.
    lag: float | None = None
