"""Runs and findings as a colleague would say them, for the terminal and the dashboard alike."""

from typing import TYPE_CHECKING

from pacekeeper.run import Params, Run
from pacekeeper.units import METRICS, counted, describe_params, quantity

if TYPE_CHECKING:  # `collect` words its runs without loading DuckDB and NumPy.
    from pacekeeper.analysis.changes import Change
    from pacekeeper.app.overview import Finding

_SHOWN_DIFFERENCES = 6
_RUN_FIGURES = {
    "step_time": "{}/step",
    "throughput": "{}",
    "token_throughput": "{}",
    "peak_memory": "peak {}",
    "pause_time": "{} apart",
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
    return ", ".join(
        form.format(quantity(results[metric].value, results[metric].unit))
        for metric, form in _RUN_FIGURES.items()
        if metric in results
    )


def describe_size(change: "Change") -> str:
    """In time for the same work: half the throughput is 2 times slower."""
    if change.floor:
        return "under its floor"
    ratio, word = change.time_ratio, "slower" if change.regression else "faster"
    if ratio is None:
        return word
    factor = max(ratio, 1 / ratio)
    if factor >= 2:
        return f"{factor:.1f}× {word}"
    return f"{100 * (factor - 1):.{1 if factor < 1.1 else 0}f}% {word}"


def headline(finding: "Finding") -> str:
    change, commit = finding.change, finding.commit
    name = series_name(change.series.probe, change.series.params)
    return f'{name} is {describe_size(change)} since {commit.sha[:7]} "{commit.subject}"'


def details(finding: "Finding") -> list[str]:
    change, series = finding.change, finding.change.series
    values = " → ".join(quantity(value, series.unit) for value in (change.before, change.after))
    if change.floor:
        values = f"{change.after:.1%}, against a floor of {100 * change.floor:g}%"
    lines = [f"{METRICS[series.metric].label} {values}, on {series.machine}", *change.notes]
    if change.provisional:
        lines.append("Provisional: few commits stand on the new level so far.")
    if finding.unmeasured:
        lines.append(
            f"Any of the {finding.unmeasured + 1} commits in {change.last.sha[:7]}.."
            f"{change.first.sha[:7]} may be the cause; only the last has a value."
        )
    if differences := finding.differences:
        more = len(differences) - _SHOWN_DIFFERENCES
        rest = f"; and {more} more" if more > 0 else ""
        lines.append(f"Also different: {'; '.join(differences[:_SHOWN_DIFFERENCES])}{rest}")
    return lines
