"""`pacekeeper runs`"""

import argparse
from pathlib import Path
from typing import Any

from pacekeeper.app.commands import options
from pacekeeper.app.commands.series_options import add_param_option, params_of
from pacekeeper.app.render.terminal import print_json, progress, say, table
from pacekeeper.app.services.forget import forgotten_runs
from pacekeeper.app.services.runs import RunsRequest, list_runs
from pacekeeper.errors import PacekeeperError
from pacekeeper.metrics import STEP_TIME
from pacekeeper.paths import store_folder
from pacekeeper.run import short_sha
from pacekeeper.series_key import SeriesFilter
from pacekeeper.storage.queries.listing import ListedRun
from pacekeeper.units import counted, quantity, shortened

_SHOWN, _SUBJECT_WIDTH = 30, 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("commits", nargs="?", metavar="REV", help="only this commit, or a range A..B")
    for noun in ("probe", "machine"):
        text = f"only this {noun}; repeatable"
        add(f"--{noun}", action="append", default=[], metavar="NAME", help=text)
    add_param_option(parser, "only runs with this parameter; repeatable")
    add("--branch", help="only the commits of this branch")
    add("--since", metavar="DATE", help="only runs from this day or time on (UTC)")
    add("--until", metavar="DATE", help="only runs up to this day or time (UTC)")
    add("--failed", action="store_true", help="only runs that failed")
    options.add_count(parser, "--limit", f"the newest N (default: {_SHOWN}; with --json, all)")
    add("--forgotten", action="store_true", help="list the forgotten runs instead")
    add("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace) -> int:
    store = store_folder(args.store, Path.cwd())
    if args.forgotten:
        return _show_forgotten(store, args)
    series = SeriesFilter(args.probe, (), args.machine, params_of(args.param))
    span = args.commits, args.branch, args.since, args.until
    limit = args.limit or (None if args.json else _SHOWN)
    found = list_runs(RunsRequest(store, Path.cwd(), series, *span, True, args.failed, limit))
    for problem in found.problems:
        progress(problem)
    if args.json:
        print_json([_as_json(each) for each in found.runs])
    elif found.runs:
        header = "run", "started (UTC)", "probe", "machine", "result", "commit"
        say(table(header, [_row(each) for each in found.runs]))
    else:
        say(f"{store} has no such runs.")
    if found.total > len(found.runs):
        progress(f"These are the newest {len(found.runs):,} of {found.total:,}. Raise --limit.")
    return 0


def _show_forgotten(store: Path, args: argparse.Namespace) -> int:
    filters = "commits", "probe", "machine", "param", "branch", "since", "until", "failed"
    if any(getattr(args, name) for name in filters):
        raise PacekeeperError("--forgotten lists them all. Leave the filters out.")
    forgotten = forgotten_runs(store)[: args.limit]
    rows = [
        [f.run_id, f.probe, f.machine, short_sha(f.commit or ""), f"{f.state} {f.made:%F}", f.note]
        for f in forgotten
    ]
    if args.json:
        print_json([vars(each) for each in forgotten])
    elif rows:
        say(table(("run", "probe", "machine", "commit", "state", "note"), rows))
    else:
        say("No run is forgotten.")
    return 0


def _row(run: ListedRun) -> list[str]:
    subject = shortened(run.subject or "", _SUBJECT_WIDTH)
    commit = f"{short_sha(run.commit or '')} {subject}"
    return [run.run_id, f"{run.started:%F %H:%M}", run.probe, run.machine, _result(run), commit]


def _result(run: ListedRun) -> str:
    if run.failure:
        return f"FAILED ({run.failure})"
    steps = [result for result in run.results if result.metric == STEP_TIME]
    text = counted(len(run.results), "figure")
    if len(steps) == 1:
        text = f"{quantity(steps[0].value, 's')}/step"
    elif len(run.results) == 1:
        text = quantity(run.results[0].value, run.results[0].unit)
    return text + ", disturbed" * run.disturbed + ", in no series" * (not run.in_series)


def _as_json(run: ListedRun) -> dict[str, Any]:
    keys = "metric", "params", "value", "unit"
    return vars(run) | {"results": [{k: getattr(r, k) for k in keys} for r in run.results]}
