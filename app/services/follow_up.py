"""After a collection, compare neighbouring commits whose difference the history cannot judge."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from pacekeeper import config
from pacekeeper.analysis.comparison.compare import basis_for, time_for
from pacekeeper.analysis.comparison.stored_runs import is_comparable
from pacekeeper.analysis.regressions.suspects import (
    Operators,
    OperatorsAt,
    Suspect,
    find_suspects,
    looks_level,
    operators_of,
)
from pacekeeper.app.render import wording
from pacekeeper.app.render.rerun_command import Commands
from pacekeeper.app.services.paired import PairedRequest, set_up
from pacekeeper.collectors.collect.plan import runs_of
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.paired.compare import TooLittleTime
from pacekeeper.collectors.paired.confirm import can_compare, settle_suspect
from pacekeeper.collectors.paired.side import PairedSetup, SideFailed
from pacekeeper.progress import SILENT, Progress
from pacekeeper.run import WHOLE_RUN, Machine, Run, runs_that_count, short_sha
from pacekeeper.series import Point, Series
from pacekeeper.series_key import SeriesKey
from pacekeeper.storage.journal.files import Journal
from pacekeeper.units import counted, describe_ratio


@dataclass(frozen=True)
class FollowUpRequest(PairedRequest[None]):
    """`variants` are the collected commits, oldest first."""

    kind = "follow-up"
    branch: str | None = None
    # No comparison is begun with fewer seconds left.
    least_seconds: float = 0.0

    def measure(self, setup: PairedSetup, progress: Progress) -> None:
        """Each verdict changes what the other commits look like, so suspects are found anew."""
        assert self.budget
        deadline, tried = time.monotonic() + self.budget, set[tuple[str, str]]()
        operators_at = functools.cache(functools.partial(_operators_at, setup.journal))
        while due := self._due(setup, tried, operators_at):
            (suspect, probe), left = due[0], deadline - time.monotonic()
            if left <= self.least_seconds:
                progress.note(
                    f"No time is left to follow up on {counted(len(due), 'more commit')}. The "
                    f"next would be: {self._command(suspect)}"
                )
                return
            tried.add((probe.name, suspect.first.sha))
            progress.countdown("Following up", left)
            progress.note(
                f"Following up: {probe.name} looks {describe_ratio(suspect.ratio)} at "
                f"{short_sha(suspect.first.sha)}, which may be noise."
            )
            # One comparison that stays unsure must not take the time of all the others.
            budget = left if len(due) == 1 else min(left, max(left / 2, 2 * self.least_seconds))
            try:
                settlement = settle_suspect(
                    setup, probe, suspect, self.threshold, budget, progress.note, self.turns
                )
            except TooLittleTime:
                progress.note("The follow-up's time ended before a verdict.")
            except SideFailed as error:
                progress.note(f"pacekeeper: {error}")
            else:
                progress.result(wording.describe_follow_up(settlement))

    def _command(self, suspect: Suspect) -> str:
        store = self.target.store
        like = _run_of(Journal(store), suspect.first)
        # Not the target's settings, which hold this call's options too.
        folder = self.target.root / self.target.config.folder
        commands = Commands.of(config.load(folder), store, folder)
        return commands.write("compare", *map(short_sha, _ends(suspect)), like=like)

    def _due(
        self, setup: PairedSetup, tried: set[tuple[str, str]], operators_at: OperatorsAt
    ) -> list[tuple[Suspect, Probe]]:
        from pacekeeper.app.services.regressions import read_overview  # It loads DuckDB.

        overview = read_overview(self.target.store, self.target.root, self.branch, self.threshold)
        collected = {variant.commit.sha for variant in self.variants}
        due = [
            (suspect, probe)
            for probe in self.target.probes
            for family in _families(overview.series, setup.series_names(probe, collected))
            for suspect in find_suspects(
                family,
                overview.findings,
                overview.settlements,
                collected,
                self.threshold,
                operators_at,
            )
            if (probe.name, suspect.first.sha) not in tried
            and can_compare(setup, probe, _ends(suspect), suspect.first.definition)
        ]
        return sorted(due, key=lambda each: -each[0].promise)


def follow_up(request: FollowUpRequest, machine: Machine, progress: Progress) -> None:
    """The database is opened only if the journal's runs of these commits show a step."""
    assert request.budget
    deadline = time.monotonic() + request.budget
    if all(looks_level(times, request.threshold) for times in _times(request, machine)):
        return
    with set_up(request.target, request.variants, SILENT) as setup:
        left = max(1e-3, deadline - time.monotonic())
        dataclasses.replace(request, budget=left).measure(setup, progress)


def _times(request: FollowUpRequest, machine: Machine) -> list[list[float]]:
    """For each probe, the time for its work at the collected commits and at the one before."""
    journal, tasks = Journal(request.target.store), request.target.tasks(request.variants)
    times: dict[str, list[float]] = {}
    for task in tasks:
        before = () if task.probe.name in times else task.commit.parents[:1]
        row = times.setdefault(task.probe.name, [])
        for sha in (*before, task.commit.sha):
            runs = filter(is_comparable, runs_that_count(runs_of(task, machine, journal, sha)))
            if found := [run.measurement for run in runs]:
                row.append(median(time_for(each, basis_for(each, each)) for each in found))
    return list(times.values())


def _run_of(journal: Journal, point: Point) -> Run | None:
    return next((run for run in journal.runs_at(point.sha) if run.id == point.run_id), None)


def _operators_at(journal: Journal, point: Point) -> Operators:
    run = _run_of(journal, point)
    return operators_of(run.measurement.profile if run else None)


def _families(every: Sequence[Series], names: set[tuple[str, str]]) -> list[list[Series]]:
    families: dict[SeriesKey, list[Series]] = {}
    for series in every:
        own = series.kind == "project" and (series.probe, series.machine) in names
        if own and not WHOLE_RUN.items() <= series.params.items():
            families.setdefault(series.key, []).append(series)
    return list(families.values())


def _ends(suspect: Suspect) -> tuple[str, str]:
    return suspect.last.sha, suspect.first.sha
