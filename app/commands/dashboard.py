"""`pacekeeper dashboard`"""

import argparse
from pathlib import Path

from pacekeeper.app import options
from pacekeeper.app.dashboard.server import LOOPBACK, serve
from pacekeeper.places import store_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_serving(parser)
    parser.add_argument(
        "--host",
        default=LOOPBACK,
        metavar="ADDRESS",
        help=f"the address to listen on (default: {LOOPBACK}, this computer only)",
    )
    parser.add_argument(
        "--read-only",
        action=argparse.BooleanOptionalAction,
        help="switch triage off (default: off on loopback, on at any other address)",
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        type=options.host_name,
        metavar="NAME",
        help="also answer to this name on loopback, as behind a proxy; repeatable",
    )


def run(args: argparse.Namespace) -> int:
    store = store_folder(args.store, Path.cwd())
    serve(store, args.port, not args.no_browser, args.host, args.read_only, args.allow_host)
    return 0
