"""`pacekeeper push`"""

import argparse
from pathlib import Path

from pacekeeper.app import sharing
from pacekeeper.places import store_folder
from pacekeeper.storage.exchange import push
from pacekeeper.storage.journal import Journal

add_arguments = sharing.add_arguments


def run(args: argparse.Namespace) -> int:
    journal = Journal(store_folder(args.store, Path.cwd()))
    remote = sharing.chosen_remote(args.remote)
    done = push(journal, remote)
    if done.files:
        summary = f"Pushed {sharing.amount(done)} to {remote}."
    elif journal.folder.is_dir():
        summary = f"Nothing new to push to {remote}."
    else:
        summary = f"Nothing to push: there is no store at {journal.store} yet."
    sharing.report(done, remote, summary, args.json)
    return 0
