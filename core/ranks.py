"""One process of a distributed job. Part of the journal's format, under core/run.py's rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rank:
    rank: int
    # The time of each of the run's steps on this rank.
    seconds: tuple[float, ...]
