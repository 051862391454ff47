"""Findings: the headline over them, a card for one, and a table of many."""

from collections.abc import Sequence
from operator import itemgetter

from markupsafe import Markup

from pacekeeper.analysis.regressions.cost import HOURS
from pacekeeper.analysis.regressions.findings import Finding
from pacekeeper.app.dashboard.views import health, labels, proofs
from pacekeeper.app.dashboard.views.causes import check_result, source_line
from pacekeeper.app.dashboard.views.links import PageLinks
from pacekeeper.app.dashboard.views.markup import button, folded, join, link, prose, tag
from pacekeeper.app.dashboard.views.tables import Cell, Table
from pacekeeper.app.render import phrases, wording
from pacekeeper.app.services.probe_filter import is_control
from pacekeeper.app.services.snapshot import Snapshot, family_of, sides_of
from pacekeeper.app.services.suggestions import collecting_history
from pacekeeper.metrics import CHECKED, LEARNING_PARAMETERS
from pacekeeper.run import short_sha
from pacekeeper.units import counted

# The worst regressions get a card each, and the others a row.
MOST_CARDS = 5
_SHOWN_DOUBTS = 3


def open_regressions(snapshot: Snapshot) -> list[Finding]:
    """Worst first. A rise in memory or start-up that came with a slowdown counts with that."""
    found = [finding for finding in snapshot.overview.findings if finding.needs_attention]
    return [finding for finding in found if not any(map(finding.accompanies, found))]


def headline(snapshot: Snapshot) -> Markup:
    overview, count = snapshot.overview, len(open_regressions(snapshot))
    measured = len(overview.measured)
    doubts, latest = (
        [tag("p", prose(text)) for text in health.doubts(snapshot)],
        snapshot.latest_run,
    )
    calm = f"Nothing is flagged, with {counted(len(doubts), 'warning')}" if doubts else None
    title = counted(count, "open regression") if count else calm or "No open regression"
    scope = (
        f"{counted(measured, 'measured commit')} of {overview.branch}, "
        f"on {counted(len({series.machine for series in overview.series}), 'machine')}."
    )
    scope += f" The latest run is from {latest:%Y-%m-%d %H:%M} UTC." if latest else ""
    if measured < 2 and not count:
        more = health.suggestion(collecting_history(snapshot), "A trend takes several commits.")
        return join(tag("h1", "Nothing to compare yet"), tag("p.quiet", scope), more)
    cleared = sum(
        f.change.regression and f.status == "open" and f.blame.clears_commit
        for f in overview.findings
    )
    also = f"Listed below: {counted(cleared, 'slowdown')} of a machine or its software."
    rest = doubts[_SHOWN_DOUBTS:]
    warnings = (
        doubts[:_SHOWN_DOUBTS],
        folded(counted(len(rest), "more warning"), rest) if rest else None,
    )
    return join(
        tag("h1", title),
        tag("p.quiet", scope),
        tag("p", also) if cleared else None,
        tag("div.advice.warning", warnings) if doubts else None,
    )


def card(snapshot: Snapshot, links: PageLinks, finding: Finding, brief: bool = False) -> Markup:
    """A brief one stands above its own diff, which names the causes."""
    change, series = finding.change, finding.change.series
    when = f"after creeping from {short_sha(change.start.sha)} to " if change.start else "since "
    subject = finding.commit.subject
    since = when, labels.commit(snapshot, finding.commit.sha, subject and f'"{subject}"')
    facts = [
        labels.machine(snapshot, series.machine),
        tag("span", wording.describe_first_levels(finding)),
    ]
    beside = wording.describe_beside(finding, snapshot.overview.findings)
    details = wording.details(finding, proven=bool(snapshot.proof_of(finding)))
    actions = (links.diff_of(finding), "See the diff"), (links.trend_of(finding), "See the trend")
    return tag(
        "article.finding",
        tag("p.title", labels.size_badge(finding), " ", tag("b", family_of(series)), " ", since),
        tag("p.facts", facts),
        None if brief and not _is_proven_inside(snapshot, finding) else _cause(snapshot, finding),
        join(tag("p", text) for text in beside),
        tag("p", wording.describe_cost(finding)),
        tag("p.quiet", prose(" ".join(map(_sentence, details[1:])), *_users_texts(finding))),
        None if brief else tag("p.actions", (button(*action) for action in actions)),
    )


def _users_texts(finding: Finding) -> list[str]:
    later = finding.fix, finding.repair and finding.repair[0]
    notes = (mark.note for mark in (finding.mark, finding.reopening) if mark)
    return [*(each.commit.subject for each in later if each), *notes]


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _is_proven_inside(snapshot: Snapshot, finding: Finding) -> bool:
    """Whether its proof is of commits between its two sides, whose diff does not show it."""
    proof = snapshot.proof_of(finding)
    return bool(proof and (proof.base, proof.head) != tuple(sides_of(finding)))


def _cause(snapshot: Snapshot, finding: Finding) -> Markup | None:
    report, metric = snapshot.explanation(finding), finding.change.series.metric
    if report and metric in CHECKED:
        name = "learning" if metric == LEARNING_PARAMETERS else metric
        return join(check_result(c) for c in report.checks if c.name == name and not c.ok)
    if proof := snapshot.proof_of(finding):
        return proofs.proof(proof, folded_patch=True)
    if not report or not report.causes or report.extra < 0:
        return None
    cause = report.causes[0]
    lead = "" if report.verdict == "slower" else "Possible cause: "
    said = tag("p", lead, tag("b", cause.summary), f": {phrases.cost(cause, report)} a step")
    return join(said, source_line(cause.location.source, phrases.edit(cause)))


def tables_below_cards(snapshot: Snapshot, links: PageLinks, cards: int) -> dict[str, Table]:
    """Those that have rows, by what a row is called."""
    counted_open = open_regressions(snapshot)
    rest, listed = counted_open[cards:], set(map(id, counted_open))
    others = [finding for finding in snapshot.overview.findings if id(finding) not in listed]
    # The one that was just marked comes first.
    marked = [f for _, f in sorted(((f.mark.made, f) for f in others if f.mark), key=itemgetter(0))]
    others = [each for each in others if not each.mark and not is_control(each.change.series)]
    tables = {
        "more open regression": table(snapshot, links, rest, "regressions"),
        "marked change": table(snapshot, links, marked[::-1], "marked-changes"),
        "failed run": health.failures(snapshot, links),
        "other change": table(snapshot, links, others, "changes"),
    }
    return {noun: each for noun, each in tables.items() if each.rows}


def table(snapshot: Snapshot, links: PageLinks, findings: Sequence[Finding], name: str) -> Table:
    cost_titles = [f"Hours per {HOURS:,}", "Their cost"][: 1 + snapshot.has_prices]

    def row(finding: Finding) -> list[str | Cell]:
        change, commit, cost = finding.change, finding.commit, finding.cost
        name, address = family_of(change.series), links.card_of(finding)
        costs = [cost.gpu_hours or cost.hours, cost.money] if cost else [None, None]
        del costs[len(cost_titles) :]
        return [
            Cell(link(address, labels.size_badge(finding)), wording.describe_size_left(finding)),
            Cell(link(links.trend_of(finding), name), name),
            labels.metric(change.series.metric),
            Cell(
                labels.commit(snapshot, commit.sha, commit.subject),
                f"{commit.sha} {commit.subject}",
            ),
            labels.machine_cell(snapshot, change.series.machine),
            finding.blame.moved,
            *(Cell(wording.two_digits(value) if value else "", value) for value in costs),
            _standing(finding),
        ]

    header = ("Change", "Probe", "Metric", "Commit", "Machine", "Moved", *cost_titles, "Status")
    return Table(name, header, [row(finding) for finding in findings])


def _standing(finding: Finding) -> str:
    if finding.status == "fixed" and finding.fix:
        return f"fixed by {finding.fix.commit.short_sha}"
    if finding.status != "open":
        note = finding.mark.note if finding.mark else ""
        return f"{finding.status}: {note}" if note else finding.status
    if finding.reopening and finding.reopening.note:
        return f"reopened: {finding.reopening.note}"
    if finding.blame.clears_commit:
        return "not the commit's doing"
    return "provisional" if finding.change.provisional else "open" * finding.change.regression
