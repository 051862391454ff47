"""What happened in one run?"""

from collections.abc import Sequence

import streamlit as st

from pacekeeper.analysis.diagnosis.diagnosing import diagnose
from pacekeeper.analysis.runs.step_times import ranks_beside, timeline_of
from pacekeeper.app.dashboard import controls, forgetting
from pacekeeper.app.dashboard.charts import steps as charts
from pacekeeper.app.dashboard.views import health, labels, run_details
from pacekeeper.app.dashboard.views import ranks as rank_views
from pacekeeper.app.dashboard.views.diagnosis import diagnosis_view
from pacekeeper.app.dashboard.views.markup import advice, folded, paragraphs, prose, tag
from pacekeeper.app.dashboard.views.tables import as_csv
from pacekeeper.app.dashboard.visit import Visit
from pacekeeper.app.render import wording
from pacekeeper.app.services.snapshot import Snapshot
from pacekeeper.app.services.suggestions import collecting_commit
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Measurement, Run, Steps, short_sha
from pacekeeper.units import counted, describe_params, quantity

_NO_COMMIT = "none"
_SHOWN_ROWS, _SHOWN_FIGURES = 10, 40


def draw(visit: Visit) -> None:
    if not forgetting.shows_forgotten(visit) and (chosen := _chosen(visit.snapshot)):
        _draw_run(visit, *chosen)


def _draw_run(visit: Visit, run: Run, siblings: Sequence[Run]) -> None:
    snapshot = visit.snapshot
    found, colour = run.measurement, labels.colour_of(snapshot, run.machine.name)
    _heading(snapshot, run)
    forgetting.forget_control(visit, run)
    if found.failure:
        output = tag("pre", found.failure.output) if found.failure.output else None
        failed = labels.badge(f"failed: {found.failure.kind}", "worse")
        first, _, rest = found.failure.message.partition("\n")
        controls.html(tag("p", failed, " ", first), paragraphs(rest), output)
    if diagnosis := diagnose(run):
        controls.html(diagnosis_view(diagnosis))
    if len({describe_params(result.params) for result in found.results}) == 1:
        controls.html(run_details.key_figures(run))
    elif found.results:
        controls.table("Figures", run_details.figures(run), _SHOWN_FIGURES)
    if found.steps and found.steps.index:
        _steps(found.steps, colour)
    if found.ranks:
        _ranks(found, colour)
    elif len(ranks := ranks_beside(run, siblings)) > 1:
        controls.html(tag("h3", "Ranks side by side"))
        controls.chart(charts.distributions([(f"rank {n}", colour, t) for n, t in ranks.items()]))
    if (run.command or run.kind == "standard") and not (_is_imported(run) or run.variant):
        where = tag("span.quiet", "in the repository's root, on the same kind of machine")
        controls.html(
            tag("h3", "To repeat it", where),
            tag("pre.command", snapshot.repeating(run)),
            (tag("p.quiet", prose(text)) for text in snapshot.commands.caveats(run)),
        )
    if run.kind == "project" and not found.failure and (found.profile or not _is_imported(run)):
        _profile(run)
    if (environment := run_details.environment(run)).rows:
        controls.table("Environment", environment)
    if (packages := run_details.packages(run)).rows:
        controls.titled(tag("h3", "Packages"), packages.name, packages.csv)
        controls.html(folded(counted(len(packages.rows), "package"), packages.html()))


def _is_imported(run: Run) -> bool:
    return run.origin == "import"


def _chosen(snapshot: Snapshot) -> tuple[Run, Sequence[Run]] | None:
    """The run, and all runs of its commit."""
    run_id, revision = controls.asked("run"), controls.asked("commit")
    if run := snapshot.run(run_id) if run_id else None:
        revision = run.commit.sha if run.commit else _NO_COMMIT
    known = snapshot.measured_line or list(snapshot.overview.commits)
    revision = revision or (known[-1] if known else _NO_COMMIT)
    left, right = st.columns([2, 3])
    with left:
        options = controls.commit_options(snapshot, revision) | {
            _NO_COMMIT: "Runs without a commit"
        }
        controls.choose(
            "Commit: hash, branch or tag", "commit", options, revision, ["run"], typed=True
        )
    if run_id and not run:
        raise PacekeeperError(f"This store has no run {run_id}. Choose a commit above.")
    sha = None if revision == _NO_COMMIT else snapshot.resolve(revision)
    if not (runs := snapshot.runs_at(sha)) and not run:
        if not sha:
            raise PacekeeperError("Every run has a commit. Choose one above.")
        lack = f"{short_sha(sha)} has no runs."
        controls.html(health.suggestion(collecting_commit(snapshot, sha), lack))
        return None
    run = run or max(
        runs, key=lambda each: (each.kind == "project", not each.variant, each.started)
    )
    controls.pin(run=run.id)
    with right:
        texts = {
            each.id: f"{each.probe}{' (failed)' if each.measurement.failure else ''} · "
            f"{each.machine.name} · {each.started:%Y-%m-%d %H:%M} · {each.id[-4:]}"
            + "".join(f" · {setting}" for setting in each.variant)
            for each in (*reversed(runs), run)
        }
        controls.choose("Run", "run", texts, run.id, ["commit"])
    return run, runs


def _heading(snapshot: Snapshot, run: Run) -> None:
    results = run.measurement.results
    alike = results and all(result.params == results[0].params for result in results)
    name = wording.series_name(run.probe, results[0].params if alike else {})
    commit = [" at ", labels.commit(snapshot, run.commit.sha)] if run.commit else None
    facts = [
        f"Started {run.started:%Y-%m-%d %H:%M} UTC",
        *([f"Took {quantity(run.seconds, 's')}"] if run.seconds else []),
        *([run.command[:1].upper() + run.command[1:]] if _is_imported(run) else []),
        *([f"With {', '.join(run.variant)}"] if run.variant else []),
        *([] if run.in_series and run.commit else ["Part of no series"]),
    ]
    controls.html(
        tag("h2", name, commit),
        tag("p.facts", labels.machine(snapshot, run.machine.name), (tag("span", f) for f in facts)),
        (tag("p.quiet", prose(note)) for note in run.measurement.notes),
    )


def _steps(steps: Steps, colour: str) -> None:
    timeline = timeline_of(steps)
    stalls = timeline.kinds.count("stall")
    marks = [
        f"median {quantity(timeline.median, 's')}",
        f"◆ {counted(stalls, 'stall')}" if stalls else "no stalls",
        *(["✚ evaluation or checkpoint"] if "paused" in steps.phase else []),
        *(["▲ off the scale"] if timeline.seconds.max() > charts.top_of(timeline) else []),
    ]
    title = f"Time per {'minibatch' if timeline.per_minibatch else 'step'}, in order"
    header = "step", "kind", "seconds", "minibatches", "samples", "tokens"
    numbers = [index + 1 for index in steps.index]
    columns = numbers, timeline.kinds, steps.seconds, steps.minibatches, steps.samples, steps.tokens
    controls.titled(
        tag("h3", title, (tag("span.quiet", mark) for mark in marks)),
        "steps",
        lambda: as_csv(header, zip(*columns, strict=True)),
    )
    controls.chart(charts.in_order(timeline, colour))


def _ranks(found: Measurement, colour: str) -> None:
    stragglers = sum(bool(rank.lag) for rank in found.ranks)
    marks = [counted(stragglers, "straggler") if stragglers else "no straggler named"]
    if any(rank.waiting is not None for rank in found.ranks):
        marks += ["solid: working", "pale: waiting in collectives"]
    table = rank_views.table(found)
    title = tag("h3", counted(len(found.ranks), "rank"), (tag("span.quiet", m) for m in marks))
    controls.titled(title, table.name, table.csv)
    controls.chart(charts.by_rank(found, colour))
    controls.html(table.html(_SHOWN_ROWS))


def _profile(run: Run) -> None:
    if not (profile := run.measurement.profile):
        text = (
            "This run has no profile, so a diff with it names no causes. A profile takes some 25 "
            "steps after the timed ones: repeat it without `--no-profile`, and with fewer "
            "`--steps` if the script is short."
        )
        if run.origin == "compare":
            text = "This run has no profile. A comparison profiles at most one pair of launches."
        controls.html(tag("h2", "Profile"), advice(text))
        return
    busy = (
        f", of which the GPU is busy for {quantity(profile.gpu_busy, 's')}"
        if profile.gpu_busy
        else ""
    )
    said = f"A step of {quantity(profile.step, 's')}{busy}."
    said += "" if _is_imported(run) else " It was taken after the timed steps."
    events = (
        f"{event.kind}, {counted(event.count, 'time')}: {event.reason}"
        for event in profile.compiler
    )
    controls.html(tag("h2", "Profile"), tag("p.quiet", said), (tag("p", text) for text in events))
    tables = {
        "Lines of your code": run_details.lines(profile),
        "Operators": run_details.operators(profile),
        "Kernels": run_details.kernels(profile),
        "Copies and waits": run_details.copies_and_waits(profile),
    }
    for title, table in tables.items():
        if table.rows:
            controls.table(title, table, _SHOWN_ROWS)
