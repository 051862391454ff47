"""`pacekeeper collect`"""

import argparse
import contextlib
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

import msgspec

from pacekeeper import config as configuration
from pacekeeper.app import options
from pacekeeper.app.terminal import progress, say
from pacekeeper.app.wording import describe_run
from pacekeeper.collectors import probe as probes
from pacekeeper.collectors import shell
from pacekeeper.collectors.collect import CONTROL, CONTROL_EVERY, Collector
from pacekeeper.collectors.hardware import this_machine
from pacekeeper.collectors.hazards import install_warning, overwrite_warnings
from pacekeeper.collectors.lines import note_lines
from pacekeeper.collectors.plan import Plan, Task, make_plan, spread_out, task_for
from pacekeeper.collectors.probe import Probe
from pacekeeper.collectors.repository import Repository
from pacekeeper.collectors.workspace import Workspace
from pacekeeper.config import Config
from pacekeeper.errors import PacekeeperError
from pacekeeper.places import store_folder
from pacekeeper.redaction import Redactor
from pacekeeper.run import Run
from pacekeeper.storage.journal import Journal
from pacekeeper.units import counted

_SHOWN_OUTPUT_LINES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pacekeeper collect [REV or A..B] [options] [-- COMMAND...]"
    add = parser.add_argument
    add("revisions", nargs="?", default="HEAD", metavar="REV or A..B", help="default: HEAD")
    add(
        "--probe",
        action="append",
        default=[],
        metavar="NAME",
        help="a probe of pacekeeper.toml, or a standard one; repeatable (default: all in the file)",
    )
    add(
        "--steps",
        type=options.count,
        metavar="N",
        help=f"steps to time after warm-up (default: {probes.DEFAULT_STEPS})",
    )
    options.add_measuring(parser)
    add(
        "--link",
        action="append",
        default=[],
        metavar="PATH",
        help="an untracked file or folder that checkouts need; repeatable",
    )
    add(
        "--every",
        type=options.count,
        default=1,
        metavar="N",
        help="only every Nth commit, from the newest",
    )
    add(
        "--repeat",
        type=options.count,
        default=1,
        metavar="N",
        help="runs that each commit should have (default: 1)",
    )
    add(
        "--budget",
        type=options.duration,
        metavar="SECONDS",
        help="stop after this long (90, 10m, 2h)",
    )
    add(
        "--timeout",
        type=options.duration,
        metavar="SECONDS",
        help=f"fail a launch after this long (default: {probes.DEFAULT_TIMEOUT:g})",
    )
    add("--retry-failed", action="store_true", help="launch failed commits again")
    add("--no-control", action="store_true", help="leave out the short control probe")
    profiling = parser.add_mutually_exclusive_group()
    profiling.add_argument(
        "--no-profile", action="store_true", help="only time; `diff` then cannot name causes"
    )
    profiling.add_argument(
        "--trace", type=Path, metavar="FOLDER", help="keep each new run's full trace, for Perfetto"
    )
    add("--dry-run", action="store_true", help="list the launches, and make none")
    add("--verbose", "-v", action="store_true", help="show the output of each launch")


def run(args: argparse.Namespace) -> int:
    here = Path.cwd().resolve()
    repository = Repository.around(here)
    config = _config(args, repository, here)
    chosen = _probes(args, config, repository, here)
    commits = spread_out(repository.commits(args.revisions)[:: args.every])
    machine, main = this_machine(args.machine, config.device), repository.main_branch(config.branch)
    journal = Journal(store_folder(args.store, here))
    collector = Collector(repository, config, machine, journal, not args.no_profile, args.trace)
    wanted = [task_for(commit, probe, config, repository) for commit in commits for probe in chosen]
    plan = make_plan(wanted, machine, journal, args.repeat, args.retry_failed)

    progress(f"On {machine.name}: {_describe_plan(plan)}")
    if plan.tasks:
        _warn(plan, repository, config, collector.sites.links.paths)
    if args.dry_run:
        for task in plan.tasks:
            command = Redactor(os.environ)(task.command) or "(standard probe)"
            say(f"{_label(task)}  {command}  # {task.commit.subject}")
        return 0
    note_lines(repository, journal, main, args.revisions.rpartition("..")[2] or "HEAD")
    if plan.tasks:
        return _carry_out(plan, collector, args)
    # Or a CI job that is run again would turn green without a measurement.
    return 0 if plan.measured else 2


def _config(args: argparse.Namespace, repository: Repository, here: Path) -> Config:
    config = configuration.load(repository.root)
    links = [
        os.path.relpath(here / os.path.expanduser(path), repository.root) for path in args.link
    ]
    return msgspec.structs.replace(
        config, link=(*config.link, *links), device=args.device or config.device
    )


def _probes(
    args: argparse.Namespace, config: Config, repository: Repository, here: Path
) -> list[Probe]:
    overrides = probes.Overrides(args.steps, args.batch_size, args.timeout)
    if args.command is None:
        if args.name:
            raise PacekeeperError("--name names a command after --. To pick a probe, use --probe.")
        return probes.from_config(args.probe, config, repository, overrides)
    folder = os.path.relpath(here, repository.root)
    own = probes.from_command(shell.join(args.command), args.name, folder, overrides)
    return [
        own,
        *(probes.from_config(args.probe, config, repository, overrides) if args.probe else []),
    ]


def _describe_plan(plan: Plan) -> str:
    parts = [f"{len(plan.tasks)} to measure"]
    if plan.measured:
        parts.append(f"{len(plan.measured)} already measured")
    if plan.failed_before:
        parts.append(f"{len(plan.failed_before)} failed before (--retry-failed tries again)")
    return ", ".join(parts) + "."


def _warn(plan: Plan, repository: Repository, config: Config, links: Sequence[str]) -> None:
    if repository.is_dirty():
        progress("Uncommitted changes are not measured: each commit runs in its own checkout.")
    if warning := install_warning(config):
        progress(warning)
    linked = [Path(os.path.normpath(repository.root / link)) for link in links]
    for command, folder in dict.fromkeys((t.command, t.probe.folder) for t in plan.tasks):
        for warning in (
            overwrite_warnings(command, repository.root / folder, linked) if command else ()
        ):
            progress(warning)


def _label(task: Task) -> str:
    return f"{task.commit.sha[:7]}  {task.probe.name}"


def _carry_out(plan: Plan, collector: Collector, args: argparse.Namespace) -> int:
    done = failed = 0
    said: set[str] = set()

    def starting(task: Task) -> None:
        if task.probe is CONTROL:
            progress("The control probe measures the machine itself.")
        else:
            progress(f"[{done + 1}/{len(plan.tasks)}] {_label(task)}  {task.commit.subject}")

    control_every = None if args.no_control else CONTROL_EVERY
    with Workspace(echo=args.verbose) as workspace:
        runs = collector.run(plan, workspace, starting, args.budget, control_every)
        with contextlib.closing(runs):
            for task, run in runs:
                failure = run.measurement.failure
                advice = collector.link_advice(task, failure, workspace) if failure else None
                if task.probe is not CONTROL:
                    done, failed = done + 1, failed + bool(failure)
                    say(f"{_label(task)}  {describe_run(run)}")
                elif not failure:
                    continue
                _explain(run, advice, said)
    if left := len(plan.tasks) - done:
        progress(f"The budget is spent, with {left} left. The same command goes on from there.")
    progress(
        f"Stored {counted(done, 'run')}{f', {failed} of them failed' if failed else ''}. "
        "See `pacekeeper changes` or `pacekeeper dashboard`."
    )
    return 2 if failed else 0


def _explain(run: Run, advice: str | None, said: set[str]) -> None:
    """Notes and output are shown once, since most commits repeat them."""
    texts = [note for note in run.measurement.notes if note not in said]
    if failure := run.measurement.failure:
        if failure.message in said:
            texts.append(failure.message.splitlines()[0])
        else:
            output = failure.output.splitlines()[-_SHOWN_OUTPUT_LINES:]
            texts += [*(f"| {line}" for line in output), failure.message, advice or ""]
    said.update(texts)
    for text in filter(None, texts):
        progress(textwrap.indent(text, "    "))
