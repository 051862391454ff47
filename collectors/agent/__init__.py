"""The agent: it times an unmodified script from inside the user's process.

It runs in the user's Python (3.9 and later), and needs only the standard library and torch.
"""

from __future__ import annotations

import json
import os
import sys

from pacekeeper.collectors.agent import facts, imports
from pacekeeper.timer import OUTPUT, StepTimer

# JSON with the arguments of `imports.Redirect`. `record` runs in place, and leaves it unset.
REDIRECT = "PACEKEEPER_REDIRECT"


def start() -> None:
    """Run at interpreter start-up, in every Python process of a launch."""
    if REDIRECT in os.environ:
        redirect = imports.Redirect(**json.loads(os.environ[REDIRECT]))
        redirect.install()
        facts.SOURCES["foreign"] = redirect.foreign_files
    if OUTPUT in os.environ:
        StepTimer.describe = facts.describe
        sys.meta_path.insert(0, imports.AfterImport("torch", _watch_torch))


def _watch_torch() -> None:
    from pacekeeper.collectors.agent import boundaries

    boundaries.start_with_first_optimizer()
