"""`pacekeeper tune`"""

import argparse
import functools
from pathlib import Path

from pacekeeper.app.commands import paired
from pacekeeper.app.render import tuning_report
from pacekeeper.app.render.terminal import print_json, say
from pacekeeper.app.services.paired import variant_at, working_tree
from pacekeeper.app.services.tune import TuneRequest
from pacekeeper.collectors.tuning.search import DEFAULT_BUDGET
from pacekeeper.collectors.tuning.varying import parse_varied
from pacekeeper.storage.git.repository import Repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pacekeeper tune [REV] [options] [-- COMMAND...]"
    add = parser.add_argument
    add("revision", nargs="?", metavar="REV", help="a commit (default: the working tree)")
    add("--no-trials", action="store_true", help="only say why it is slow, from one launch")
    add("--exact", action="store_true", help="try only switches that do not change rounding")
    add(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B,C",
        help="try these values for {NAME} in the command, against the first; repeatable",
    )
    paired.add_options(parser, f"the time for all launches (default: {DEFAULT_BUDGET:g})")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--markdown", action="store_true", help="print Markdown, for an issue")


def run(args: argparse.Namespace) -> int:
    varied, repository = tuple(map(parse_varied, args.vary)), Repository.around(Path.cwd())
    code = variant_at(repository, args.revision) if args.revision else working_tree(repository)
    request = functools.partial(
        TuneRequest, varied=varied, exact=args.exact, searches=not args.no_trials
    )
    if found := paired.answer(args, request, repository, (code,)):
        if args.json:
            print_json(tuning_report.as_json(found))
        else:
            say((tuning_report.as_markdown if args.markdown else tuning_report.as_text)(found))
    return 2 if found and found.recipe.stopped else 0
