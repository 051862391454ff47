"""Read what the timers of a launch wrote: JSON lines, one file for each timer."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pacekeeper.timer import Step


@dataclass(frozen=True)
class Report:
    path: Path
    # The latest value of each field but the steps.
    fields: dict[str, Any]
    step_count: int
    peak_memory: int

    def steps(self) -> Iterator[Step]:
        for line in _lines(self.path):
            counts = (held for times, held in line.get("counts", ()) for _ in range(times))
            for nanoseconds, held in zip(line.get("nanoseconds", ()), counts, strict=True):
                yield Step(nanoseconds / 1e9, *held)


def read_reports(folder: Path) -> list[Report]:
    """The one that stands for the launch comes first."""
    reports = [report for path in folder.glob("steps-*.jsonl") if (report := _read(path)).fields]

    def standing(report: Report) -> tuple[Any, ...]:
        fields = report.fields
        return fields["explicit"], -fields["rank"], fields.get("complete", False), report.step_count

    return sorted(reports, key=standing, reverse=True)


def all_done(folder: Path) -> bool:
    """Whether the asked steps are in: from one timer, or from every rank on this node."""
    if any(map(_overdue, folder.glob("steps-*.patience"))):
        return True
    done = [_start(path.with_suffix(".jsonl")) for path in folder.glob("steps-*.done")]
    if not done or any(start["world_size"] == 1 for start in done):
        return bool(done)
    started = [_start(path) for path in folder.glob("steps-*.jsonl")]
    return {start.get("rank") for start in started} == {start["rank"] for start in done}


def _overdue(patience: Path) -> bool:
    """Whether profiling has outlasted the time that it named. The timed steps are in by then."""
    until = patience.read_text()
    return until.endswith("\n") and time.time() > float(until)


def _start(path: Path) -> dict[str, Any]:
    return next(_lines(path), {})


def _read(path: Path) -> Report:
    fields: dict[str, Any] = {}
    step_count = peak_memory = 0
    for line in _lines(path):
        step_count += len(line.pop("nanoseconds", ()))
        # The script may reset torch's peak, so the highest reading counts.
        peak_memory = max(peak_memory, line.pop("peak_memory", 0))
        fields |= line
    return Report(path, fields, step_count, peak_memory)


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        for line in file:
            if line.endswith("\n"):  # A process that is killed may leave half a line.
                yield json.loads(line)
