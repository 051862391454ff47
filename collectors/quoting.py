"""Take the secrets out of a line of source, and leave its code readable."""

import re
from collections.abc import Callable

# In Python a secret stands in a string or a comment. `key=lambda` and `token = ids[0]` are none.
_TEXT = re.compile(r"""((?:\b[rbfu]{1,2})?(?:"[^"]*"?|'[^']*'?)|#.*)""")
_BEFORE_CODE = re.compile(r"(?=[=:](?!\s*$))")
# A character for private use, which no pattern of a secret allows between a name and its value.
_WEDGE = "\ue000"


def redact_source(file: str, line: str, redact: Callable[[str], str]) -> str:
    if not file.endswith(".py"):
        return redact(line)
    pieces = _TEXT.split(line)
    pieces[::2] = [_BEFORE_CODE.sub(_WEDGE, code) for code in pieces[::2]]
    return redact("".join(pieces)).replace(_WEDGE, "")
