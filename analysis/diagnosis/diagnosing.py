"""Diagnose a run from its profile."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

from pacekeeper.analysis.causes.rules.evidence import long_steps
from pacekeeper.analysis.causes.sides import side_of
from pacekeeper.analysis.diagnosis.bound import bound_of, parts_of
from pacekeeper.analysis.diagnosis.diagnosis import Diagnosis, Finding, Part
from pacekeeper.analysis.diagnosis.rules import RULES
from pacekeeper.analysis.diagnosis.step import Lead, Step, longest_line
from pacekeeper.analysis.runs.gpu_use import counted_arithmetic, peak_share, precision_of
from pacekeeper.analysis.runs.step_times import timed_steps
from pacekeeper.metrics import PEAK_FLOPS_SHARE, STEP_TIME
from pacekeeper.run import Measurement, Run


def diagnose(run: Run) -> Diagnosis | None:
    """None without timed steps, or without a profile of their operators and kernels."""
    found = run.measurement
    results, profile = {result.metric: result.value for result in found.results}, found.profile
    if found.failure or not (results.get(STEP_TIME) and profile and profile.operators):
        return None
    if not profile.step or (found.steps and found.steps.clock == "cuda" and not profile.gpu_busy):
        return None
    times = _recurring_steps(found)
    step = Step(replace(side_of(run, fmean(times)), step_times=times))
    findings = []
    for rule in RULES:
        for lead in rule(step):
            if lead.seconds >= lead.least_share * step.seconds:
                findings.append(_finding(lead, step))
                step.claim(lead.entries)
    # The stored share comes from the whole profile, before it was cut down.
    stored = results.get(PEAK_FLOPS_SHARE, 0) / 100
    parts = parts_of(step)
    return Diagnosis(
        bound_of(step, parts),
        step.seconds,
        tuple(Part(*part) for part in parts.items()),
        tuple(sorted(findings, key=lambda finding: finding.seconds, reverse=True)),
        step.on_gpu,
        stored or peak_share(profile, step.seconds, step.card, step.settings),
        _main_precision(step),
        found.disturbed,
        profiled=not profile.watched_steps,
    )


def _recurring_steps(found: Measurement) -> tuple[float, ...]:
    """The timed steps, without the long first one of an epoch's smaller last batch.

    cuDNN's benchmark or the compiler meets a new shape there, once in the whole training.
    """
    times, steps = timed_steps(found), found.steps
    timed = [at for at, phase in enumerate(steps.phase) if phase == "timed"] if steps else []
    if not steps or len(timed) != len(times) or len(set(steps.samples) - {None}) != 2:
        return times
    last_batch = min(count for count in steps.samples if count is not None)
    once = {at for at in long_steps(times) if timed[at] == steps.samples.index(last_batch)}
    return tuple(seconds for at, seconds in enumerate(times) if at not in once)


def _finding(lead: Lead, step: Step) -> Finding:
    line = step.lines[longest_line(lead.entries) if lead.line is None else lead.line]
    file, number, text = lead.place or (line.file, line.number, line.text)
    return Finding(
        lead.kind,
        lead.problem.summary,
        min(lead.seconds, step.seconds),
        file or None,
        number if file else None,
        text,
        tuple(lead.evidence),
        lead.problem.advice,
    )


def _main_precision(step: Step) -> str:
    times: dict[str, float] = defaultdict(float)
    for row in counted_arithmetic(step.profile):
        times[precision_of(row, step.profile, step.card, step.settings)] += row.device
    return max(times, key=times.__getitem__, default="")
