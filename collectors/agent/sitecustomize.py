"""Python imports this at start-up, from the folder that the launcher puts on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    elsewhere = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    # A script may call tools that run on an older Python; those are left alone.
    if sys.version_info >= (3, 9):  # noqa: UP036
        from pacekeeper.collectors.agent import start

        start()
    _run_hidden_sitecustomize()
