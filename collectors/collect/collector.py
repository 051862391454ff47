"""Carry out a plan: check out each commit, launch its probes, and store each run as it ends."""

import dataclasses
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pacekeeper.collectors.checkout.prepare import Checkouts, lock_digests
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.checkout.write import CheckoutError
from pacekeeper.collectors.collect.plan import Plan, Task, task_for
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.collect.remeasuring import Remeasuring
from pacekeeper.collectors.collect.tasks import command_in_checkout, link_advice, run_of
from pacekeeper.collectors.hardware.run_probes import measure_standard
from pacekeeper.collectors.launch import failures
from pacekeeper.collectors.launch.environment import LaunchContext
from pacekeeper.collectors.launch.run import measure_command, trace_path
from pacekeeper.collectors.launch.run_builder import add_unless_fault
from pacekeeper.collectors.launch.workspace import Workspace
from pacekeeper.config import Config
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Failure, Machine, Measurement, Run
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal

CONTROL = Probe("control", timeout=120)
CONTROL_EVERY = 600.0
_SAME_FAILURES = 3


class Collector:
    def __init__(
        self,
        repository: Repository,
        config: Config,
        machine: Machine,
        journal: Journal,
        profile: bool = True,
        traces: Path | None = None,
    ) -> None:
        """`traces` is a folder in which to keep the profiler's full traces."""
        self._profile, self._traces = profile, traces
        self._repository, self._config = repository, config
        self._machine, self._journal = machine, journal
        self._checkouts = Checkouts(repository, config)
        self._deadline = math.inf
        self._remote = repository.remote()

    def run(
        self,
        plan: Plan,
        workspace: Workspace,
        starting: Callable[[Task], None],
        budget: float | None = None,
        control_every: float | None = CONTROL_EVERY,
    ) -> Generator[tuple[Task, Run], None, None]:
        """Yield each run once it is stored. A launch that the budget cuts short is not."""
        self._deadline = time.monotonic() + (budget or math.inf)
        working = {task.probe.name for task in plan.measured}
        streaks: dict[str, list[Failure]] = defaultdict(list)
        control_due, remeasuring = 0.0, Remeasuring(self._machine, self._journal)
        for _, group in itertools.groupby(plan.tasks, key=lambda task: task.commit.sha):
            tasks = list(group)
            if self._out_of_time():
                return
            if control_every is not None and time.monotonic() >= control_due:
                tasks += self._control_beside(tasks)
            for task, run in self._at_commit(tasks, workspace, starting):
                yield task, run
                remeasuring.add(task, run)
                failure, name = run.measurement.failure, task.probe.name
                if task.probe is CONTROL:
                    control_due = time.monotonic() + (control_every or 0)
                elif failure:
                    streaks[name].append(failure)
                    self._stop_if_always_failing(task, streaks[name], name in working, workspace)
                else:
                    working.add(name)
                    streaks[name].clear()
        for again in remeasuring.tasks():
            if self._out_of_time():
                return
            for task, run in self._at_commit([again], workspace, starting):
                yield task, run
                remeasuring.add(task, run)

    def _control_beside(self, tasks: Sequence[Task]) -> list[Task]:
        if all(task.probe.kind == "standard" for task in tasks):
            return []
        return [task_for(Variant(tasks[0].commit), CONTROL, self._config, self._repository)]

    def _out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def _allowed(self, timeout: float) -> float:
        return min(timeout, self._deadline - time.monotonic())

    def _at_commit(
        self, tasks: Sequence[Task], workspace: Workspace, starting: Callable[[Task], None]
    ) -> Iterator[tuple[Task, Run]]:
        timeout = self._allowed(max(task.probe.timeout for task in tasks))
        started, any_worked = datetime.now(UTC), False
        starting(tasks[0])
        try:
            with self._checkouts.at(tasks[0].variant, workspace, timeout) as context:
                locks = lock_digests(context.folder, self._config)
                for index, task in enumerate(tasks):
                    if self._out_of_time() or (task.probe is CONTROL and not any_worked):
                        return
                    if index:
                        starting(task)
                    started, found = datetime.now(UTC), self._measure(task, context, workspace)
                    if found.failure and self._out_of_time():
                        return
                    any_worked |= not found.failure
                    environment = dataclasses.replace(found.environment, locks=locks)
                    found = dataclasses.replace(found, environment=environment)
                    yield task, self._store(task, started, found)
        except CheckoutError as error:
            found = Measurement(failure=Failure("setup", str(error), error.output))
            for task in tasks:
                if task.probe is not CONTROL and not self._out_of_time():
                    yield task, self._store(task, started, found)

    def _measure(self, task: Task, context: LaunchContext, workspace: Workspace) -> Measurement:
        probe, timeout = task.probe, self._allowed(task.probe.timeout)
        if probe.kind == "standard":
            return dict(measure_standard(workspace, context, [probe.name], timeout))[probe.name]
        try:
            context, command = command_in_checkout(task, context, self._repository.root)
        except CheckoutError as error:
            return Measurement(failure=Failure("setup", str(error)))
        trace = self._traces and trace_path(self._traces, task.commit.short_sha, probe.name)
        context = dataclasses.replace(context, profile=self._profile, trace=trace)
        found = measure_command(
            workspace,
            context,
            command,
            probe.steps,
            timeout,
            probe.batch_size,
            not probe.steps_fixed,
        )
        return dataclasses.replace(
            found, failure=found.failure and failures.explained(found.failure)
        )

    def _store(self, task: Task, started: datetime, found: Measurement) -> Run:
        run = run_of(task, found, started, self._machine, self._config, self._remote)
        return add_unless_fault(run, self._journal)

    def _stop_if_always_failing(
        self, task: Task, streak: Sequence[Failure], has_worked: bool, workspace: Workspace
    ) -> None:
        """If a probe never worked and keeps failing in the same way, its set-up is wrong."""
        if not has_worked and are_alike(streak):
            raise stopped(task.probe, streak[-1], self.link_advice(task, streak[-1], workspace))

    def link_advice(self, task: Task, failure: Failure, workspace: Workspace) -> str | None:
        """If a launch missed a file that the user has, how to link it into checkouts."""
        checkout = self._checkouts.checkout_path(workspace)
        return link_advice(task, failure, checkout, self._repository, self._config.link)


def are_alike(streak: Sequence[Failure]) -> bool:
    last = streak[-_SAME_FAILURES:]
    return len(last) == _SAME_FAILURES and len(set(map(failures.likeness, last))) == 1


def stopped(probe: Probe, failure: Failure, advice: str | None = None) -> PacekeeperError:
    if failures.is_machine_fault(failure):
        advice = "Mend the machine, and run the same command again."
    advice = advice or "If only those commits are broken, the same command goes on with the others."
    return PacekeeperError(
        f"Stopped: {probe.name} failed in the same way at {_SAME_FAILURES} commits. "
        f"{failure.message.splitlines()[0]}\n{advice}"
    )
