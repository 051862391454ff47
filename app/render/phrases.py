"""The sentences and cells of a comparison's report, shared by text, Markdown and pages."""

from pacekeeper.analysis.causes.explaining import Cause
from pacekeeper.analysis.causes.locating import Source
from pacekeeper.analysis.causes.tables import ComparedTotal, OperatorChange
from pacekeeper.analysis.checks.check import Check
from pacekeeper.app.render.wording import describe_time_change
from pacekeeper.app.services.explain import ComparisonReport
from pacekeeper.metrics import label_of
from pacekeeper.units import describe_ratio, quantity

SHOWN_COMMITS, SHOWN_DIFFERENCES = 10, 12
_EDITS = {
    "added": "added by the diff",
    "changed": "changed by the diff",
    "removed": "removed by the diff",
    "untouched": "not touched by the diff",
}
# The causes of a faster head lie in the base, and the diff that finds them runs backwards.
_EDITS_UNDONE = {**_EDITS, "added": _EDITS["removed"], "removed": _EDITS["added"]}


def verdict(report: ComparisonReport) -> str:
    """What follows the probe's name. A check that fails comes before the speed."""
    failed = [check.problem for check in report.checks if check.fails]
    reported = [check.problem for check in report.checks if check.problem and not check.fails]
    subject = "its speed " if failed and report.verdict == "unsure" else ""
    speed = [subject + _speed(report)] if report.judges_speed else []
    return "; ".join([*failed, *speed, *reported])


def check_title(check: Check) -> str:
    return "Learning" if check.name == "learning" else label_of(check.name)


def check_state(check: Check) -> str:
    return "fails" if check.fails else "ok" if check.ok else "warning"


def _speed(report: ComparisonReport) -> str:
    if report.verdict in ("same", "unsure"):
        spread = describe_time_change(report.ratio, *report.interval)
        if report.verdict == "same":
            return f"is the same, within {100 * report.threshold:g}%: {spread}"
        return f"is unsure: {spread}"
    return f"is {describe_ratio(report.ratio, report.interval)}"


def timing(report: ComparisonReport) -> str:
    if not report.timed:
        return f"Only base could be timed, on {report.base.machine}. Each side ran alone."
    steps = " → ".join(quantity(side.step, "s") for side in (report.base, report.head))
    judged = "" if report.basis == "step" else f", judged by the time for a {report.basis}"
    machines = {report.base.machine, report.head.machine}
    where = f", on {report.head.machine}" if len(machines) == 1 and report.head.machine else ""
    step = "" if report.basis == "figures" else f"A step takes {steps}{judged}. "
    return f"{step}From {report.method}{where}."


def causes_title(report: ComparisonReport) -> str:
    if report.extra < 0:
        title = "Why the base is slower"
        return title if report.verdict == "faster" else f"{title}, if the difference is real"
    return "Causes" if report.verdict == "slower" else "Possible causes, if the difference is real"


def parts_title(report: ComparisonReport) -> str:
    return f"Where the {signed(report.extra)} of a step go"


def cost(cause: Cause, report: ComparisonReport) -> str:
    if cause.seconds < 0:
        return f"{quantity(-cause.seconds, 's')} of the {quantity(-report.extra, 's')} saved"
    return f"{signed(cause.seconds)} of the {signed(report.extra)}"


def evidence(cause: Cause) -> str:
    """The figures of a faster head's causes run from the head to the base."""
    return ("head → base: " if cause.seconds < 0 else "") + "; ".join(cause.evidence)


def edit(cause: Cause) -> str:
    location = cause.location
    said = (_EDITS_UNDONE if cause.seconds < 0 else _EDITS).get(location.edit or "", "")
    said = f"{said}, and its only likely edit" if location.by_elimination else said
    said = f"in {location.package}" if location.in_library else said
    return f"{cause.certainty}: {said}" if said else cause.certainty


def sources(cause: Cause) -> list[tuple[Source, str]]:
    """The lines to show for a cause, each with its remark."""
    location = cause.location
    caller = None if location.called_from == location.source else location.called_from
    other = "an edit that may have caused it" if location.measured else "another candidate"
    lines = [
        (location.source, edit(cause)),
        (location.spent_at, "slowed down most"),
        (caller, "your line that led there"),
        *((candidate, other) for candidate in location.candidates),
    ]
    return [(source, remark) for source, remark in lines if source]


def headline(cause: Cause, report: ComparisonReport) -> str:
    """What follows a cause's summary. Without a line, it also says how certain the cause is."""
    return cost(cause, report) + ("" if cause.location.source else f" ({cause.certainty})")


def signed(seconds: float) -> str:
    shown = round(seconds, 6)
    return ("−" if shown < 0 else "+") + quantity(abs(shown), "s") if shown else "0 s"


def figure_name(figure: ComparedTotal) -> str:
    return figure.name + " (meanwhile, on the host)" * figure.overlaps


def figure_cells(figure: ComparedTotal) -> list[str]:
    return [
        figure_name(figure),
        *(_amount(value, figure.unit) for value in (figure.before, figure.after)),
    ]


def operator_cells(change: OperatorChange) -> list[str]:
    calls = [_amount(count, "") for count in (change.calls_before, change.calls_after)]
    times = [_amount(seconds, "s") for seconds in (change.before, change.after)]
    return [change.name, *times, " → ".join(dict.fromkeys(calls))]


def kernel_change(change: OperatorChange) -> list[str]:
    """Its longest kernel, or the one before and the one after."""
    return list(dict.fromkeys([*change.kernels_before[:1], *change.kernels_after[:1]]))


def _amount(value: float, unit: str) -> str:
    return quantity(value, unit) if unit and value else f"{round(value, 2 if value < 10 else 0):,g}"
