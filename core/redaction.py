"""Keep secrets out of what is stored: commands, output, variables and source lines."""

import base64
import contextlib
import functools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from urllib.parse import quote, quote_plus, unquote

from pacekeeper.secret_search import (
    WEDGE,
    is_harmless_name,
    is_secret_name,
    named_values,
    secret_spans,
)

MASK = "***"

# In a variable's name the word may also stand in the middle, as in TOKEN_FOR_HUB.
_SECRET_VARIABLE = re.compile(
    r"(.*_)?(token|secret|password|passwd|pass|credentials?|auth|api_?key|(access|private)_key)_.*"
    r"|PACEKEEPER_NOTIFY",
    re.IGNORECASE,
)
_NAMES_A_PATH = re.compile(r".*(PATH|FILE|DIR|SOCK|PWD)", re.IGNORECASE)
# A shorter value would be masked all over the text: think of TOKEN=1 or AUTH=none.
_DISTINCTIVE = re.compile(r".{6,}|(?=.*[A-Za-z])(?=.*[^A-Za-z]).{4,}", re.DOTALL)


class Redactor:
    """Masks what looks like a secret, and the secrets of `environ` and `command` anywhere."""

    def __init__(self, environ: Mapping[str, str], command: str = "") -> None:
        secrets = {*_secrets_in(command), *_secret_arguments(command)}
        for start, end in named_values(command):
            secrets |= {
                environ.get(name, "") for name in re.findall(r"\$\{?(\w+)", command[start:end])
            }
        for name, value in environ.items():
            is_path = value.startswith("/") and (_NAMES_A_PATH.match(name) or os.path.exists(value))
            if _is_secret_variable(name) and not is_path:
                secrets.add(value)
            # Any variable may hold a URL with a password.
            secrets |= _secrets_in(value)
            if not is_secret_name(name):
                secrets |= _secrets_in(f"{name}={value}")
        forms = {form for secret in secrets for form in _as_printed(secret)}
        self._secrets = sorted(forms, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """The number of lines stays the same."""
        for secret in self._secrets:
            text = text.replace(secret, _mask_for(secret))
        edges = [0, *(edge for span in secret_spans(text) for edge in span), len(text)]
        pieces = [text[start:end] for start, end in pairwise(edges)]
        pieces[1::2] = map(_mask_for, pieces[1::2])
        return "".join(pieces)

    def variable(self, name: str, value: str) -> str:
        return MASK if _is_secret_variable(name) else self(value)


def _mask_for(secret: str) -> str:
    return MASK + "\n" * secret.count("\n")


def _is_secret_variable(name: str) -> bool:
    in_the_middle = bool(_SECRET_VARIABLE.fullmatch(name)) and not is_harmless_name(name)
    return in_the_middle or is_secret_name(name)


def _shell_words(text: str) -> list[str]:
    with contextlib.suppress(ValueError):
        return shlex.split(text)
    return []


@functools.lru_cache(1024)
def _secrets_in(text: str) -> frozenset[str]:
    found = set()
    for start, end in secret_spans(text):
        value = text[start:end]
        found |= {value.strip("\"'"), " ".join(_shell_words(value))}
        if text.endswith("://", 0, start):
            found.add(unquote(password := value.partition(":")[2]))
            found.add(password)
    return frozenset(found)


def _secret_arguments(command: str) -> Iterator[str]:
    """Only the shell's words show where a value with spaces ends, as in '--password=a b'."""
    for word in _shell_words(command):
        name, _, value = word.partition("=")
        if re.fullmatch(r"-[\w.-]+", name) and is_secret_name(name) and _secrets_in(word):
            yield value


def _as_printed(secret: str) -> set[str]:
    """The secret, the items of a list, and how a shell, repr, JSON, a URL or base64 writes it."""
    if not _DISTINCTIVE.fullmatch(secret):
        return set()
    data = os.fsencode(secret)
    return {
        secret,
        *(item for item in re.split(r"[,\s]+", secret) if len(item) >= 8),
        secret.replace("'", "'\"'\"'"),
        secret.replace("'", "\\'"),
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        quote(data, safe=""),
        quote_plus(data),
        base64.b64encode(data).decode().rstrip("="),
    }


# Python source has secrets only in strings and comments: not in `key=lambda` or `token = ids[0]`.
_STRING = "|".join(rf"{q * 3}(?s:.*?)(?:{q * 3}|\Z)|{q}[^{q}\n]*{q}?" for q in "\"'")
_TEXT = re.compile(rf"((?:\b[rbfu]{{1,2}})?(?:{_STRING})|#.*)")
_BEFORE_CODE = re.compile(r"(?=[=:](?!\s*[(\[]?\s*$))")


def redact_source(file: str, text: str, redact: Callable[[str], str]) -> str:
    if not file.endswith(".py"):
        return redact(text)
    pieces = _TEXT.split(text)
    pieces[::2] = [_BEFORE_CODE.sub(WEDGE, code) for code in pieces[::2]]
    return redact("".join(pieces)).replace(WEDGE, "")
