"""What the statements of the user's files are part of, and how values flow between them."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

_NAME = re.compile(r"[A-Za-z_]\w*")
_SET = re.compile(
    r"""([A-Za-z_]\w*)["']?\]?\s*(?:[-+*/]?=(?!=)|:)|--([\w-]+)|\b(?:def|class) (\w+)"""
)
# These say nothing about where a value goes.
_COMMON = {"self", "torch", "nn", "f", "np", "default", "type", "help", "else", "try", "lambda"}
_MOST_HOPS = 3


@dataclass(frozen=True)
class Statement:
    file: str
    # Of a block, only its header's lines.
    lines: range
    text: str
    # The headers of the blocks around it, outermost first.
    within: tuple["Statement", ...] = ()

    @property
    def is_definition(self) -> bool:
        return self.text.startswith(("def ", "async def ", "class ", "@"))

    @property
    def targets(self) -> set[str]:
        """The names under which its value goes on: those assigned, or its function's."""
        if self.text.startswith("return "):
            functions = re.findall(r"\bdef (\w+)", " ".join(one.text for one in self.within))
            return {name.lower() for name in functions[-1:]}
        left, equals, _ = self.text.partition(" = ")
        return names_in(left) if equals else set()


def names_in(text: str) -> set[str]:
    return {name.lower() for name in _NAME.findall(text)} - _COMMON


def names_set(text: str) -> set[str]:
    """By assignments, keywords, options, definitions and the keys of configuration files."""
    found = {name for match in _SET.findall(text) for name in match if name}
    return {name.lower().replace("-", "_") for name in found} - _COMMON


class Outline:
    def __init__(self, sources: Mapping[str, str]) -> None:
        statements = [one for file, text in sources.items() for one in _parse(file, text)]
        self._at = {(one.file, number): one for one in statements for number in one.lines}
        self._users: dict[str, list[Statement]] = {}
        for statement in statements:
            for name in names_in(statement.text):
                self._users.setdefault(name, []).append(statement)

    def at(self, file: str, number: int, text: str) -> Statement:
        """`text` stands for it where the file is unknown, or no Python."""
        return self._at.get((file, number)) or Statement(file, range(number, number + 1), text)

    def reached_by(self, names: Iterable[str]) -> dict[Statement, int]:
        """The statements that use these names, or names that those set; by the steps it takes."""
        reached: dict[Statement, int] = {}
        latest, seen = set(names), set(names)
        for hop in range(1, _MOST_HOPS + 1):
            users = [user for name in latest for user in self._users.get(name, ())]
            users = [user for user in users if reached.setdefault(user, hop) == hop]
            latest = {name for user in users for name in user.targets} - seen
            seen |= latest
        return reached


def _parse(file: str, source: str) -> Iterator[Statement]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    rows = source.split("\n")
    pending: list[tuple[ast.AST, tuple[Statement, ...]]] = [(node, ()) for node in tree.body]
    while pending:
        node, within = pending.pop()
        inner = [
            child
            for child in ast.iter_child_nodes(node)
            if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case)
        ]
        if isinstance(node, ast.stmt):
            first = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
            starts = [getattr(child, "lineno", node.lineno + 1) for child in inner]
            last = max(first, min(starts) - 1) if starts else node.end_lineno or first
            text = " ".join(row.strip() for row in rows[first - 1 : last])
            statement = Statement(file, range(first, last + 1), text, within)
            within = (*within, statement)
            yield statement
        pending += [(child, within) for child in inner]
