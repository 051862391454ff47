"""Why do two commits, or two machines, differ?"""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from pacekeeper.analysis.causes.sides import profiled_run
from pacekeeper.analysis.comparison.compare import Comparison
from pacekeeper.analysis.comparison.metric_pairs import shared_figures
from pacekeeper.analysis.comparison.run_differences import run_differences
from pacekeeper.analysis.comparison.stored_runs import is_comparable
from pacekeeper.analysis.runs.step_times import step_times
from pacekeeper.app.dashboard import controls
from pacekeeper.app.dashboard.charts import steps
from pacekeeper.app.dashboard.charts.style import NEUTRAL
from pacekeeper.app.dashboard.pages.overview import cards
from pacekeeper.app.dashboard.views import causes, diff_sides, findings, labels, proofs
from pacekeeper.app.dashboard.views.markup import button, tag
from pacekeeper.app.dashboard.views.tables import Cell, Table
from pacekeeper.app.dashboard.visit import Visit
from pacekeeper.app.render import phrases
from pacekeeper.app.services.probe_filter import is_control
from pacekeeper.app.services.snapshot import Snapshot, family_of, sides_of
from pacekeeper.run import Commit, Run
from pacekeeper.units import counted

_SHOWN_COMMITS, _SHOWN_FIGURES, _SHOWN_DIFFERENCES = 20, 25, 30


def draw(visit: Visit) -> None:
    snapshot = visit.snapshot
    probe, machine, other = map(controls.asked, ("probe", "machine", "head_machine"))
    if other and not machine:
        machine = next((name for name in snapshot.machines if name != other), other)
    by_machine = bool(other) and other != machine
    revisions = _revisions(snapshot, probe, machine, other if by_machine else None)
    controls.pin(base=revisions[0], head=revisions[1], machine=machine)
    probe_column = _pickers(snapshot, revisions, machine, other)
    shas = [snapshot.resolve(revision) if revision else None for revision in revisions]
    names = machine, other or machine
    sides = [snapshot.side(sha, name, by_machine) for sha, name in zip(shas, names, strict=True)]
    with probe_column:
        shared = sorted({run.probe for run in sides[0]} & {run.probe for run in sides[1]})
        controls.choose("Probe", "probe", {"": "All"} | {p: p for p in shared}, probe or "")
    base, head = ([run for run in side if probe in (None, run.probe)] for side in sides)
    if by_machine:
        controls.html(diff_sides.between_machines(snapshot, visit.links, shas, names, probe))
    elif shas[0] == shas[1] or None in shas:
        controls.html(diff_sides.one_commit(snapshot, shas))
        return
    elif not _between_commits(visit, shas, probe, machine):
        return
    comparisons = snapshot.compare(base, head)
    for number, comparison in enumerate(comparisons):
        draw_comparison(visit, comparison, f"-{number + 1}" if number else "")
    if not _figures(snapshot, base, head, by_machine, bool(comparisons)) and not comparisons:
        controls.html(diff_sides.nothing_shared(snapshot, None if by_machine else shas[0], head))
    if shas[0] and shas[1] and (between := snapshot.commits_between(shas[0], shas[1])):
        _commits(snapshot, between)


def _between_commits(
    visit: Visit, shas: Sequence[str | None], probe: str | None, machine: str | None
) -> bool:
    """What is flagged there, and what either side lacks. Returns whether both have runs."""
    snapshot = visit.snapshot
    flagged = [
        finding
        for finding in snapshot.overview.findings
        if list(sides_of(finding)) == shas
        and (
            probe == finding.change.series.probe if probe else not is_control(finding.change.series)
        )
        and machine in (None, finding.change.series.machine)
    ]
    flagged.sort(key=lambda finding: family_of(finding.change.series) != controls.asked("variant"))
    cards(visit, flagged)
    out_of_memory = snapshot.out_of_memory(shas, probe, machine)
    for report in out_of_memory:
        controls.html(causes.verdict(report, labels.legend(snapshot, [report.head.machine or ""])))
    if out_of_memory and not any(map(is_comparable, snapshot.runs_at(shas[1]))):
        return False
    lacks = [diff_sides.lack(snapshot, sha, probe, machine) for sha in shas if sha]
    if any(lacks):
        controls.html(lacks)
    return not any(lacks)


def _revisions(
    snapshot: Snapshot, probe: str | None, machine: str | None, other: str | None
) -> tuple[str, str]:
    """By default the worst regression's sides, or else the latest two commits."""
    base, head = controls.asked("base"), controls.asked("head")
    # Two clicks on a chart, in either order.
    if len(clicked := st.query_params.get_all("between")) == 2 and not base:
        base, head = sorted(clicked, key=lambda sha: snapshot.position.get(sha, -1))
    if machine and other:
        one = head or base or snapshot.latest_shared(machine, other, probe) or ""
        return base or one, one
    urgent = [
        finding
        for finding in findings.open_regressions(snapshot)
        if probe in (None, finding.change.series.probe)
        and machine in (None, finding.change.series.machine)
    ]
    usual = sides_of(urgent[0]) if urgent and not base else snapshot.latest_pair(probe, machine)
    return base or usual[0], head or usual[1]


def _pickers(
    snapshot: Snapshot, revisions: tuple[str, str], machine: str | None, other: str | None
) -> DeltaGenerator:
    """Returns the place for the choice of probe, whose options depend on these."""
    commits = {"": "No commit"} if "" in revisions else {}
    commits |= controls.commit_options(snapshot, *revisions, snapshot.overview.branch)
    sides, machines = ("base", "head"), {name: name for name in snapshot.machines}
    for column, side, revision in zip(st.columns(2), sides, revisions, strict=True):
        with column:
            label = f"{side.capitalize()}: hash, branch or tag"
            controls.choose(label, side, commits, revision, ["between"], typed=True)
    probe, own, heads = st.columns(3)
    # Commits that the reader did not choose make way for ones that these machines have.
    with own:
        controls.choose("Machine", "machine", {"": "Each"} | machines, machine or "", unpins=sides)
    with heads:
        options = {"": "The same"} | machines
        controls.choose("Head's machine", "head_machine", options, other or "", unpins=sides)
    return probe


def draw_comparison(visit: Visit, comparison: Comparison, key: str) -> None:
    snapshot, report = visit.snapshot, visit.snapshot.report(comparison)
    sides = {"base": comparison.base, "head": comparison.head}
    machines = [runs[-1].machine.name for runs in sides.values()]
    where = labels.legend(snapshot, machines)
    settling = snapshot.commands.settle(comparison.base[-1], comparison.head[-1])
    controls.html(
        causes.verdict(report, where, settling),
        causes.causes(report) if report.causes else None,
    )
    if report.proof:
        controls.html(proofs.proof(report.proof))
        controls.patch_download(report.proof, key)
    if comparison.head[-1].kind == "standard":
        _figures(snapshot, comparison.base, comparison.head, by_machine=False, explained=False)
        return
    colours = [labels.colour_of(snapshot, name) for name in machines]
    if machines[0] == machines[1]:
        colours[0] = NEUTRAL
    left, right = st.columns(2, gap="large")
    with left:
        parties = zip(sides, (report.base, report.head), strict=True)
        # A variant's name is too long for the chart's axis.
        names = (side if report.setting else f"{side} {party.name}" for side, party in parties)
        times = map(step_times, sides.values())
        controls.html(
            tag("h3", "Step times", tag("span.quiet", "each step, the middle half and the median"))
        )
        controls.chart(steps.distributions([*zip(names, colours, times, strict=True)]))
        addresses = (
            (
                visit.links.to("run", run=(profiled_run(runs) or runs[-1]).id),
                f"See the {side}'s run",
            )
            for side, runs in sides.items()
        )
        controls.html(tag("p.actions", (button(*address) for address in addresses)))
        _differences(report.differences, key)
    with right:
        if report.parts:
            controls.html(tag("h3", phrases.parts_title(report)))
            controls.chart(steps.waterfall(report))
        if report.figures:
            controls.table("Both profiles", causes.step_figures(report), key=key)
    if report.operators:
        controls.table("Operators and kernels that changed most", causes.operators(report), key=key)


def _differences(differences: Sequence[str], key: str) -> None:
    title = "What else differed"
    if differences:
        table = Table("differences", ("Base → head",), [[each] for each in differences])
        controls.table(title, table, _SHOWN_DIFFERENCES, key)
    else:
        nothing = "Nothing that was recorded of the hardware, software, settings or workload."
        controls.html(tag("h3", title), tag("p.quiet", nothing))


def _figures(
    snapshot: Snapshot, base: Sequence[Run], head: Sequence[Run], by_machine: bool, explained: bool
) -> bool:
    """A table for each pair of machines. Returns whether there was any."""
    pairs = [(base, head)]
    if not by_machine:
        names = dict.fromkeys(run.machine.name for run in head)
        pairs = [
            ([r for r in base if r.machine.name == n], [r for r in head if r.machine.name == n])
            for n in names
        ]
    shown = [(*pair, shared) for pair in pairs if (shared := shared_figures(*pair))]
    for number, (before, after, shared) in enumerate(shown):
        title = ["All figures", tag("span.quiet", "medians, without a verdict")]
        key = f"-{number + 1}" if number else ""
        first, second = (labels.machine(snapshot, s[-1].machine.name) for s in (before, after))
        if by_machine or not explained:
            controls.html(tag("h2", [first, " → ", second] if by_machine else ["On ", first]))
        elif len(shown) > 1:
            title.append(tag("span.quiet", first))
        if not explained:
            alike = (
                [r for r in side if r.probe == shared[0].probe][-1] for side in (before, after)
            )
            _differences(run_differences(*alike), key)
        controls.table(
            title, causes.all_figures(shared), None if by_machine else _SHOWN_FIGURES, key
        )
    return bool(shown)


def _commits(snapshot: Snapshot, commits: Sequence[Commit]) -> None:
    rows: list[list[str | Cell]] = [
        [
            Cell(labels.commit(snapshot, commit.sha, ""), commit.sha),
            commit.subject,
            f"{commit.date:%Y-%m-%d}",
        ]
        for commit in commits
    ]
    table = Table("commits", ("Commit", "Subject", "Date"), rows)
    controls.table(f"{counted(len(rows), 'commit')} from base to head", table, _SHOWN_COMMITS)
