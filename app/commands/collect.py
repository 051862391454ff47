"""`pacekeeper collect`"""

import argparse
import contextlib
import math
import os
import textwrap
import time
from pathlib import Path

from pacekeeper.app import options, selection
from pacekeeper.app.terminal import progress, say
from pacekeeper.app.wording import describe_run
from pacekeeper.collectors.collect import CONTROL, CONTROL_EVERY, Collector
from pacekeeper.collectors.failures import quoted_output
from pacekeeper.collectors.hardware import this_machine
from pacekeeper.collectors.lines import note_lines
from pacekeeper.collectors.plan import Plan, Task, make_plan, spread_out, task_for
from pacekeeper.collectors.repository import Repository
from pacekeeper.collectors.sides import Rig
from pacekeeper.collectors.workspace import Workspace
from pacekeeper.places import store_folder
from pacekeeper.redaction import Redactor
from pacekeeper.run import Run
from pacekeeper.storage.journal import Journal
from pacekeeper.units import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pacekeeper collect [REV or A..B] [options] [-- COMMAND...]"
    add = parser.add_argument
    add("revisions", nargs="?", default="HEAD", metavar="REV or A..B", help="default: HEAD")
    selection.add_probe_options(parser, "steps to time after warm-up")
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
    add("--newest-first", action="store_true", help="not both ends first and then ever finer")
    add("--retry-failed", action="store_true", help="launch failed commits again")
    add("--no-control", action="store_true", help="leave out the short control probe")
    profiling = parser.add_mutually_exclusive_group()
    profiling.add_argument(
        "--no-profile", action="store_true", help="only time; `diff` then cannot name causes"
    )
    profiling.add_argument(
        "--trace", type=Path, metavar="FOLDER", help="keep each new run's full trace, for Perfetto"
    )
    add("--no-turns", action="store_true", help="with --confirm: never run two launches at once")
    add("--dry-run", action="store_true", help="list the launches, and make none")
    add("--confirm", action="store_true", help="then settle new flags with `compare` and `bisect`")


def run(args: argparse.Namespace) -> int:
    here = Path.cwd().resolve()
    repository = Repository.around(here)
    config = selection.chosen_config(args, repository, here)
    chosen = selection.chosen_probes(args, config, repository, here)
    commits = repository.commits(args.revisions)[:: args.every]
    commits = commits if args.newest_first else spread_out(commits)
    machine, main = this_machine(args.machine, config.device), repository.main_branch(config.branch)
    journal = Journal(store_folder(args.store, here))
    collector = Collector(repository, config, machine, journal, not args.no_profile, args.trace)
    wanted = [task_for(commit, probe, config, repository) for commit in commits for probe in chosen]
    plan = make_plan(wanted, machine, journal, args.repeat, args.retry_failed)

    progress(f"On {machine.name}: {_describe_plan(plan)}")
    if plan.tasks:
        if repository.is_dirty():
            progress("Uncommitted changes are not measured: each commit runs in its own checkout.")
        selection.warn_of_harm(plan.tasks, repository, config, collector.sites.links.paths)
    if args.dry_run:
        for task in plan.tasks:
            command = Redactor(os.environ)(task.command) or "(standard probe)"
            say(f"{_label(task)}  {command}  # {task.commit.subject}")
        return 0
    tip = args.revisions.rpartition("..")[2] or "HEAD"
    note_lines(repository, journal, main, tip)
    deadline = time.monotonic() + (args.budget or math.inf)
    # With nothing measured, a CI job that is run again would otherwise turn green.
    status = _carry_out(plan, collector, args) if plan.tasks else 0 if plan.measured else 2
    if args.confirm:
        from pacekeeper.app.confirming import confirm_flags  # It loads DuckDB and NumPy.

        with Workspace(echo=args.verbose) as workspace:
            rig = Rig(repository, config, machine, journal, workspace, collector.sites)
            branch, turns = repository.branch_named(tip), not args.no_turns
            status = max(status, confirm_flags(rig, chosen, branch, deadline, turns))
    return status


def _describe_plan(plan: Plan) -> str:
    parts = [f"{len(plan.tasks)} to measure"]
    if plan.measured:
        parts.append(f"{len(plan.measured)} already measured")
    if plan.failed_before:
        parts.append(f"{len(plan.failed_before)} failed before (--retry-failed tries again)")
    return ", ".join(parts) + "."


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
            texts += [*quoted_output(failure), failure.message, advice or ""]
    said.update(texts)
    for text in filter(None, texts):
        progress(textwrap.indent(text, "    "))
