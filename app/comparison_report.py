"""Print comparisons, for `compare` and `diff` alike."""

import argparse
from collections.abc import Sequence

from pacekeeper.analysis.comparison import Comparison
from pacekeeper.app.terminal import print_json, say
from pacekeeper.collectors.repository import Repository


def add_format_options(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--markdown", action="store_true", help="print Markdown")


def show(
    comparisons: Sequence[Comparison], repository: Repository | None, args: argparse.Namespace
) -> int:
    """Returns the exit status: 1 if any comparison is slower."""
    rows = [
        {
            "probe": one.probe,
            "verdict": one.verdict,
            "ratio": one.estimate.ratio,
            "interval": [one.estimate.low, one.estimate.high],
            "causes": [],
            "method": one.method,
            "notes": one.notes,
        }
        for one in comparisons
    ]
    if args.json:
        print_json(rows)
    else:
        for row in rows:
            say(f"{row['probe']}: {row['verdict']} {row['ratio']} {row['interval']}")
    return int(any(one.verdict == "slower" for one in comparisons))
