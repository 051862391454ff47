"""`pacekeeper prove`"""

import argparse
import os
from pathlib import Path

from pacekeeper.app.commands import paired
from pacekeeper.app.render import comparison, proof
from pacekeeper.app.render.terminal import print_json, say
from pacekeeper.app.render.text import as_text, proof_as_text
from pacekeeper.app.services.compare import ProveRequest, variants_named
from pacekeeper.collectors.paired.prove import LEAST_SECONDS, USUAL_COMPARISONS
from pacekeeper.errors import PacekeeperError
from pacekeeper.storage.git.repository import Repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pacekeeper prove BASE [HEAD] [options] [-- COMMAND...]"
    parser.add_argument(
        "base", metavar="BASE", help="a commit; or A...B, for B against where it left A"
    )
    parser.add_argument("head", nargs="?", metavar="HEAD", help="default: the working tree")
    parser.add_argument(
        "--patch", type=Path, metavar="FILE", help="write the patch here (default: in the store)"
    )
    paired.add_options(
        parser,
        "stop after this long, with the edits that are still suspects (default: "
        f"{USUAL_COMPARISONS} times the first comparison, and at least {LEAST_SECONDS:g} s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    repository = Repository.around(Path.cwd())
    base, head = variants_named(repository, args.base, args.head)
    if base == head:
        raise PacekeeperError(
            "The two sides are the same code, so there is no edit to undo. Name an older BASE."
        )
    if args.patch:
        _check_target(args.patch)
    compared = paired.answer(args, ProveRequest, repository, (base, head))
    if compared is None or not compared.reports:
        return 2 if compared else 0
    (report,) = compared.reports
    patch = Path(report.patch_file).read_bytes() if report.patch_file else b""
    where = str(args.patch) if patch and args.patch else report.patch_file
    if patch and args.patch:
        try:
            args.patch.write_bytes(patch)
        except OSError as error:
            raise PacekeeperError(
                f"{args.patch} cannot be written: {error.strerror}. "
                f"The patch is in {report.patch_file}."
            ) from error
    if args.json:
        found = proof.as_json(report.proof) if report.proof else {"edits": []}
        whole = {"patch": patch.decode(), "is_masked": False, "patch_file": where}
        print_json(found | whole | {"comparison": comparison.as_json(report)})
    elif report.proof:
        say(proof_as_text(report, where))
    else:
        say(as_text(report))
    return 2 if report.proof and report.proof.stopped else 0


def _check_target(path: Path) -> None:
    """Before any time is spent. Only an earlier patch is overwritten."""
    is_writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not is_writable:
        raise PacekeeperError(f"{path} cannot be written. Name a file in a folder that exists.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(10) not in (b"", b"diff --git"):
                raise PacekeeperError(
                    f"{path} exists and is not a patch, so it is left alone. Name another file."
                )
