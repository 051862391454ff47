"""What to measure: a probe, from the configuration or from the command line."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from pacekeeper.collectors.launch import shell
from pacekeeper.collectors.probes import STANDARD
from pacekeeper.config import FILE_NAME, Config, ProbeConfig
from pacekeeper.digest import digest, secret_digest
from pacekeeper.errors import PacekeeperError
from pacekeeper.redaction import Redactor
from pacekeeper.run import Options
from pacekeeper.secret_search import doubtful_values
from pacekeeper.storage.git.repository import Repository

DEFAULT_STEPS = 50
DEFAULT_TIMEOUT = 900.0


@dataclass(frozen=True)
class Overrides:
    """What the command line sets for every probe."""

    steps: int | None = None
    batch_size: int | None = None
    timeout: float | None = None


@dataclass(frozen=True)
class Probe:
    name: str
    # Shell text, or nothing for a standard probe.
    command: str = ""
    # Where it runs, relative to the repository's root.
    folder: str = "."
    # 0 for a whole run.
    steps: int = DEFAULT_STEPS
    # Unless the user has set them, launches may take more or fewer, by their time and noise.
    steps_fixed: bool = False
    batch_size: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    # Oldest first: a commit, and the command for commits that do not contain it.
    older: tuple[tuple[str, str], ...] = ()

    @property
    def kind(self) -> Literal["project", "standard"]:
        return "project" if self.command else "standard"

    def command_at(self, sha: str, repository: Repository) -> str:
        earlier = (
            command for before, command in self.older if not repository.contains(sha, before)
        )
        return next(earlier, self.command)

    def options(self, config: Config) -> Options:
        # Bytes that are not UTF-8 reach Python as surrogates, which JSON cannot hold.
        folder, *links = (p.encode(errors="replace").decode() for p in (self.folder, *config.link))
        return Options(folder, self.batch_size, config.device, self.timeout, tuple(links))

    def definition(self, command: str, config: Config) -> str:
        if not self.command:
            return digest(self.name, STANDARD[self.name].version)
        # Secrets are masked first: a new token must not start a new series, or leak by its hash.
        # The steps count too, since more of them may reach a stall that fewer do not.
        setup = (config.setup or "", config.environment.build if config.environment else "")
        commands = [shell.words(Redactor({})(text)) for text in (command, *setup)]
        # Two models in one series would show as a regression, which is worse than a new series.
        settings = map(secret_digest, doubtful_values(command))
        return digest(commands, self.folder, self.batch_size, self.steps, *settings)


def name_for(command: str) -> str:
    """The name of the script or module that a command runs: `train` for `python train.py`."""
    words = [word for word in shell.words(command) if not re.match(r"\w+=", word)]
    for before, word in zip(["", *words], words, strict=False):
        if word.endswith((".py", ".sh")) and not word.startswith("-"):
            return PurePath(word).stem
        if before == "-m" and not word.startswith("torch.distributed"):
            return word
    return os.path.basename(words[0]) if words else "command"


def from_command(command: str, name: str | None, folder: str, overrides: Overrides) -> Probe:
    if not command.strip(" '"):
        raise PacekeeperError("The command after -- is empty. For example: -- python train.py")
    return _probe(name or name_for(command), ProbeConfig(command), overrides, folder)


def from_config(
    names: Sequence[str], config: Config, repository: Repository, overrides: Overrides
) -> list[Probe]:
    if not names and not config.probes:
        others = [file for file in repository.tracked_files() if file.endswith(f"/{FILE_NAME}")]
        hint = f" To use {others[0]}, run this in its folder." if others else ""
        raise PacekeeperError(
            "There is nothing to measure. Give your training command (`pacekeeper collect -- "
            "python train.py`), a standard probe (`--probe memcpy`), or probes in pacekeeper.toml."
            + hint
        )
    probes = []
    for name in dict.fromkeys(names or config.probes):
        table = config.probes.get(name, ProbeConfig())
        if not table.command and name not in STANDARD:
            own = [name for name, table in config.probes.items() if table.command]
            raise PacekeeperError(
                f"The probe {name} has no command in pacekeeper.toml, and is not a standard probe. "
                f"Choose from: {', '.join([*own, *STANDARD])}."
            )
        older = [(repository.resolve(entry.before), entry.command) for entry in table.older]
        older.sort(key=lambda entry: int(repository.ask("rev-list", "--count", entry[0], "--")))
        folder = config.folder if table.command else "."
        probes.append(_probe(name, table, overrides, folder, tuple(older)))
    return probes


def _probe(
    name: str,
    table: ProbeConfig,
    overrides: Overrides,
    folder: str = ".",
    older: tuple[tuple[str, str], ...] = (),
) -> Probe:
    return Probe(
        name=name,
        command=table.command or "",
        folder=folder,
        steps=overrides.steps or table.steps or DEFAULT_STEPS,
        steps_fixed=bool(overrides.steps or table.steps),
        batch_size=overrides.batch_size or table.batch_size,
        timeout=overrides.timeout or table.timeout or DEFAULT_TIMEOUT,
        older=older,
    )
