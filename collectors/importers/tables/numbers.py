"""Numbers as people and spreadsheets write them. An ambiguous one, such as 1,234, is refused."""

import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pacekeeper.collectors.importers.result_columns import Coded, coded, constant
from pacekeeper.collectors.importers.tables.grid import Grid

_CELL = re.compile(r"([-+]?[.,]?\d(?:[\d.,]|[' ](?=\d{3}))*)([eE][-+]?\d+)?\s*(.*)")
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_UNIT = re.compile(r"%|[^\W\d]+(/[^\W\d]+)?|")
# The minus sign, full-width signs, and typographic separators of thousands.
_ASCII_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c\u2019\xa0\u202f", "--.,'  ")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}(?:(?:\{other}\d{{3}})+|(?:\{other}\d\d)+\{other}\d{{3}}))"
        rf"(\{mark}\d*)?"
    )
    for mark, other in (".,", ",.")
}


def numbers_in(
    grid: Grid, name: str, decimal: str | None
) -> tuple[NDArray[np.float64], Coded[str]]:
    """For each row its number, or NaN, and any unit that the cell has behind it."""
    column = grid.columns[name]
    if decimal == "." or (not decimal and grid.separator != ";"):
        try:
            values = np.array([float(text or "nan") for text in column.values])
            if "_" not in "".join(column.values):
                return values[column.codes], constant("", len(column.codes))
        except ValueError:
            pass
    parts = [number_parts(text) for text in column.values]
    if not any(parts):
        # A duration such as 01:35 is not read, since it could be in hours or in minutes.
        found = map(_DURATION.fullmatch, column.values)
        fields = [each.groups("0") if each else ["nan"] * 4 for each in found]
        seconds = np.array(fields, float) @ (86_400, 3600, 60, 1)
        return seconds[column.codes], constant("s", len(column.codes))
    mark = decimal or _mark_of(grid, name)
    values = np.full(len(parts), math.nan)
    for place, each in enumerate(parts):
        if not each:
            continue
        if not _FORMS[mark].fullmatch(each[0]):
            word = "point" if mark == "." else "comma"
            problem = f"which is not a number with a decimal {word}. Fix it, or give --decimal."
            raise grid.cell_error(name, column.values[place], problem)
        digits = each[0].replace("," if mark == "." else ".", "").replace(",", ".")
        values[place] = float(digits + each[1])
    units = coded(each[2] if each else "" for each in parts)
    return values[column.codes], Coded(units.values, units.codes[column.codes])


def number_parts(text: str) -> tuple[str, str, str] | None:
    """The digits, the exponent and the unit, or None if it is not a number."""
    found = _CELL.fullmatch(text if text.isascii() else text.translate(_ASCII_SIGNS))
    if not found or not _UNIT.fullmatch(found[3]):
        return None
    return found[1].replace(" ", "").replace("'", ""), found[2] or "", found[3]


def _mark_of(grid: Grid, name: str) -> str:
    """By any number of the column that can be read only one way, or else of another column."""
    own = grid.columns[name].values
    if mark := _clear_mark(own):
        return mark
    marked = [text for text in own if (p := number_parts(text)) and ("," in p[0] or "." in p[0])]
    others = {_clear_mark(c.values[:1000]) for c in grid.columns.values() if _is_numeric(c)} - {
        None
    }
    has_commas = any("," in text for text in marked)
    if len(others) == 1 and (mark := others.pop()):
        return mark
    # Semicolons are the separator where commas are decimal and points divide thousands.
    if not marked or (not has_commas and grid.separator != ";"):
        return "."
    problem = "where the mark could be a decimal or a thousands separator."
    raise grid.cell_error(name, marked[0], f"{problem} Give --decimal point or --decimal comma.")


def _is_numeric(column: Coded[str]) -> bool:
    parts = [number_parts(text) for text in column.values[:1000] if text]
    return all(each and any(form.fullmatch(each[0]) for form in _FORMS.values()) for each in parts)


def _clear_mark(texts: Iterable[str]) -> str | None:
    for digits, exponent, _ in filter(None, map(number_parts, texts)):
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(digits)]
        if exponent:
            marks = [mark for mark in marks if mark in digits]
        if len(marks) == 1:
            return marks[0]
    return None
