"""Write the commands that Pacekeeper suggests, so that each works when it is pasted.

They are for a shell in the repository's root.
"""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pacekeeper.collectors.collect.probe_spec import DEFAULT_STEPS, DEFAULT_TIMEOUT, Probe
from pacekeeper.collectors.hardware.detect import machine_of
from pacekeeper.collectors.launch import shell
from pacekeeper.conditions import lasting_settings
from pacekeeper.config import FILE_NAME, Config, MachineConfig, ProbeConfig, find, load
from pacekeeper.errors import PacekeeperError
from pacekeeper.paths import STORE_VARIABLE, repository_root, store_folder
from pacekeeper.redaction import MASK, Redactor
from pacekeeper.run import Machine, Options, Run, Workload, runs_that_count

# Enough of a hash to stay unique in a large repository.
HASH_LENGTH = 12


@dataclass(frozen=True)
class Commands:
    config: Config
    # Where it is not the one that a command finds by itself.
    store: Path | None = None
    # The repository's, below which a run's folder may have a pacekeeper.toml of its own.
    root: Path | None = None

    @classmethod
    def of(cls, config: Config, store: Path, folder: Path) -> Self:
        is_usual = STORE_VARIABLE not in os.environ and store == store_folder(None, folder)
        return cls(config, None if is_usual else store.absolute(), repository_root(folder))

    def write(
        self,
        verb: str,
        *words: str,
        like: Run | None = None,
        machine: Machine | None = None,
        command: str = "",
    ) -> str:
        """With `like`, it measures that run's probe as that run did, by default on its machine."""
        line, folder, there = ["pacekeeper", verb, *words], self.config.folder, self
        if like:
            machine, folder, there = machine or like.machine, self._folder(like), self._at(like)
            line += there._probe_options(verb, like)
            command = "" if verb != "record" and there._is_configured(like) else like.command
        line += there._machine_options(verb, machine) if machine else []
        line += _option("store", self.store)
        text = shlex.join(line) + (f" -- {_as_arguments(command)}" if command else "")
        if like and machine and machine.name == like.machine.name:
            text = _variables(like) + text
        if folder == ".":
            return text
        return f'(cd "$(git rev-parse --show-toplevel)"/{shlex.quote(folder)} && {text})'

    def repeat(self, run: Run, siblings: Sequence[Run], head: str | None) -> str:
        """`siblings` are its commit's runs, and `head` is the commit that is checked out."""
        if run.kind == "standard" and not run.commit:
            return self.write("machine", like=run)
        if run.origin == "record" or not run.commit:
            text = self.write("record", like=run)
            if not run.commit or run.commit.sha == head:
                return text
            # `record` runs in the working tree.
            return f"git checkout {run.commit.sha[:HASH_LENGTH]} && {{ {text}; git checkout -; }}"
        same = run.probe, run.machine.name, run.definition
        alike = [
            r for r in siblings if r.in_series and (r.probe, r.machine.name, r.definition) == same
        ]
        # `collect` skips what it has, so this asks for one more.
        words = _option("repeat", (good := len(runs_that_count(alike))) and good + 1)
        words += ["--retry-failed"] * any(other.measurement.failure for other in alike)
        return self.write("collect", run.commit.sha[:HASH_LENGTH], *words, like=run)

    def settle(self, base: Run, head: Run) -> str | None:
        """The command that measures two stored commits in turns, if they can be."""
        if not base.commit or not head.commit or base.commit.sha == head.commit.sha:
            return None
        if "import" in (base.origin, head.origin) or base.variant or head.variant:
            return None
        shas = base.commit.sha[:HASH_LENGTH], head.commit.sha[:HASH_LENGTH]
        return self.write("compare", *shas, like=head)

    def caveats(self, run: Run) -> list[str]:
        """Why a command like this run's may not measure the same."""
        there = self._at(run)
        if MASK in run.command and (run.origin == "record" or not there._is_configured(run)):
            return [f"Put the secret back in place of {MASK}. It was not stored."]
        options, steps = options_of(run), run.asked_steps or 0
        probe = Probe(run.probe, run.command, options.folder, steps, batch_size=options.batch_size)
        found = []
        if run.origin == "record" and run.commit and not run.in_series:
            found.append("The run had uncommitted changes, which were not stored.")
        definition = probe.definition(run.command, there.config)
        if MASK not in run.command and definition != run.definition:
            why = f"`setup` or the environment in {FILE_NAME} has changed since"
            if run.kind == "standard":
                why = "The probe has changed since"
            elif not run.options:
                why = "This run was stored without its folder and options"
            found.append(f"{why}, so the new run will not be comparable with it.")
        return found

    def _folder(self, run: Run) -> str:
        return self.config.folder if run.kind == "standard" else options_of(run).folder

    def _at(self, run: Run) -> Self:
        """With the settings that a command finds in the run's folder."""
        if not self.root:
            return self
        folder = self.root / self._folder(run)
        if find(folder).parent == self.root / self.config.folder:
            return self
        try:
            return replace(self, config=load(folder))
        except PacekeeperError:
            return self

    def _is_configured(self, run: Run) -> bool:
        """Whether --probe gives its command."""
        table, options = self.config.probes.get(run.probe, ProbeConfig()), options_of(run)
        commands = filter(None, (table.command, *(older.command for older in table.older)))
        return run.kind == "standard" or (
            run.command in map(Redactor(os.environ), commands)
            and options.folder == self.config.folder
            and bool(options.batch_size or not table.batch_size)
        )

    def _probe_options(self, verb: str, run: Run) -> list[str]:
        options, configured = options_of(run), verb != "record" and self._is_configured(run)
        table = self.config.probes.get(run.probe, ProbeConfig()) if configured else ProbeConfig()
        words = _option("probe" if configured else "name", run.probe)
        words += _option("batch-size", options.batch_size, table.batch_size)
        words += _option("device", options.device, self.config.device)
        if verb in ("record", "machine"):
            return words
        usual_steps = table.steps or (None if run.steps_fixed else DEFAULT_STEPS)
        words += _option("steps", run.asked_steps, usual_steps)
        if options.timeout not in (None, table.timeout or DEFAULT_TIMEOUT):
            words += _option("timeout", f"{options.timeout:f}".rstrip("0").rstrip("."))
        for link in options.links:
            if link not in self.config.link:
                is_absolute = link.startswith(("/", "~"))
                words += _option(
                    "link", link if is_absolute else os.path.relpath(link, options.folder)
                )
        return words

    def _machine_options(self, verb: str, machine: Machine) -> list[str]:
        table = self.config.machines.get(machine.name, MachineConfig())
        if verb in ("collect", "compare") and table != MachineConfig(table.price_per_hour):
            return _option("on", machine.name)
        # On other hardware, a description as --machine would put the run in the wrong series.
        hardware = machine.cpu, machine.memory, machine.gpu, machine.gpu_count
        return _option("machine", machine.name, machine.memory and machine_of(*hardware).name)


def options_of(run: Run) -> Options:
    """An older run did not store them, but its count of samples shows a --batch-size."""
    work = run.measurement.workload or Workload()
    given = work.samples if work.count_source == "override" else None
    return run.options or Options(batch_size=given and given // (work.minibatches or 1))


def _variables(run: Run) -> str:
    """Those that the shell set for speed. Without them, the commit would be measured anew."""
    seen = run.measurement.environment.settings if run.origin == "record" else run.conditions
    found = lasting_settings(seen or {})
    return "".join(f"{name}={shlex.quote(value)} " for name, value in sorted(found.items()))


def _option(name: str, value: object, usual: object = None) -> list[str]:
    if not value or value == usual:
        return []
    return [f"--{name}={value}"] if str(value).startswith("-") else [f"--{name}", str(value)]


def _as_arguments(command: str) -> str:
    """Pipes and variables are for the launch's shell, so a command with them goes in quotes."""
    return command if shell.join(shell.words(command)) == command else shlex.quote(command)
