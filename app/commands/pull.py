"""`pacekeeper pull`"""

import argparse
from pathlib import Path

from pacekeeper.app import sharing
from pacekeeper.places import store_folder
from pacekeeper.storage.exchange import pull
from pacekeeper.storage.journal import Journal

add_arguments = sharing.add_arguments


def run(args: argparse.Namespace) -> int:
    remote = sharing.chosen_remote(args.remote)
    done = pull(Journal(store_folder(args.store, Path.cwd())), remote)
    if done.files:
        summary = f"Pulled {sharing.amount(done)} from {remote}."
    elif done.there:
        summary = f"Nothing new in {remote}."
    else:
        summary = f"Nothing has been pushed to {remote} yet."
    sharing.report(done, remote, summary, args.json)
    return 0
