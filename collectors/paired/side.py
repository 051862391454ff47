"""One side of a comparison: a variant, prepared once and launched many times."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pacekeeper.collectors.checkout.prepare import Checkouts, lock_digests
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.checkout.write import CheckoutError
from pacekeeper.collectors.collect.plan import task_for
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.collect.tasks import command_in_checkout, link_advice, run_of
from pacekeeper.collectors.launch.environment import LaunchContext
from pacekeeper.collectors.launch.failures import is_machine_fault, quoted_output
from pacekeeper.collectors.launch.run_builder import Cleaner, add_unless_fault
from pacekeeper.collectors.launch.shell_scripts import with_scripts
from pacekeeper.collectors.launch.workspace import Workspace
from pacekeeper.collectors.packages.interpreter import named_interpreter
from pacekeeper.collectors.packages.layers import Layer, Layers, name_of
from pacekeeper.config import Config
from pacekeeper.errors import PacekeeperError
from pacekeeper.progress import SILENT, Progress
from pacekeeper.run import Failure, Machine, Measurement, Run
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal


@dataclass(frozen=True)
class PairedSetup:
    """What all sides share."""

    repository: Repository
    config: Config
    machine: Machine
    journal: Journal
    workspace: Workspace
    checkouts: Checkouts
    # It is told what is being installed.
    progress: Progress = SILENT

    def series_names(self, probe: Probe, shas: Iterable[str]) -> set[tuple[str, str]]:
        """Probe and machine, as stored at these commits. Among mixed cards, a run has its own."""
        name, machine = self.journal.amendments().names(probe.name, self.machine.name)
        runs = (run for sha in shas for run in self.journal.runs_at(sha))
        machines = {run.machine.name for run in runs if machine in run.machine_names}
        return {(name, each) for each in (machine, *machines)}

    def cleaner(self, probe: Probe, variants: Sequence[Variant]) -> Cleaner:
        """For what a search stores beside its runs. It knows the secrets of all their launches."""
        folder = self.repository.root / probe.folder
        tasks = (task_for(variant, probe, self.config, self.repository) for variant in variants)
        commands = "\n".join(with_scripts(task.command, folder) for task in tasks)
        return Cleaner(commands, (each for variant in variants for each in variant.env))


class SideFailed(PacekeeperError):
    """A side fails even when it runs alone. Its failed run is stored."""

    def __init__(self, side: "Side", failure: Failure, advice: str | None, run: Run) -> None:
        output = quoted_output(failure)
        first = f"{side.task.probe.name} failed at {side.label} ({failure.kind})."
        super().__init__("\n".join(filter(None, [first, *output, failure.message, advice])))
        self.variant, self.commit, self.failure = side.variant, side.task.commit, failure
        self.run = run
        # Where head ran out of memory: a run in which base, also alone, did not.
        self.base_run: Run | None = None


# They end a search early. What it had found by then is still reported.
ACCIDENTS = (KeyboardInterrupt, PacekeeperError)


def why_stopped(accident: BaseException) -> str:
    if isinstance(accident, SideFailed):
        return f"A side ran at first and then failed: {accident.failure.message}"
    return str(accident) or "It was interrupted."


class Side(contextlib.ExitStack):
    def __init__(self, setup: PairedSetup, probe: Probe, variant: Variant) -> None:
        super().__init__()
        self.setup, self.variant, self.label = setup, variant, variant.label
        self.task = task_for(variant, probe, setup.config, setup.repository)
        self._prepared: LaunchContext | None = None
        self._layer: Layer | None = None
        self._locks: dict[str, str] = {}
        self._latest_checkout = setup.workspace.folder

    @contextlib.contextmanager
    def fresh(self) -> Iterator[tuple[LaunchContext, str]]:
        """A checkout that no launch has used, and the command for it."""
        setup = self.setup
        with contextlib.ExitStack() as stack:
            with self._storing_failure():
                copy = stack.enter_context(
                    setup.checkouts.copy_of(self._prepare(), setup.workspace)
                )
                aimed = command_in_checkout(self.task, copy, setup.repository.root)
            self._latest_checkout = copy.folder
            yield aimed

    def install_packages(self) -> None:
        """Now and not at the first launch, so that a download is not taken from the budget."""
        if self.variant.packages:
            with self._storing_failure():
                self._prepare()

    def layers(self) -> Layers:
        """For the interpreter that this side runs."""
        with self._storing_failure():
            return self._layers_over(self._prepare())

    @contextlib.contextmanager
    def _storing_failure(self) -> Iterator[None]:
        started = datetime.now(UTC)
        try:
            yield
        except CheckoutError as error:
            found = Measurement(failure=Failure("setup", str(error), error.output))
            raise self.failed(found, started) from error

    def _prepare(self) -> LaunchContext:
        if not self._prepared:
            setup, task = self.setup, self.task
            context = self.enter_context(
                setup.checkouts.at(task.variant, setup.workspace, task.probe.timeout, None)
            )
            if self.variant.python and (own := self._own_interpreter(context)):
                raise CheckoutError(
                    f"The command chooses its own interpreter, {own}, so {self.variant.python} "
                    "would not run. Begin it with plain `python` or `torchrun`."
                )
            if self.variant.packages:
                temporary = self.enter_context(setup.workspace.subfolder())
                self._layer = self._layers_over(context).layer(self.variant.packages, temporary)
                context = dataclasses.replace(context, env=self._layer.over(context.env))
            self._prepared, self._locks = context, lock_digests(context.folder, setup.config)
        return self._prepared

    def _own_interpreter(self, context: LaunchContext) -> str | None:
        folder = self.setup.repository.root / self.task.probe.folder
        return named_interpreter(self.task.command, folder, context.env["PATH"])

    def _layers_over(self, context: LaunchContext) -> Layers:
        setup, python = self.setup, context.python
        if self.task.command and not (self.variant.python or "PACEKEEPER_ENV" in context.env):
            on_path = (
                None if setup.config.python else shutil.which("python", path=context.env["PATH"])
            )
            python = self._own_interpreter(context) or on_path or python
        folder = setup.repository.root / self.task.probe.folder
        return Layers(python, folder, context.env, setup.progress.note)

    def store(self, found: Measurement, started: datetime) -> Run:
        """Outside every series, since a launch in turns is not like one that runs through.

        Raises SideFailed if the launch did not get the package versions that were asked for.
        """
        setup, seen = self.setup, found.environment
        if self._layer and not found.failure and (fault := self._layer.fault(seen)):
            raise self.failed(
                Measurement(environment=seen, failure=Failure("setup", fault)), started
            )
        settings = {**seen.settings, **dict(self.variant.env)}
        environment = dataclasses.replace(seen, locks=self._locks, settings=settings)
        found = dataclasses.replace(found, environment=environment)
        run = run_of(
            self.task, found, started, setup.machine, setup.config, setup.repository.remote()
        )
        run = dataclasses.replace(
            run,
            commit=None if self.variant.patch else run.commit,
            in_series=False,
            origin="compare",
            variant=self.variant.settings,
        )
        return add_unless_fault(run, setup.journal)

    def unused_packages(self, run: Run) -> list[str]:
        """A note on those that were asked for, if the timed process did not import them."""
        imported = run.measurement.environment.imported.values()
        unused = [name for name in map(name_of, self.variant.packages) if name not in imported]
        names = ", ".join(unused[:10])
        return [f"The timed process did not import {names}, so it may not count."] if unused else []

    def failed(self, found: Measurement, started: datetime) -> SideFailed:
        run = self.store(found, started)
        failure = run.measurement.failure
        assert failure
        if is_machine_fault(failure):  # A search must not skip the commit, or blame it.
            raise PacekeeperError(f"{run.probe} cannot run at {self.label}. {failure.message}")
        advice = link_advice(
            self.task, failure, self._latest_checkout, self.setup.repository, self.setup.config.link
        )
        return SideFailed(self, failure, advice, run)
