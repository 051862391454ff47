"""`pacekeeper dashboard`"""

import argparse
from pathlib import Path

from pacekeeper.app import options
from pacekeeper.app.dashboard.server import serve
from pacekeeper.places import store_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_serving(parser)


def run(args: argparse.Namespace) -> int:
    serve(store_folder(args.store, Path.cwd()), args.port, not args.no_browser)
    return 0
