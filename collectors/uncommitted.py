"""Lay the user's uncommitted changes over a checkout of HEAD. The working tree is only read."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from pacekeeper.collectors.repository import Repository
from pacekeeper.collectors.workspace import remove

# Larger files that git does not know are data. Like ignored ones they need `--link`.
_LARGEST_COPY = 1 << 20


def uncommitted_files(repository: Repository) -> tuple[list[str], list[str]]:
    """Those that differ from HEAD's, and those that git neither tracks nor ignores."""
    changed = repository.ask("diff", "-z", "--name-only", "--no-renames", "HEAD", "--")
    new = repository.ask("ls-files", "-z", "--others", "--exclude-standard")
    return changed.split("\0")[:-1], new.split("\0")[:-1]


def lay_over(repository: Repository, checkout: Path, links: Sequence[str] = ()) -> None:
    changed, new = uncommitted_files(repository)
    for name in changed:
        _delete(checkout / name)
    unlinked = [name for name in new if not any(Path(name).is_relative_to(to) for to in links)]
    for name in (*changed, *_small(repository, unlinked)):
        source, target = repository.root / name, checkout / name
        if (source / ".git").exists() and not source.is_symlink():
            inner = Repository(source)
            for file in (*inner.tracked_files(), *_small(inner, uncommitted_files(inner)[1])):
                _bring(source / file, target / file)
        else:
            _bring(source, target)


def _small(repository: Repository, names: Sequence[str]) -> list[str]:
    return [name for name in names if (repository.root / name).lstat().st_size <= _LARGEST_COPY]


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove(path)
    elif path.is_symlink() or path.exists():
        path.unlink()


def _bring(source: Path, target: Path) -> None:
    if not source.is_symlink() and not source.is_file():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    _delete(target)
    shutil.copy2(source, target, follow_symlinks=False)
