"""`pacekeeper collect`"""

import argparse
import contextlib
import functools
import math
import os
import textwrap
import time
from collections.abc import Callable
from pathlib import Path

from pacekeeper.app import options, paired, selection
from pacekeeper.app.terminal import progress, say
from pacekeeper.app.wording import describe_run
from pacekeeper.collectors.collect import CONTROL, CONTROL_EVERY, Collector
from pacekeeper.collectors.failures import quoted_output
from pacekeeper.collectors.hardware import this_machine
from pacekeeper.collectors.lines import note_lines
from pacekeeper.collectors.links import Links
from pacekeeper.collectors.plan import Plan, Task, make_plan, spread_out, task_for
from pacekeeper.collectors.probe import Probe
from pacekeeper.collectors.repository import Repository
from pacekeeper.collectors.sides import Rig
from pacekeeper.collectors.slurm import arrays
from pacekeeper.collectors.slurm.cluster import Cluster, Ending, Order
from pacekeeper.collectors.slurm.inside import JobJournal
from pacekeeper.collectors.slurm.jobs import Job
from pacekeeper.collectors.workspace import Workspace
from pacekeeper.config import Config
from pacekeeper.errors import PacekeeperError
from pacekeeper.places import store_folder
from pacekeeper.redaction import Redactor
from pacekeeper.run import Machine, Run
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
    selection.add_cluster_option(parser, "as a job array")
    add("--no-wait", action="store_true", help="with --on: submit, say how far it is, and return")


def run(args: argparse.Namespace) -> int:
    here = Path.cwd().resolve()
    repository = Repository.around(here)
    config = selection.chosen_config(args, repository, here)
    chosen = selection.chosen_probes(args, config, repository, here)
    commits = repository.commits(args.revisions)[:: args.every]
    commits = commits if args.newest_first else spread_out(commits)
    wanted = [task_for(commit, probe, config, repository) for commit in commits for probe in chosen]
    if args.on:
        return _on_cluster(args, repository, config, wanted)
    if args.no_wait:
        raise PacekeeperError("--no-wait leaves jobs in Slurm's queue. Name a machine with --on.")
    machine = this_machine(args.machine, config.device)
    journal = Journal(store_folder(args.store, here))
    collector = Collector(repository, config, machine, journal, not args.no_profile, args.trace)
    plan = make_plan(wanted, machine, journal, args.repeat, args.retry_failed)

    _announce(plan, machine, repository, config, args)
    if args.dry_run:
        return 0
    note_lines(repository, journal, repository.main_branch(config.branch), _tip(args))
    deadline = time.monotonic() + (args.budget or math.inf)
    # With nothing measured, a CI job that is run again would otherwise turn green.
    status = _carry_out(plan, collector, args) if plan.tasks else 0 if plan.measured else 2
    if args.confirm:
        with Workspace(args.verbose, [task.command for task in wanted]) as workspace:
            rig = Rig(repository, config, machine, journal, workspace, collector.sites)
            status = max(status, _confirm(deadline, args, rig, chosen))
    return status


def _tip(args: argparse.Namespace) -> str:
    return str(args.revisions.rpartition("..")[2] or "HEAD")


def _confirm(
    deadline: float | None, args: argparse.Namespace, rig: Rig, probes: list[Probe]
) -> int:
    """Without a deadline it is in a job, whose time limit gives one."""
    from pacekeeper.app.confirming import confirm_flags  # It loads DuckDB and NumPy.

    deadline = deadline or time.monotonic() + args.longest
    branch = rig.repository.branch_named(_tip(args))
    return confirm_flags(rig, probes, branch, deadline, not args.no_turns)


def _announce(
    plan: Plan,
    machine: Machine,
    repository: Repository,
    config: Config,
    args: argparse.Namespace,
    under_way: int = 0,
) -> None:
    parts = [f"{len(plan.tasks)} to measure"]
    if under_way:
        parts.append(f"{under_way} already submitted")
    if plan.measured:
        parts.append(f"{len(plan.measured)} already measured")
    if plan.failed_before:
        parts.append(f"{len(plan.failed_before)} failed before (--retry-failed tries again)")
    progress(f"On {machine.name}: {', '.join(parts)}.")
    if plan.tasks:
        if repository.is_dirty():
            progress("Uncommitted changes are not measured: each commit runs in its own checkout.")
        selection.warn_of_harm(plan.tasks, repository, config, Links(repository, config.link).paths)
    for task in plan.tasks if args.dry_run else ():
        command = Redactor(os.environ)(task.command) or "(standard probe)"
        say(f"{_label(task)}  {command}  # {task.commit.subject}")


def _label(task: Task) -> str:
    return f"{task.commit.sha[:7]}  {task.probe.name}"


def _carry_out(
    plan: Plan,
    collector: Collector,
    args: argparse.Namespace,
    tell: Callable[[str], None] = progress,
) -> int:
    done = failed = 0
    said: set[str] = set()

    def starting(task: Task) -> None:
        if task.probe is CONTROL:
            tell("The control probe measures the machine itself.")
        else:
            tell(f"[{done + 1}/{len(plan.tasks)}] {_label(task)}  {task.commit.subject}")

    control_every = None if args.no_control else CONTROL_EVERY
    with Workspace(args.verbose, [task.command for task in plan.tasks]) as workspace:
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
    tell(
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


def _on_cluster(
    args: argparse.Namespace, repository: Repository, config: Config, wanted: list[Task]
) -> int:
    if args.budget:
        raise PacekeeperError(
            "--budget cannot bound jobs that wait in a queue. The machine's `time` limits each "
            "job, --every makes fewer of them, and --no-wait returns at once."
        )
    cluster = selection.chosen_cluster(args, config, repository)
    machine, journal = arrays.machine_named(cluster.request), Journal(cluster.store)
    wanted = [arrays.on_cluster(task, cluster.request) for task in wanted]
    said: set[str] = set()
    with contextlib.nullcontext() if args.dry_run else cluster.alone():
        # The queue comes first: a job that has left it has stored its runs.
        jobs, endings = cluster.earlier(set(map(arrays.claim, wanted)))
        for ending in () if args.dry_run else endings:
            _report(ending, said)
        whole = make_plan(wanted, machine, journal, args.repeat, args.retry_failed)
        plan = arrays.unclaimed(whole, jobs)
        _announce(plan, machine, repository, config, args, len(whole.tasks) - len(plan.tasks))
        shares = arrays.shares(plan, machine, journal, args.repeat, args.retry_failed)
        if args.dry_run:
            if shares:
                say(f"\n{cluster.script(len(shares))}")
            return 0
        note_lines(repository, journal, repository.main_branch(config.branch), _tip(args))
        work = functools.partial(_in_job, args, repository.root, journal.store, config)
        jobs += cluster.submit([Order(s.purpose, functools.partial(work, s)) for s in shares])

    # A run that failed while the user was away counts as if they had waited for it.
    failed = {arrays.claim(task) for task in plan.failed_before}
    status = 2 * any(failed.intersection(ending.job.purpose.claims) for ending in endings)
    if not jobs and not plan.measured:
        return 2
    if jobs:
        progress(cluster.how_to_leave(jobs))
        if args.no_wait:
            progress(cluster.describe(jobs, len({task.commit.sha for task in plan.measured})))
            return status
        status = max(status, _follow(cluster, jobs, said))
    if args.confirm and _has_flags(args, repository, cluster.store):
        confirm = functools.partial(_confirm, None)
        status = max(status, paired.in_allocation(cluster, args, config, wanted, confirm))
    return status


def _has_flags(args: argparse.Namespace, repository: Repository, store: Path) -> bool:
    from pacekeeper.app.overview import read_overview  # It loads DuckDB and NumPy.

    findings = read_overview(store, Path.cwd(), repository.branch_named(_tip(args))).findings
    if not any(f.to_confirm and f.change.series.machine == args.on for f in findings):
        progress("No flag needs confirming.")
        return False
    return True


def _follow(cluster: Cluster, jobs: list[Job], said: set[str]) -> int:
    statuses = [_report(ending, said) for ending in cluster.follow(jobs)]
    parts = [f"{counted(len(jobs), 'job')} ended"]
    if failed := sum(map(bool, statuses)):
        parts.append(f"{failed} with a failure")
    if lost := statuses.count(None):
        parts.append(f"{lost} unfinished, which the same command does again")
    progress(f"{', '.join(parts)}. See `pacekeeper changes` or `pacekeeper dashboard`.")
    return 2 if failed or lost else 0


def _report(ending: Ending, said: set[str]) -> int | None:
    """What a job printed. Notes are shown once, since most commits repeat them."""
    job = ending.job
    if results := job.read("out").rstrip():
        say(results)
    if (notes := job.read("err").rstrip()) and notes not in said:
        said.add(notes)
        progress(notes)
    if ending.lost:
        progress(f"{job.purpose.label}  {ending.lost}")
    job.mark_seen()
    return ending.status


def _in_job(
    args: argparse.Namespace, root: Path, store: Path, config: Config, share: arrays.Share
) -> int:
    machine, journal = this_machine(args.on, config.device), JobJournal(store)
    profile = not args.no_profile
    collector = Collector(Repository(root), config, machine, journal, profile, args.trace)
    return _carry_out(share.plan(machine, journal), collector, args, tell=lambda _: None)
