"""A table as columns of text."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pacekeeper.collectors.importers.figures import Coded, Integers, numbering
from pacekeeper.collectors.importers.reading import NoTimings
from pacekeeper.errors import PacekeeperError

MOST_COLUMNS = 5_000
MOST_CELLS = 200_000_000
ROWS_AT_ONCE = 2_000


@dataclass(frozen=True)
class Grid:
    columns: dict[str, Coded[str]]
    # Each row's line in the file.
    lines: Integers
    # Between cells. Empty for JSON.
    separator: str

    def line_of(self, name: str, text: str) -> int:
        """Where that column first holds that text."""
        column = self.columns[name]
        return int(self.lines[np.argmax(column.codes == column.values.index(text))])


class GridBuilder:
    """Keeps each distinct text once."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[dict[str, int], array[int]]] = {}
        self._lines = array("q")

    def add(self, columns: Iterable[tuple[str, Iterable[str]]], lines: Sequence[int]) -> None:
        """Further rows. A column that they lack, or that earlier ones lacked, is empty there."""
        before, after = len(self._lines), len(self._lines) + len(lines)
        for name, cells in columns:
            numbers, codes = self._column(name, before, after)
            codes.extend(map(numbers.__getitem__, cells))
        self._lines.extend(lines)

    def grid(self, separator: str) -> Grid:
        if not (rows := len(self._lines)):
            raise NoTimings("It has a header, and no rows.")
        columns = {}
        for name in list(self._columns):
            numbers, codes = self._column(name, rows, rows)
            column = Coded(list(numbers), np.frombuffer(codes, np.int64))
            is_trim = list(map(str.strip, column.values)) == column.values
            columns[name] = column if is_trim else column.map(str.strip)
            del self._columns[name]
        return Grid(columns, np.frombuffer(self._lines, np.int64), separator)

    def _column(self, name: str, filled: int, rows: int) -> "tuple[dict[str, int], array[int]]":
        if name not in self._columns:
            self._columns[name] = numbering(), array("q")
        if len(self._columns) > MOST_COLUMNS or rows * len(self._columns) > MOST_CELLS:
            raise PacekeeperError(
                f"It has more than {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells, which are the "
                "limits. Split it."
            )
        numbers, codes = self._columns[name]
        if missing := filled - len(codes):
            codes.extend([numbers[""]] * missing)
        return numbers, codes
