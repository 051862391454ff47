"""Join each change with what is known of it: what moved, what was decided, and what fixed it."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pacekeeper.analysis.comparison.run_differences import environment_differences
from pacekeeper.analysis.regressions import mark_matching
from pacekeeper.analysis.regressions.blame import MOST, Blame, Evidence, assign_blame
from pacekeeper.analysis.regressions.changes import DEFAULT_THRESHOLD, Change
from pacekeeper.analysis.regressions.check_changes import FLOORS
from pacekeeper.analysis.regressions.control_drift import control_drift
from pacekeeper.analysis.regressions.cost import Cost
from pacekeeper.analysis.regressions.evidence_runs import EvidenceRuns
from pacekeeper.analysis.regressions.series_breaks import Notice
from pacekeeper.marks import Mark, Settlement
from pacekeeper.metrics import TRAINING
from pacekeeper.run import Commit, Environment
from pacekeeper.series import Control
from pacekeeper.units import describe_ratio

Status = Literal["open", "fixed", "accepted", "noise"]

# A regression is fixed when less than the threshold is left of it, or less than this share.
LEFT_OVER = 0.1


@dataclass(frozen=True)
class Finding:
    """A change, with what a reader needs beside it."""

    change: Change
    # The first with the new value, or the culprit that bisection named.
    commit: Commit
    # Commits between the two points that have no value. Any of them may be the cause.
    unmeasured: int
    differences: Sequence[str]
    blame: Blame = Blame("unknown", "nothing else is known")  # noqa: RUF009 (it is frozen)
    mark: Mark | None = None
    settlement: Settlement | None = None
    # The later change that brought a regression back to the old level.
    fix: "Finding | None" = None
    # The latest change that won back only a part of it, and the time ratio that is then left.
    repair: "tuple[Finding, float] | None" = None
    # The mark that took an earlier one back.
    reopening: Mark | None = None
    # Of what is left of it.
    cost: Cost | None = None
    # The command that settles it, if it is provisional.
    confirming_command: str = ""

    @property
    def time_ratio_left(self) -> float | None:
        """How many times as long the same work still takes because of it."""
        return 1.0 if self.fix else self.repair[1] if self.repair else self.change.time_ratio

    @property
    def confirmed(self) -> bool:
        return bool(self.settlement and mark_matching.agrees(self.settlement, self.change))

    @property
    def status(self) -> Status:
        if self.mark and self.mark.state != "open":
            return self.mark.state
        return "fixed" if self.fix else "open"

    @property
    def needs_attention(self) -> bool:
        """An open regression that a commit may have caused."""
        return self.change.regression and self.status == "open" and not self.blame.clears_commit

    def accompanies(self, other: "Finding") -> bool:
        """Whether it is an open rise in memory or start-up that came with that open slowdown."""
        own, others = self.change.series, other.change.series
        return (
            own.metric in FLOORS
            and others.metric in TRAINING
            and (own.key, self.commit.sha) == (others.key, other.commit.sha)
            and self.needs_attention
            and other.needs_attention
        )

    @property
    def to_confirm(self) -> tuple[str, str] | None:
        """The base and head whose comparison would settle it, if it needs that."""
        change = self.change
        # A follow-up compares two points, and leaves the commits between them to be searched.
        settled = self.settlement and not (self.settlement.follow_up and self.confirmed)
        if settled or self.status != "open" or not mark_matching.can_be_settled(change):
            return None
        to_bisect = self.needs_attention and self.unmeasured and not change.start
        return (change.foot.sha, change.first.sha) if change.provisional or to_bisect else None


@dataclass(frozen=True)
class Record:
    """What the store holds beside the series."""

    position: Mapping[str, int]
    commits: Mapping[str, Commit]
    environments: Mapping[str, Environment]
    controls: Sequence[Control]
    marks: Sequence[Mark]
    settlements: Sequence[Settlement]
    notices: Sequence[Notice]


def findings_of(
    changes: Sequence[Change],
    evidence_runs: Sequence[EvidenceRuns],
    record: Record,
    threshold: float,
) -> list[Finding]:
    """Those that need attention first, by what is left, and the others in the order of `changes`.

    A large threshold hides findings only here, so that a small repair still counts.
    """
    marks = mark_matching.marks_of(changes, record.marks, record.position)
    findings = [_finding(*each, record) for each in zip(changes, evidence_runs, marks, strict=True)]
    # Drop a refuted flag, unless a version changed too: the comparison used one for both sides.
    standing = [f for f in findings if not _is_refuted(f) or f.blame.versions]
    shown = [
        finding
        for finding in _with_fixes(standing, threshold)
        if threshold <= DEFAULT_THRESHOLD or finding.change.reaches(threshold)
    ]
    return sorted(shown, key=_urgency)


def _urgency(finding: Finding) -> tuple[float, ...]:
    if not finding.needs_attention:
        return 1, not finding.change.regression
    return 0, finding.change.series.metric in FLOORS, -(finding.time_ratio_left or math.inf)


def _is_refuted(finding: Finding) -> bool:
    """A new level that lasts, although the commits do not differ, is the machine's and stays."""
    settlement, change = finding.settlement, finding.change
    if not settlement or finding.confirmed:
        return False
    if change.provisional:
        return True
    # A follow-up was made because the runs until then left doubt. Only later ones can remove it.
    launches = change.series.columns.launches
    latest = launches.started[launches.points >= change.new.start].max()
    return settlement.follow_up and bool(latest < settlement.made.timestamp())


def _finding(
    change: Change, evidence_runs: EvidenceRuns, mark: Mark | None, record: Record
) -> Finding:
    position, environments = record.position, record.environments
    settlement = mark_matching.settlement_of(change, record.settlements, position)
    reproduced = mark_matching.agrees(settlement, change) if settlement else None
    drift = control_drift(change, evidence_runs, record.controls)
    blame = assign_blame(change, Evidence(evidence_runs, environments, drift, reproduced))
    culprit = settlement.culprit if settlement and reproduced and not change.start else None
    place = "dependencies", change.first.sha, change.series.machine
    notes = [
        f"{notice.text}."
        for notice in record.notices
        if (notice.kind, notice.sha, notice.machine) == place
        and change.series.probe in notice.probes
    ]
    if settlement and reproduced:
        notes += _size_notes(change, settlement)
    between = max(0, position[change.first.sha] - position[change.last.sha] - 1)
    return Finding(
        dataclasses.replace(
            change, provisional=change.provisional and not reproduced, notes=(*change.notes, *notes)
        ),
        culprit or record.commits[change.first.sha],
        0 if culprit else between,
        environment_differences(
            environments[change.foot.run_id], environments[change.first.run_id]
        ),
        blame,
        mark if mark and mark.state != "open" else None,
        settlement,
        reopening=mark if mark and mark.state == "open" else None,
    )


def _size_notes(change: Change, settlement: Settlement) -> list[str]:
    """The levels and the comparison stand side by side, so say why their sizes differ."""
    ratio = change.levels_time_ratio or 1
    by_levels, in_pairs = describe_ratio(ratio), describe_ratio(settlement.ratio)
    if by_levels == in_pairs:
        return []
    note = (
        f"The levels are medians of separate launches, by which it is {by_levels}. Measured in "
        f"pairs, which cancels the machine's drift, it is {in_pairs}."
    )
    if max(abs(math.log(bound)) for bound in settlement.interval) < MOST * abs(math.log(ratio)):
        note += " The rest came from the machine or the software."
    return [note]


def _with_fixes(findings: Sequence[Finding], threshold: float) -> list[Finding]:
    stretches: dict[tuple[int, int], list[int]] = defaultdict(list)
    for number, finding in enumerate(findings):
        if not finding.change.floor:
            stretches[id(finding.change.series), finding.change.stretch].append(number)
    fixed = list(findings)
    for numbers in stretches.values():
        numbers.sort(key=lambda number: findings[number].change.new.start)
        in_order = [findings[number] for number in numbers]
        for index, (number, finding) in enumerate(zip(numbers, in_order, strict=True)):
            if finding.change.regression:
                fixed[number] = _after_repairs(finding, in_order[index + 1 :], threshold)
    return fixed


def _after_repairs(regression: Finding, later: Sequence[Finding], threshold: float) -> Finding:
    """A faster machine does not fix slow code, nor faster code a slow machine.

    An improvement counts against the latest regression first, so that it is counted once.
    """
    left = _slowdown(regression.change.time_ratio)
    if left is None:  # To or from zero, where only the levels can tell.
        back = (f for f in later if _is_back(f.change, regression.change, threshold))
        return dataclasses.replace(regression, fix=next(back, None))
    allowed = min(left / 2, max(math.log1p(threshold), LEFT_OVER * left))
    # Levels are noisy, so a later regression and its fix do not cancel exactly.
    least, repair, margin = left, None, math.log1p(min(threshold, DEFAULT_THRESHOLD))
    # A comparison may have found more than the levels show, and a repair can only restore those.
    by_levels, half = _slowdown(regression.change.levels_time_ratio) or left, left / 2
    for finding in later:
        unknown = "unknown" in (finding.blame.moved, regression.blame.moved)
        if unknown or finding.blame.clears_commit == regression.blame.clears_commit:
            left += _slowdown(finding.change.time_ratio) or 0.0
            by_levels += _slowdown(finding.change.levels_time_ratio) or 0.0
            if left <= allowed or (by_levels <= allowed and left <= half):
                return dataclasses.replace(regression, fix=finding)
            if left < least - margin:
                least, repair = left, (finding, math.exp(left))
    return dataclasses.replace(regression, repair=repair)


def _slowdown(ratio: float | None) -> float | None:
    return math.log(ratio) if ratio and ratio > 0 else None


def _is_back(later: Change, regression: Change, threshold: float) -> bool:
    worse = math.copysign(1.0, regression.after - regression.before)
    return worse * (later.after - regression.before) <= threshold * abs(regression.before)
