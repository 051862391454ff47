"""A file of worked-out answers, each under a digest of all that it depends on.

It is derived data. Whoever finds it missing, damaged or unwritable works the answers out again.
"""

import contextlib
import gzip
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

Answers = dict[str, list[float]]

# Several branches and thresholds of a store with a million points. The longest unused go first.
_MOST_ANSWERS = 20_000


@contextlib.contextmanager
def remembered(path: Path) -> Iterator[Answers]:
    """The answers in `path`, oldest first. Those added meanwhile are kept for the next reader."""
    try:
        # gzip's checksum tells a damaged answer from a good one.
        answers = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Answers)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeError):
        answers = {}
    known = len(answers)
    yield answers
    if len(answers) > known:
        _replace(path, dict(list(answers.items())[-_MOST_ANSWERS:]))


def _replace(path: Path, answers: Answers) -> None:
    """By renaming, so that readers need no lock. Of two writers at once, the later wins."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    with contextlib.suppress(OSError):
        try:
            partial.write_bytes(gzip.compress(msgspec.json.encode(answers), compresslevel=1))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
