"""The `pacekeeper` command. Only the chosen command's module is imported, to start quickly."""

import argparse
import contextlib
import errno
import importlib
import io
import keyword
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from pacekeeper import __version__
from pacekeeper.app.render.terminal import expendable_stderr, progress
from pacekeeper.app.services.strays import gather_strays
from pacekeeper.errors import PacekeeperError
from pacekeeper.paths import NOTIFY_VARIABLE

COMMANDS = {
    "demo": "Measure a small real repository, and open the dashboard",
    "init": "Write the configuration and a GitHub workflow",
    "collect": "Measure the commits that are not yet measured",
    "record": "Time a whole run of a command, in place",
    "machine": "Run the standard probes, and judge this machine",
    "compare": "Measure two commits, flags or package versions until the verdict is sure",
    "diff": "Say why two commits, machines or traces differ, from what is stored",
    "bisect": "Find the first slow commit, or a package's first slow release",
    "prove": "Find the edits that made it slower by undoing them, and write the patch",
    "tune": "Say why training is slow, and measure what would make it faster",
    "changes": "List the flagged changes, and tell the team of new ones",
    "mark": "Mark a change as accepted or as noise",
    "runs": "List the stored runs",
    "forget": "Take bad runs out of the results, or delete one that holds a secret",
    "rename": "Rename a probe or a machine, and join its series",
    "import": "Read training logs, traces, tables and other trackers' files",
    "export": "Write the results as CSV, Parquet or github-action-benchmark's JSON",
    "push": "Send new results to a data branch, a folder or a bucket",
    "pull": "Fetch new results from there",
    "github": "Do the GitHub action's work for the current event",
    "sql": "Query the store with read-only SQL",
    "dashboard": "Serve the dashboard on this computer",
    "report": "Write the overview and the trends as one HTML file",
}
# These take a command of the user's after `--`.
_TAKE_A_COMMAND = ("collect", "record", "compare", "bisect", "prove", "tune")
_TRACEBACK = "PACEKEEPER_TRACEBACK"
_STORE_HELP = "the store (default: $PACEKEEPER_STORE, or .pacekeeper/ in the repository)"


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pacekeeper",
        description="Measure GPU training at each git commit, and find where it got slower.",
        epilog="Start with: pacekeeper collect main~20..main -- python train.py",
    )
    parser.add_argument("--version", action="version", version=f"pacekeeper {__version__}")
    parser.add_argument("--store", metavar="FOLDER", help=_STORE_HELP)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        if name == chosen:
            file = f"{name}_" if keyword.iskeyword(name) else name
            module = importlib.import_module(f"pacekeeper.app.commands.{file}")
            module.add_arguments(command)
            command.add_argument(
                "--store", metavar="FOLDER", default=argparse.SUPPRESS, help=_STORE_HELP
            )
            command.set_defaults(run=module.run)
    return parser


def _run(arguments: list[str]) -> int:
    named = zip(["", *arguments], arguments, strict=False)
    chosen = next(
        (word for before, word in named if word in COMMANDS and before != "--store"), None
    )
    command = None
    if chosen in _TAKE_A_COMMAND and "--" in arguments:
        split = arguments.index("--")
        arguments, command = arguments[:split], arguments[split + 1 :]
    for word in arguments:
        if word != word.encode(errors="replace").decode():
            raise PacekeeperError(f"The argument {word!a} is not UTF-8 text. Type it again.")
    parser = _parser(chosen)
    args, extra = parser.parse_known_args(arguments or ["--help"])
    if extra:
        hint = ". Put -- before your own command" if chosen in _TAKE_A_COMMAND else ""
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    args.command = command
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise PacekeeperError("The current folder was deleted. Go to another with cd.") from None
    for message in gather_strays(args.store, here):
        progress(message)
    # These URLs are secrets. No training script or Slurm job inherits them, so no run stores them.
    args.notify_urls = os.environ.pop(NOTIFY_VARIABLE, "")
    try:
        return int(args.run(args))
    finally:
        if args.notify_urls:
            os.environ[NOTIFY_VARIABLE] = args.notify_urls


@expendable_stderr()
def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run(list(sys.argv[1:] if arguments is None else arguments))
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except KeyboardInterrupt:
        _complain("\nInterrupted. Finished runs are stored, and `collect` does not repeat them.")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader has gone, as with `| head`.
        _complain("")
        return 128 + signal.SIGPIPE
    except Exception as error:
        if not isinstance(error, PacekeeperError | OSError) and os.environ.get(_TRACEBACK):
            raise
        # Never Python's status 1, which `compare` gives for a slowdown.
        _complain(f"pacekeeper: {_explained(error)}")
        return 2


def _explained(error: Exception) -> str:
    if isinstance(error, PacekeeperError):
        return str(error)
    from pacekeeper.redaction import Redactor

    if isinstance(error, OSError) and error.strerror:
        where = error.filename2 or error.filename or "A file or the output"
        text = f"{where} cannot be used: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            text += " Free some space on that disk; temporary files go where TMPDIR says."
    else:
        place = traceback.extract_tb(error.__traceback__)[-1]
        text = (
            f"Unexpected {type(error).__name__} at {place.filename}:{place.lineno}: {error}\n"
            f"This is a bug in Pacekeeper. For a report of it, set {_TRACEBACK}=1."
        )
    return f"{Redactor(os.environ)(text)} Finished runs are stored."


def _complain(text: str) -> None:
    with contextlib.suppress(OSError):
        if text:
            progress(text)
    # Python would try again at its exit to write what is left, and change the exit status.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
