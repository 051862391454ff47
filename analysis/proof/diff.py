"""The edits between two sides, ready for the search: which may matter, and in what order."""

import re
from collections.abc import Callable, Iterable, Sequence

from pacekeeper.analysis.causes.explaining import Cause
from pacekeeper.analysis.proof.dependencies import names_in, needs_of
from pacekeeper.analysis.proof.hunks import ChangedFile, Hunk, split
from pacekeeper.analysis.proof.order import Order
from pacekeeper.analysis.proof.suspicion import weigh
from pacekeeper.analysis.proof.trials import Undone

_PROSE = re.compile(r"(.*/)?(.*\.(md|rst|ipynb)|LICEN[CS]E\w*|\.git\w+)|\.github/.*")
_NAMED_IN_ERROR = re.compile(r"'([\w.-]+)'|(\w+)\(\)|(--[\w-]+)")


class SplitDiff:
    def __init__(
        self, files: Iterable[ChangedFile], was_used: Callable[[str], bool], causes: Sequence[Cause]
    ) -> None:
        self.hunks = [hunk for hunk in split(files) if not hunk.is_cosmetic]
        self.opened = [
            any(
                side and was_used(side.path) and not _PROSE.fullmatch(side.path)
                for side in (hunk.file.base, hunk.file.head)
            )
            for hunk in self.hunks
        ]
        needs = needs_of(self.hunks)
        self.order = Order(weigh(self.hunks, self.opened, causes, needs), needs)

    def chosen(self, undone: Undone) -> list[Hunk]:
        """Those that no other of them needs come first, and then the more suspect."""
        order = self.order
        ranked = sorted(
            undone, key=lambda at: (-len(order.with_needs([at])), -order.weights[at], at)
        )
        return [self.hunks[at] for at in ranked]

    def named_in(self, error: str) -> Undone:
        """The hunks that bring in or take out a name which the error message quotes."""
        names = names_in(" ".join(map(" ".join, _NAMED_IN_ERROR.findall(error))))
        return frozenset(
            at
            for at, hunk in enumerate(self.hunks)
            if self.opened[at] and names & (names_in(hunk.old) ^ names_in(hunk.new))
        )
