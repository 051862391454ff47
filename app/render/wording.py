"""Runs and findings as a colleague would say them, for the terminal and the dashboard alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pacekeeper.marks import Settlement
from pacekeeper.metrics import (
    COPY_BANDWIDTHS,
    LEARNING_PARAMETERS,
    METRICS,
    PEAK_MEMORY,
    STEP_TIME,
    THROUGHPUT,
    TIME_TO_FIRST_STEP,
    TOKEN_THROUGHPUT,
    label_of,
)
from pacekeeper.run import Commit, Params, Run, short_sha
from pacekeeper.units import counted, describe_params, describe_ratio, quantity

if TYPE_CHECKING:  # `collect` words its runs without loading DuckDB and NumPy.
    from pacekeeper.analysis.history.idle_machines import Silence
    from pacekeeper.analysis.regressions.changes import Change
    from pacekeeper.analysis.regressions.cost import Cost
    from pacekeeper.analysis.regressions.findings import Finding
    from pacekeeper.analysis.regressions.renamed_series import Succession
    from pacekeeper.analysis.regressions.series_breaks import Notice
    from pacekeeper.series import Series

_SHOWN_DIFFERENCES = 6
_SHOWN_PROBES = 4
_CAUSES = {
    "code": "Caused by the code",
    "software": "Caused by the software",
    "machine": "Caused by the machine",
    "unknown": "The cause is unknown",
}
_CHECK_WORDS = {
    PEAK_MEMORY: ("smaller in memory", "larger in memory"),
    TIME_TO_FIRST_STEP: ("faster to start", "slower to start"),
}
_RUN_FIGURES = {
    STEP_TIME: "{}/step",
    THROUGHPUT: "{}",
    TOKEN_THROUGHPUT: "{}",
    PEAK_MEMORY: "peak {}",
    "pause_time": "{} of evaluation not counted",
}


def series_name(probe: str, params: Params) -> str:
    return f"{probe} ({describe_params(params)})" if params else probe


def describe_run(run: Run) -> str:
    found = run.measurement
    if found.failure:
        return f"FAILED ({found.failure.kind})"
    if run.kind == "standard":
        return counted(len(found.results), "figure")
    results = {result.metric: result for result in found.results}
    figures = ", ".join(
        form.format(quantity(results[metric].value, results[metric].unit))
        for metric, form in _RUN_FIGURES.items()
        if metric in results
    )
    return f"{figures}, on {len(found.ranks):,} ranks" if found.ranks else figures


def describe_time_change(ratio: float, low: float, high: float) -> str:
    """With signs, as "+1.2% in time (-0.4% to +2.8%)"."""
    return f"{ratio - 1:+.1%} in time ({low - 1:+.1%} to {high - 1:+.1%})"


def describe_size(change: "Change", ratio: float | None = None) -> str:
    """In time for the same work: half the throughput is 2 times slower."""
    if change.floor:
        return "under its floor"
    series, ratio = change.series, ratio or change.time_ratio
    if series.metric == LEARNING_PARAMETERS:
        stopped = "mostly frozen" if change.after else "not learning"
        return stopped if change.regression else "learning again"
    is_speed = series.metric in METRICS or "s" in series.unit.split("/")
    word = (("faster", "slower") if is_speed else ("better", "worse"))[change.regression]
    if series.metric in _CHECK_WORDS:
        word = _CHECK_WORDS[series.metric][change.regression]
    if ratio is None or ratio < 0:
        return word
    if series.metric in COPY_BANDWIDTHS:
        word += " at copying"
    return describe_ratio(ratio, word=word)


def describe_size_left(finding: "Finding") -> str:
    """As `describe_size`, but of what a partial repair has left."""
    if not finding.repair:
        return describe_size(finding.change)
    return f"still {describe_size(finding.change, finding.time_ratio_left)}"


def describe_cost(finding: "Finding") -> str:
    if not (cost := finding.cost):
        return ""
    return f"Each {cost.per_hours:,} hours of training now take {describe_hours(cost, 'more ')}."


def describe_hours(cost: "Cost", qualifier: str = "") -> str:
    """With their price. A saving is given by its size, without the sign."""
    text = f"{two_digits(abs(cost.hours))} {qualifier}hours"
    if cost.gpu_hours is not None:
        text = f"{two_digits(abs(cost.gpu_hours))} {qualifier}GPU hours"
    if cost.money is not None:
        money = two_digits(abs(cost.money))
        text += f", which cost {money} at a price of {cost.price_per_hour:g} an hour"
    return text


def two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.12g}"


def headline(finding: "Finding") -> str:
    change, commit = finding.change, finding.commit
    name = series_name(change.series.probe, change.series.params)
    status = "" if finding.status == "open" else f"[{finding.status}] "
    opening = f"{status}{name} {'was' if finding.fix else 'is'} {describe_size_left(finding)}"
    if finding.blame.clears_commit:
        return (
            f"{opening} because of the {finding.blame.moved}, not a commit "
            f"(first seen at {commit.short_sha})"
        )
    if change.start:
        return f"{opening} after creeping from {short_sha(change.start.sha)} to {commit.short_sha}"
    return f"{opening} {'after' if finding.fix else 'since'} {named_commit(commit)}"


def named_commit(commit: Commit) -> str:
    """An imported commit may have no subject."""
    return f'{commit.short_sha} "{commit.subject}"' if commit.subject else commit.short_sha


def describe_levels(change: "Change") -> str:
    values = " → ".join(quantity(v, change.series.unit) for v in (change.before, change.after))
    if change.floor:
        values = f"{change.after:.1%}, against a floor of {100 * change.floor:g}%"
    return f"{label_of(change.series.metric)} {values}"


def describe_beside(finding: "Finding", others: Sequence["Finding"]) -> list[str]:
    beside = (each.change for each in others if each.accompanies(finding))
    return [f"At the same commit: {describe_levels(change)}." for change in beside]


def describe_first_levels(finding: "Finding") -> str:
    """They stand beside the size of what is left, which a repair may have changed."""
    return describe_levels(finding.change) + " at first" * bool(finding.repair)


def details(finding: "Finding", proven: bool = False) -> list[str]:
    """With a proof, the guesses at what moved and at the commit are left out."""
    change, blame = finding.change, finding.blame
    lines = [f"{describe_first_levels(finding)}, on {change.series.machine}", *change.notes]
    # Another tool's history has no control runs, and none can be added to it.
    if not proven and not change.floor and not (change.imported and blame.moved == "unknown"):
        lines.append(f"{_CAUSES[blame.moved]}: {blame.reason}.")
    lines += _status_lines(finding)
    if finding.unmeasured and not (proven or blame.clears_commit or change.start):
        lines.append(
            f"Any of the {finding.unmeasured + 1} commits in {short_sha(change.last.sha)}.."
            f"{short_sha(change.first.sha)} may be the cause; only the last has a value."
        )
    if differences := [each for each in finding.differences if each not in blame.named_versions]:
        more = len(differences) - _SHOWN_DIFFERENCES
        rest = f"; and {more} more" if more > 0 else ""
        lines.append(f"Also different: {'; '.join(differences[:_SHOWN_DIFFERENCES])}{rest}")
    return lines


def _status_lines(finding: "Finding") -> list[str]:
    lines = []
    if finding.change.provisional:
        advice = finding.confirming_command and f" `{finding.confirming_command}` settles it."
        lines.append(f"Provisional: only a few commits show the new level so far.{advice}")
    if finding.confirmed and (settlement := finding.settlement):
        lines.append(f"Confirmed: {_measured(settlement)}.")
    if fix := finding.fix:
        sha, doubt = fix.commit.short_sha, " (provisional)" if fix.change.provisional else ""
        if fix.blame.clears_commit or finding.blame.clears_commit:
            lines.append(f"Recovered from {sha} on{doubt}.")
        else:
            lines.append(f"Fixed by {named_commit(fix.commit)}{doubt}.")
    if finding.repair:
        size, commit = describe_size(finding.change), named_commit(finding.repair[0].commit)
        lines.append(f"It was {size} at first, and partly recovered at {commit}.")
    if mark := finding.mark or finding.reopening:
        done = "Reopened" if mark.state == "open" else f"Marked as {mark.state}"
        lines.append(f"{done} on {mark.made:%Y-%m-%d}{f': {mark.note}' if mark.note else '.'}")
    return lines


def describe_follow_up(settlement: Settlement) -> str:
    outcome = {"same": "Not the code", "unsure": "Not settled"}.get(settlement.verdict, "Confirmed")
    sides = f"{short_sha(settlement.head)} against {short_sha(settlement.base)}"
    return f"{outcome}: {settlement.probe} at {sides}, {_measured(settlement)}."


def _measured(settlement: Settlement) -> str:
    method = f", from {settlement.method}" if settlement.method else ""
    return describe_time_change(settlement.ratio, *settlement.interval) + method


def describe_silence(silence: "Silence") -> str:
    """What follows the machine's name."""
    behind = counted(silence.behind, "commit")
    return f"has sent no run since {silence.latest:%Y-%m-%d}, and is {behind} behind."


def describe_notice(notice: "Notice") -> str:
    more = len(notice.probes) - _SHOWN_PROBES
    probes = ", ".join(notice.probes[:_SHOWN_PROBES]) + (f" and {more} more" if more > 0 else "")
    kind = "Break" if notice.kind == "break" else "Note"
    return f"{kind} at {short_sha(notice.sha)}, for {probes} on {notice.machine}: {notice.text}."


def describe_succession(succession: "Succession") -> str:
    old, new = succession.old, succession.new
    names = [series_name(series.probe, series.params) for series in (old, new)]
    if old.metric != new.metric:
        names = [f"{name}, {s.metric}," for name, s in zip(names, (old, new), strict=True)]
    levels = " → ".join(quantity(v, new.unit) for v in (succession.before, succession.after))
    return (
        f"the series {names[0]} ended and {names[1]} began, and their sizes differ: "
        f"{label_of(new.metric)} {levels}. If only the name changed, it is "
        f"{describe_ratio(succession.time_ratio)}"
    )


def describe_noise(series: "Series", noise: float) -> str:
    name = series_name(series.probe, series.params)
    name += "" if series.metric in METRICS else f", {series.metric},"
    advice = (
        " Collecting with `--repeat 3` reduces it, and `compare` gives a verdict on two commits."
    )
    return (
        f"{name} on {series.machine} varies by {noise:.0%} from one commit to the next, which can "
        f"hide even a large change.{'' if series.imported else advice}"
    )
