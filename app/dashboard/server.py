"""Serve the page on loopback, with none of Streamlit's outside requests."""

import contextlib
import os
import socket
import sys
import threading
import time
import webbrowser
from pathlib import Path

from pacekeeper.app.terminal import progress, say
from pacekeeper.errors import PacekeeperError
from pacekeeper.places import STORE_VARIABLE

_ADDRESS = "127.0.0.1"
_PORTS = range(8501, 8601)
_SETTINGS = {
    "server.address": _ADDRESS,
    # Headless, it asks for no e-mail address; given its address, it asks no outside host for one.
    "server.headless": True,
    "browser.serverAddress": _ADDRESS,
    "browser.gatherUsageStats": False,
    "server.fileWatcherType": "none",
    "global.developmentMode": False,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "type",
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
}


def free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else _PORTS:
        with socket.socket() as trial, contextlib.suppress(OSError):
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((_ADDRESS, port))
            return port
    raise PacekeeperError(f"Port {wanted or _PORTS[0]} is not free. Choose another with --port.")


def serve(store: Path, port: int | None, open_browser: bool) -> None:
    import streamlit as st

    port = free_port(port)
    os.environ[STORE_VARIABLE] = str(store)
    threading.Thread(target=_announce, args=(port, open_browser), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        st.App(Path(__file__).with_name("page.py")).run(config={**_SETTINGS, "server.port": port})


def _announce(port: int, open_browser: bool) -> None:
    while True:
        with contextlib.suppress(OSError), socket.create_connection((_ADDRESS, port)):
            break
        time.sleep(0.1)
    url = f"http://{_ADDRESS}:{port}"
    say(f"The dashboard is at {url} (Ctrl-C stops it).")
    if "SSH_CONNECTION" in os.environ:
        progress(f"From your own computer: ssh -L {port}:{_ADDRESS}:{port} {socket.gethostname()}")
    # Without a display, Python would start a text browser in this terminal.
    has_screen = {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ)
    if open_browser and (has_screen or sys.platform == "darwin"):
        webbrowser.open(url)
