"""Settle a flagged change by measuring its two sides in turns, and the commits between them."""

from collections.abc import Callable
from datetime import UTC, datetime

from pacekeeper.analysis.findings import Finding
from pacekeeper.analysis.verdicts import Verdict
from pacekeeper.collectors.bisect import Bisection, Bisector
from pacekeeper.collectors.compare import compare
from pacekeeper.collectors.pairs import Pairs
from pacekeeper.collectors.probe import Probe
from pacekeeper.collectors.sides import Rig, Side
from pacekeeper.marks import Settlement


def settle(
    rig: Rig,
    probe: Probe,
    finding: Finding,
    threshold: float,
    budget: float | None,
    tell: Callable[[str], None],
) -> Bisection:
    """Stores the verdict, unless it is unsure. Raises SideFailed and TooLittleTime."""
    assert finding.to_confirm
    base, head = (rig.repository.commits(sha)[0] for sha in finding.to_confirm)
    if finding.unmeasured and not finding.change.start:
        wanted: Verdict = "slower" if finding.change.regression else "faster"
        found = Bisector(rig, probe, threshold, budget, tell).run(base, head, wanted)
    else:
        with Side(rig, probe, base) as one, Side(rig, probe, head) as two:
            ends, _ = compare(Pairs(rig, tell), one, two, threshold, budget, tell)
        found = Bisection(ends, base, head)
    series, estimate = finding.change.series, found.ends.estimate
    # As its run has it, which is without secrets.
    culprit = found.confirmation.head[-1].commit if found.culprit and found.confirmation else None
    if found.ends.verdict != "unsure":
        settlement = Settlement(
            probe=series.probe,
            params=series.params,
            machine=series.machine,
            base=base.sha,
            head=head.sha,
            verdict=found.ends.verdict,
            ratio=estimate.ratio,
            interval=(estimate.low, estimate.high),
            culprit=culprit,
            made=datetime.now(UTC),
        )
        rig.journal.add_settlement(settlement)
    return found
