"""A diagnosis in words: its sentences, the line after `collect`, and the whole as text."""

from pacekeeper.analysis.diagnosis.diagnosis import Bound, Diagnosis, Finding, Part
from pacekeeper.units import counted, quantity

NO_FINDING = "No finding: none of the usual problems costs this step much time."
_DISTURBED = " Another program disturbed this run, so the diagnosis may be wrong."
_PROFILED = " These times include the profiler's own work, so the host's part is too large."
_BOUNDS: dict[Bound, str] = {
    "data": "data loading",
    "copies": "copies",
    "launches": "kernel launches",
    "host": "other work on the host",
    "compute": "the GPU's arithmetic",
}
_ON_CPU: dict[Bound, str] = {"host": "Python and I/O", "compute": "the CPU's arithmetic"}
# A smaller part would be shown as 0%.
_LEAST_PART = 0.005
_BAR_WIDTH = 30


def bound_name(bound: Bound, diagnosis: Diagnosis) -> str:
    return (_BOUNDS if diagnosis.on_gpu else _BOUNDS | _ON_CPU)[bound]


def headline(diagnosis: Diagnosis) -> str:
    return f"The step is bound by {bound_name(diagnosis.bound, diagnosis)}"


def gpu_use(diagnosis: Diagnosis) -> str:
    """The step's time, how much of the GPU it uses, and any doubt about that."""
    return _use(diagnosis) + _DISTURBED * diagnosis.disturbed + _PROFILED * diagnosis.profiled


def _use(diagnosis: Diagnosis) -> str:
    step = f"The mean step takes {quantity(diagnosis.step, 's')}"
    if not diagnosis.on_gpu:
        return f"{step}, without a GPU."
    busy = sum(part.seconds for part in diagnosis.parts if part.bound in ("compute", "copies"))
    text = f"{step}, and the GPU is busy for {busy / diagnosis.step:.0%} of it."
    if not (share := diagnosis.peak_share):
        return text
    percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
    peak = f"{diagnosis.precision} peak".lstrip()
    return f"{text} Its arithmetic reaches {percent} of the card's {peak}."


def shown_parts(diagnosis: Diagnosis) -> list[Part]:
    parts = [part for part in diagnosis.parts if part.seconds >= _LEAST_PART * diagnosis.step]
    return sorted(parts, key=lambda part: part.seconds, reverse=True)


def part_name(part: Part, diagnosis: Diagnosis) -> str:
    name = bound_name(part.bound, diagnosis).removeprefix("the ")
    return name[0].upper() + name[1:]


def of_the_step(seconds: float, diagnosis: Diagnosis) -> str:
    return f"{quantity(seconds, 's')} ({seconds / diagnosis.step:.0%})"


def gain(finding: Finding, diagnosis: Diagnosis) -> str:
    return f"up to {of_the_step(finding.seconds, diagnosis)} to gain"


def one_line(probe: str, diagnosis: Diagnosis) -> str:
    text = f"{probe} is bound by {bound_name(diagnosis.bound, diagnosis)}"
    doubt = _DISTURBED * diagnosis.disturbed
    if not diagnosis.findings:
        return f"{text}, with no finding.{doubt}"
    first, *more = diagnosis.findings
    place = f" at {first.file}:{first.line}" if first.file else ""
    rest = f" The dashboard's Run page has {counted(len(more), 'more finding')}." if more else ""
    return f"{text}. {first.summary}{place}: {gain(first, diagnosis)}.{rest}{doubt}"


def diagnosis_text(diagnosis: Diagnosis) -> str:
    lines = [f"{headline(diagnosis)}. {gpu_use(diagnosis)}"]
    parts = {part_name(part, diagnosis): part.seconds for part in shown_parts(diagnosis)}
    width = max(map(len, parts))
    for name, seconds in parts.items():
        bar = "#" * max(1, round(_BAR_WIDTH * seconds / diagnosis.step))
        lines.append(f"  {name:{width}}  {bar:{_BAR_WIDTH}}  {of_the_step(seconds, diagnosis)}")
    for finding in diagnosis.findings:
        lines += ["", f"{finding.summary}: {gain(finding, diagnosis)}"]
        place = f"{finding.file}:{finding.line}  {finding.text}" if finding.file else ""
        details = place, "; ".join(finding.evidence), finding.advice
        lines += [f"  {text}" for text in details if text]
    return "\n".join(lines if diagnosis.findings else [*lines, "", NO_FINDING])
