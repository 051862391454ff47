"""What `compare` and `bisect` share: their options, and the set-up for measuring in pairs."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pacekeeper.analysis.changes import DEFAULT_THRESHOLD
from pacekeeper.app import options, selection
from pacekeeper.app.terminal import progress
from pacekeeper.collectors.hardware import this_machine
from pacekeeper.collectors.plan import task_for
from pacekeeper.collectors.probe import Probe
from pacekeeper.collectors.repository import Repository
from pacekeeper.collectors.sides import Rig
from pacekeeper.collectors.sites import Sites
from pacekeeper.collectors.workspace import Workspace
from pacekeeper.errors import PacekeeperError
from pacekeeper.places import store_folder
from pacekeeper.run import Commit
from pacekeeper.storage.journal import Journal


def add_options(parser: argparse.ArgumentParser, budget_help: str) -> None:
    selection.add_probe_options(parser, "the fewest steps to time in each launch")
    options.add_threshold(parser, DEFAULT_THRESHOLD, "the smallest change that counts")
    parser.add_argument("--budget", type=options.duration, metavar="SECONDS", help=budget_help)
    parser.add_argument(
        "--no-turns", action="store_true", help="never run two launches at the same time"
    )


def one_commit(repository: Repository, revision: str) -> Commit:
    return repository.commits(repository.resolve(revision))[0]


@contextlib.contextmanager
def set_up(
    args: argparse.Namespace, repository: Repository, commits: Sequence[Commit]
) -> Iterator[tuple[Rig, list[Probe]]]:
    here = Path.cwd().resolve()
    config = selection.chosen_config(args, repository, here)
    chosen = selection.chosen_probes(args, config, repository, here)
    probes = [probe for probe in chosen if probe.kind == "project"]
    standard = [probe.name for probe in chosen if probe.kind == "standard"]
    if not probes or (standard and args.probe):
        raise PacekeeperError(
            f"{standard[0]} is a standard probe, which measures the machine and not your code. "
            "Name a training command, or `collect` it at both commits and see `changes`."
        )
    machine, sites = this_machine(args.machine, config.device), Sites(repository, config)
    journal = Journal(store_folder(args.store, here))
    journal.create()
    progress(f"On {machine.name}")
    tasks = (task_for(commit, probe, config, repository) for commit in commits for probe in probes)
    selection.warn_of_harm(tasks, repository, config, sites.links.paths)
    with Workspace(echo=args.verbose) as workspace:
        yield Rig(repository, config, machine, journal, workspace, sites), probes
