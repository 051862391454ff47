"""From two sides and their diff to ranked causes, and the parts of the extra time."""

from collections import defaultdict
from dataclasses import dataclass

from pacekeeper.analysis.causes.case import Case, Suspect
from pacekeeper.analysis.causes.ledger import Entry, extra_of
from pacekeeper.analysis.causes.locating import Location, locate
from pacekeeper.analysis.causes.patch import Patch
from pacekeeper.analysis.causes.rules import RULES
from pacekeeper.analysis.causes.rules.largest import largest_change
from pacekeeper.profile import Operator

# A cause is named if it explains this share of the extra time.
_LEAST_SHARE = 0.1
_MOST_CAUSES = 5
_PARTS = {
    "operators": "Operators on the CPU",
    "waits": "New waits for the GPU",
    "data": "Waiting for data",
    "python": "Python and I/O",
    "garbage": "Garbage collection",
    "compiling": "Compiling",
    "allocator": "Allocating GPU memory",
}
UNEXPLAINED = "Unexplained"


@dataclass(frozen=True)
class Cause:
    kind: str
    summary: str
    # Its part of the extra time of one step.
    seconds: float
    evidence: tuple[str, ...]
    advice: str
    location: Location


@dataclass(frozen=True)
class Share:
    name: str
    seconds: float


def find_causes(case: Case, patch: Patch | None) -> list[Cause]:
    """Largest first. The head is the slower side, and `patch` leads from the base to it."""
    if case.extra <= 0:
        return []
    suspects: list[Suspect] = []
    for rule in RULES:
        for suspect in rule(case):
            if extra_of(suspect.entries) >= _LEAST_SHARE * case.extra:
                suspects.append(suspect)
                case.claim(suspect.entries)
    suspects = suspects or list(largest_change(case))
    suspects.sort(key=lambda suspect: extra_of(suspect.entries), reverse=True)
    return [
        Cause(
            suspect.kind,
            suspect.summary,
            min(extra_of(suspect.entries), case.extra),
            tuple(suspect.evidence),
            suspect.advice,
            locate(suspect, case, patch),
        )
        for suspect in suspects[:_MOST_CAUSES]
    ]


def divide(case: Case) -> list[Share]:
    """The parts of the extra time, which add up to it. The unexplained rest comes last."""
    parts: dict[str, float] = defaultdict(float)
    for entry in case.ledger:
        if entry.part == "unexplained":
            continue
        launches = any(row.launches for row in _operator_rows(entry))
        name = "Launching kernels" if launches else _PARTS.get(entry.part, "")
        if entry.part == "python" and not case.head.profile.operators:
            name = "Lines of the script"
        parts[name] += entry.host_extra
        parts["Copies" if entry.part == "copies" else "Kernels"] += entry.device_extra
    shown = [Share(*part) for part in parts.items() if abs(part[1]) > 0.01 * abs(case.extra)]
    shown.sort(key=lambda share: share.seconds, reverse=True)
    return [*shown, Share(UNEXPLAINED, case.extra - sum(share.seconds for share in shown))]


def _operator_rows(entry: Entry) -> list[Operator]:
    return [*entry.before.rows, *entry.after.rows] if entry.part == "operators" else []
