"""The order of commits, as a store remembers it without the repository."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Sighting:
    """A branch's first-parent line at one time, from its tip back to what the store had."""

    branch: str
    seen: datetime
    # Newest first: each commit's first parent follows it.
    commits: tuple[str, ...]
    # False in a shallow clone, where the line goes on but could not be seen.
    complete: bool
    is_main: bool


def first_parent_line(
    sightings: Sequence[Sighting], branch: str, parents: Mapping[str, str]
) -> list[str]:
    """The commits of `branch` as last seen, oldest first. `parents` adds what runs know."""
    parent_of = dict(parents)
    for sighting in sightings:
        parent_of.update(zip(sighting.commits, sighting.commits[1:], strict=False))
    vouched = {sha for sighting in sightings if sighting.complete for sha in sighting.commits}

    line: dict[str, None] = {}
    for sighting in sorted(sightings, key=lambda sighting: sighting.seen, reverse=True):
        if sighting.branch != branch:
            continue
        stretch: dict[str, None] = {}
        sha: str | None = sighting.commits[0]
        while sha and sha not in line and sha not in stretch:
            stretch[sha] = None
            sha = parent_of.get(sha)
        # A stretch that joins the line from the side was amended or force-pushed away. One that
        # does not touch it lies before a gap, left by shallow clones.
        if sha is None:
            line |= stretch
            if not vouched.isdisjoint(stretch):
                break
    return list(reversed(line))


def main_branch_of(sightings: Sequence[Sighting]) -> str | None:
    latest = max(sightings, key=lambda sighting: (sighting.is_main, sighting.seen), default=None)
    return latest.branch if latest else None
