"""Where things are kept."""

import os
from pathlib import Path

STORE_VARIABLE = "PACEKEEPER_STORE"


def repository_root(start: Path) -> Path | None:
    return next((p for p in (start, *start.parents) if (p / ".git").exists()), None)


def store_folder(named: str | None, start: Path) -> Path:
    named = named or os.environ.get(STORE_VARIABLE)
    if named:
        return (start / os.path.expanduser(named)).resolve()
    return (repository_root(start) or start) / ".pacekeeper"


def cache_folder() -> Path:
    """For what can be made again: environments, and the demo."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "pacekeeper"
