"""After the timed steps: watch some with the line timer, then a few with torch's profiler too.

The profiler comes last, because it leaves kernel launches slower for the rest of the process.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import time
import warnings
from collections.abc import Generator, Iterator

from pacekeeper.collectors.agent import counters
from pacekeeper.collectors.agent.lines import LineTimer, clock
from pacekeeper.collectors.agent.operators import Recorder
from pacekeeper.timer import StepTimer, _place_in_job

# The seconds that each window aims at. Reading a profile takes far longer than making it.
_WATCH_SECONDS, _PROFILE_SECONDS, _WAIT_SECONDS = 0.7, 0.04, 0.5
# A line that runs in few steps is waited for, if it takes this share of all time.
_COSTLY_SHARE = 0.02
_LONGEST_TEXT = 160

Step = dict[int, tuple[int, ...]]


def profile_further_steps(
    timer: StepTimer, root: str, keep: str | None
) -> Generator[None, None, None]:
    """The timer's epilogue. Whatever happens in it, the timed steps are kept."""
    # A node's run is that of its first rank.
    if os.environ.get("LOCAL_RANK", str(_place_in_job()[0])) != "0":
        return
    try:
        profiling = _Profiling(timer, root)
        try:
            yield from profiling.watch_lines()
            yield from profiling.record_operators()
        finally:
            profiling.finish(keep)
    except Exception as error:
        timer._report(profile_trouble=f"{type(error).__name__}: {error}"[:300])


def steps_to_watch(step_seconds: float) -> int:
    """Whole tens where steps are short, so that a stall at every tenth step counts in full."""
    if step_seconds <= 0.25:
        return 10 * max(2, min(10, int(_WATCH_SECONDS / 10 / step_seconds)))
    return 10 if step_seconds <= 1 else 2


class _Profiling:
    def __init__(self, timer: StepTimer, root: str) -> None:
        self._timer, self._root, self._lines = timer, root, LineTimer(root)
        times = timer.summary().times
        self._step_seconds = max(1e-6, sum(times) / max(1, len(times)))
        self._device: int | None = getattr(timer._clock, "device", None)
        self._steps: list[Step] = []
        # For each of those steps, its evaluations and checkpoints.
        self._pauses: list[tuple[int, ...]] = []
        self._counters: dict[str, float] = {"script_profiles": Recorder.script_profiles()}
        self._lag = 0
        self._recorder: Recorder | None = None
        self._marks: list[tuple[int, int]] = []
        self._reported = False
        # The launcher waits no longer: the next step may never come.
        patience = 30 + 3 * self._step_seconds * (steps_to_watch(self._step_seconds) + 4)
        with open(timer._report_path + ".patience", "w") as file:
            file.write(f"{time.time() + patience}\n")
        timer._report(timed=True)

    def watch_lines(self) -> Iterator[None]:
        lines, wanted = self._lines, steps_to_watch(self._step_seconds)
        before = counters.allocator_totals(self._device)
        planned = wanted * self._step_seconds
        enough = clock() + 1e9 * (0.5 + 1.3 * planned)
        lines.start(seconds=5 + 3 * planned)
        while len(self._steps) < wanted and (clock() < enough or len(self._steps) % 10):
            lines.begin_step()
            yield
            step = lines.end_step()
            if self._steps and clock() > lines.deadline:
                break
            self._steps.append(step)
            self._pauses.append(self._timer._next_counts()[-2:])
        started, gpu = clock(), self._timer._clock
        gpu.wait(gpu.mark())
        self._lag = clock() - started
        lines.stop()
        after = counters.allocator_totals(self._device)
        totals = {name: after[name] - before[name] for name in after}
        totals.update(full_collections=lines.full_collections, compilations=lines.compilations)
        self._counters.update({name: n / len(self._steps) for name, n in totals.items()})
        self._report_lines()

    def record_operators(self) -> Iterator[None]:
        if "torch" not in sys.modules:
            return
        # One step sets CUPTI up for each kernel, unless steps are too long to spare one.
        warm_up = int(self._device is not None and self._step_seconds < 1)
        for _ in range(self._steps_before_rare_line(warm_up)):
            yield
        if self._counters["script_profiles"] or Recorder.script_profiles():
            self._timer._report(profile_trouble="the script's own profiler was running")
            return
        with _quiet():
            self._recorder = recorder = Recorder(on_gpu=self._device is not None)
        for _ in range(warm_up):
            yield
        if not recorder.running:
            return
        gpu = self._timer._clock
        gpu.wait(gpu.mark())
        recorder.start()
        self._lines.marks = self._marks
        self._lines.start(seconds=5 + 10 * self._step_seconds)
        enough = clock() + 1e9 * 4 * _PROFILE_SECONDS
        self._lines.end_step()
        recorder.mark_boundary()
        # A step on the CPU has fewer events for its time, and more noise.
        fewest = 2 if self._device is not None else 3
        for _ in range(max(fewest, min(10, int(_PROFILE_SECONDS / self._step_seconds)))):
            yield
            if not recorder.running:
                break
            self._lines.end_step()
            recorder.mark_boundary()
            if clock() > enough:
                break

    def finish(self, keep: str | None) -> None:
        """Also where the script has ended: what was seen by then is reported."""
        self._lines.stop()
        if not self._reported:
            self._report_lines()
        if recorder := self._recorder:
            with _quiet():
                recorder.stop()
            if len(recorder.boundaries) > 1:
                lines = {"places": [cell.place for cell in self._lines.cells], "marks": self._marks}
                recorder.save(self._timer._report_path + ".trace", lines, keep)
                self._timer._report(traced=True)

    def _steps_before_rare_line(self, lead: int) -> int:
        """The steps to let pass, so that the profiler sees the costliest line that runs seldom."""
        runs: dict[int, list[int]] = {}
        costs: dict[int, int] = {}
        for position, step in enumerate(self._steps):
            for index, figures in step.items():
                runs.setdefault(index, []).append(position)
                costs[index] = costs.get(index, 0) + sum(figures[:4])
        rare = [index for index, at in runs.items() if 2 <= len(at) <= len(self._steps) / 2]
        costliest = max(rare, key=costs.__getitem__, default=None)
        if costliest is None or costs[costliest] < _COSTLY_SHARE * sum(costs.values()):
            return 0
        earlier, latest = runs[costliest][-2:]
        steps = (latest - len(self._steps) - lead) % (latest - earlier)
        return steps if steps * self._step_seconds <= _WAIT_SECONDS else 0

    def _report_lines(self) -> None:
        self._reported = True
        lines = self._lines
        events = counters.compiler_events(lines.relative)
        self._timer._report(
            profile={
                "steps": [[(index, *row) for index, row in step.items()] for step in self._steps],
                "pauses": self._pauses,
                "lag": self._lag,
                "lines": [
                    {
                        "place": cell.place,
                        "text": _text(self._root, cell.place),
                        "calls": lines.names_called(cell),
                        "callers": sorted(cell.callers),
                    }
                    for cell in lines.cells
                ],
                "compiler": [{**e, "text": _text(self._root, e["place"])} for e in events],
                "counters": self._counters,
            }
        )


def _text(root: str, place: tuple[str, int, str]) -> str:
    text = linecache.getline(os.path.join(root, place[0]), place[1]).strip()
    # Cut between words, since the half of a secret would not be recognised.
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT].rpartition(" ")[0] + " …"


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The script may have turned warnings into errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
