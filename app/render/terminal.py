"""Write to the terminal. Results go to stdout, progress to stderr."""

import contextlib
import io
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Text as typed, with control characters spelled out so that they steer no terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def progress(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


class _Lossy(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError:
            return len(data)


@contextlib.contextmanager
def expendable_stderr() -> Iterator[None]:
    """Measuring goes on where stderr is closed, or is a log on a full disk."""
    if sys.stderr is not sys.__stderr__:
        yield
        return
    raw = _Lossy(sys.stderr.fileno(), "w", closefd=False) if sys.stderr else _Lossy(os.devnull, "w")
    encoding = sys.stderr and sys.stderr.encoding
    stream = io.TextIOWrapper(raw, encoding or None, "backslashreplace", line_buffering=True)
    with contextlib.redirect_stderr(stream):
        yield


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[plain(cell).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def print_json(value: object) -> None:
    print(json.dumps(_jsonable(value), indent=2))


def _jsonable(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    if value is None or isinstance(value, str | int):
        return value
    return float(value) if hasattr(value, "__float__") else str(value)
