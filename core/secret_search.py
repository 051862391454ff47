"""Find the secrets in a text: by the name that they follow, or by their own form."""

import functools
import re
from collections.abc import Iterator

Span = tuple[int, int]

# A private-use character. Put between a name and its value, it hides the one from the other.
WEDGE = "\ue000"

# Names are matched as lower-case words, so apiKey, API_KEY and --api-key are all "api key".
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OWNERS = (
    "api|access|secret|private|auth|account|license|signing|encryption|master|client|session"
    "|refresh|bearer|bot|hf|hub|wandb|github|ssh|aws"
)
# The name must end in the word: --hf-token is a secret, --max-tokens and --tokenizer are not.
_SECRET_NAME = re.compile(
    r"(?:\b(?:token|key|pass|pwd?|pat|auth|creds|dsn|jwt|sas|cookies?|webhooks?(?: ?urls?)?)"
    r"|pass ?(?:word|wd|phrase|code)s?|secrets?|credentials?|access key id"
    rf"|(?:{_OWNERS}) ?(?:key|token)s?)"
    r"(?: (?:value|str|string|b|base|hex|json|prod|dev|old|new))?$"
    r"|(?:password|passwd|api ?key) (?!file|path|dir|env|var|stdin|name)\w+$"
)
# Such a word in another place, as in HF_TOKEN_READ or --cometkey, may also be that of
# --token-mixer or --monkey. Then the value must look like a key.
_DOUBTFUL_NAME = re.compile(r"(?:token|key|pass|secret|credentials?|auth)\b")
_KEY_LIKE = (
    r"(?=[\w+=-]{0,60}?(?=[A-Za-z]{0,60}\d)(?=\d{0,60}[A-Za-z])[^\W_]{10})[\w+=-]++(?![./]\w)"
)
# It may be --comet-key or --model-key.
_KEY_OF_ANYTHING = re.compile(rf".*\b(?!(?:{_OWNERS}) )\w+ key")
_SHORTEST_KEY = 20
# Names that end in such a word, but are model or data options and not secrets.
_HARMLESS = re.compile(
    r"\b(?:(?:pad|eos|bos|unk|sep|cls|mask|start|end|stop|per|next|first|last) token"
    r"|(?:text|label|input|output|image|data|target|metric|sort|group|cache|monitor|dispatch) key"
    r"|(?:forward|backward|single|second|two) pass|key error)$"
)
_NAME = re.compile(
    r"(?<![\w.-])(?=[\w.-]{0,80}?"
    r"(?:token|key|pass|pw|pat|auth|cred|dsn|jwt|sas|cookie|webhook|secret|login))[\w.-]{1,100}",
    re.IGNORECASE,
)
_TAKES_SECRETS = re.compile(r"(auth|authenticate|login|password|credentials?)$", re.IGNORECASE)

_LITERAL = r"""(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\\"[^"\n]*\\")"""
# A shell joins adjacent pieces into one word, as in 'it'"'"'s'.
_QUOTED = rf"[rbf]?{_LITERAL}(?:{_LITERAL}|\\'|[\w-]+)*"
_BARE = (
    r"""(?:["'](?=\w)|[^\s"'&;,])"""
    rf"""(?:'"'"'|\\.|=(?!["'], ["'-]){_LITERAL}+|[^\s"'&;]|["'](?=\w))*"""
)
# Up to the closing bracket, or else to the end of the line, as in a traceback.
_BRACKETS = (
    rf"[(\[](?:(?:{_LITERAL}|[^()\[\]]){{0,200}}+[)\]]|(?:{_LITERAL}|[^()\[\]\n]){{0,200}}+)"
)
_VALUE = rf"(?P<value>{_QUOTED}|{_BARE})"
_AFTER_ANY = rf"""=|(?:\\?["']\]?\s*[:=]|{WEDGE}?: *[\w |]+=) *(?=[rbf]?[(\[]?\\?["'])"""
_AFTER_PLAIN_WORD = re.compile(rf"(?:{_AFTER_ANY}){_VALUE}")
# As configurations are printed, and as a default follows a variable's name.
_AFTER_NAME = re.compile(rf"(?:{_AFTER_ANY}|: +| += *){_VALUE}")
_AFTER_VARIABLE = re.compile(rf"""["'], *(?:default=)?(?P<value>{_LITERAL})(?=\))""")
# As a shell, a printed argv and argparse write it.
_AFTER_OPTION = re.compile(
    rf"""(?:{_AFTER_ANY}|(?:\s|\\\n)+(?![-\s])|["'], *(?=["'][^-])"""
    rf"""|["'],[^()\n]*?default=(?=["'])){_VALUE}"""
)
# As in tables of settings, and in lists of names and values: `--opts WANDB.API_KEY X`.
_KEY_AFTER_NAME = re.compile(rf"""(?::\n)?[ \t.:=|│"']{{1,80}}(?P<value>{_KEY_LIKE})""")
_FURTHER_VALUE = re.compile(rf"""(?: +(?![-|<>])|, *(?=["'][^-])){_VALUE}""")
_ARGUMENTS = re.compile(_BRACKETS)

_LONG_VALUE = 1000

_BASE64 = r"[A-Za-z0-9+/]"
_FORMS = [
    re.compile(pattern)
    for pattern in (
        rf"(?i)(?:\bbearer|\blogin \S+ password|\bsshpass -p)\s+{_VALUE}",
        rf"(?i)\bwandb login(?:\s+--host\s+\S+|\s+--\S+)*+\s+{_VALUE}",
        r"""(?i)\bauthorization["']?\]? *[:=] *["']?(?:[a-z]+ )?+(?P<value>[^\s"']{4,})""",
        rf"\baws configure set \S*(?:secret_access_key|session_token) +{_VALUE}",
        rf"""(?i)\bpassword["']?(?::| *=> *)(?P<value>{_LITERAL}|[^\s"',}}]+)""",
        r"(?i)\bcurl\b.{0,200}?\s(?:-u|--user) +[^\s:]+:(?P<value>\S+)",
        rf"\b(?:docker login|mysql|redis-cli)\b.{{0,200}}?\s-[pa] ?{_VALUE}",
        r"(?i)<(?P<tag>\w*(?:password|secret|token|apikey))>(?P<value>[^<\n]+)</(?P=tag)>",
        r"://(?P<value>[^/\s]+)(?=@)",
        # A password with a slash that nobody escaped. Digits before a slash are a port.
        r"""://(?P<value>[^\s/:@]*:(?!\d+/)[^\s"]{1,200})(?=@)""",
        r"""(?i)[?&](?:sig|signature|x-amz-signature|x-goog-signature)=(?P<value>[^\s&'"]+)""",
        r"""(?i)://(?:[\w.-]*hooks?\.[\w.-]+|[\w.:/-]{1,200}?/(?:web)?hooks?)/(?P<value>[^\s"']+)""",
        r"""\b(?:slack|discord|tgram|msteams)://(?P<value>[^\s"']+)""",
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?P<value>(?s:.+?))(?=-----END|\Z)",
        # Lines of a key whose beginning was cut off.
        rf"(?m)^[ +-]?(?P<value>(?=.*[G-Z])(?=.*[g-z])(?=.*\d){_BASE64}{{64,76}})$",
        rf"(?m)^[ +-]?(?P<value>{_BASE64}+=*)\n.?-----END [A-Z ]*PRIVATE KEY",
        r"\b(?P<value>hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"
        r"|gl(?:pat|rt|dt|ptt)-[\w-]{16,}|sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}"
        r"|(?:xox[a-z]|xapp)-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|wandb_v\d_\w{20,}|AIza[\w-]{30,}"
        r"|(?:ya29|hvs)\.[\w.-]{20,}|(?:pypi|nvapi|GOCSPX)-[\w-]{24,}|dapi[0-9a-f]{32}"
        r"|(?:npm|gsk|r8|dckr_pat|do[opr]_v1|whsec)_[A-Za-z0-9-]{24,}|SG\.[\w-]{16,}\.[\w-]{16,}"
        r"|(?:bot)?\d{8,10}:AA[\w-]{30,}|AGE-SECRET-KEY-\w+|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
    )
]
# A variable, a switch, or a short number as in --d-key 64. Masking those would merge two probes.
_NO_SECRET = re.compile(
    r"""(?:"?\$.*|["']?(?:\$\{?[A-Z_]+\}?|(?i:true|false|none|git)|\*\*\*|[\d.e-]{1,5}|)["']?)""",
    re.DOTALL,
)


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def is_harmless_name(name: str) -> bool:
    return bool(_HARMLESS.search(_words(name)))


@functools.lru_cache(4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(_words(name))) and not is_harmless_name(name)


def secret_spans(text: str) -> list[Span]:
    """In order, and without overlaps."""
    spans = [found.span("value") for form in _FORMS for found in form.finditer(text)]
    spans += named_values(text)
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if not _NO_SECRET.fullmatch(text, *span)):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged


def named_values(text: str) -> Iterator[Span]:
    """What follows a secret's name, even if it is only a variable that holds the secret."""
    return (span for _, span in _names_and_values(text))


def doubtful_values(text: str) -> list[str]:
    """The masked values that may well be settings, as in --model-key resnet50."""
    return [
        text[start:end]
        for name, (start, end) in _names_and_values(text)
        if _KEY_OF_ANYTHING.fullmatch(_words(name)) or _is_doubtful_name(name)
        if end - start < _SHORTEST_KEY and not _NO_SECRET.fullmatch(text, start, end)
    ]


def _is_doubtful_name(name: str) -> bool:
    has_word = _DOUBTFUL_NAME.search(_words(name))
    return bool(has_word) and not is_secret_name(name) and not is_harmless_name(name)


def _names_and_values(text: str) -> Iterator[tuple[str, Span]]:
    covered = 0
    for found in _NAME.finditer(text):
        name, end = found[0], found.end()
        # Searching again from each name deep inside a long value would take quadratic time.
        if covered - end > _LONG_VALUE:
            continue
        if text.startswith("(", end):
            spans = _literals(text, end) if _TAKES_SECRETS.search(name) else []
            yield from ((name, span) for span in spans)
        elif is_secret_name(name) or _is_doubtful_name(name):
            for start, covered in _values_after(name, text, end):
                yield name, (start, covered)


def _values_after(name: str, text: str, end: int) -> Iterator[Span]:
    if not is_secret_name(name):
        found = _KEY_AFTER_NAME.match(text, end)
    elif name.startswith("-"):
        found = _AFTER_OPTION.match(text, end)
    elif name.lower() in ("key", "pass", "pwd"):  # "Missing key: weight" holds no secret.
        found = _AFTER_PLAIN_WORD.match(text, end)
    else:
        found = _AFTER_NAME.match(text, end) or _AFTER_VARIABLE.match(text, end)
        found = found or _KEY_AFTER_NAME.match(text, end)
    while found and name != "PWD":
        yield from _literals(text, found.start("value")) or [found.span("value")]
        takes_several = name.startswith("-") and _words(name).endswith(("keys", "tokens"))
        found = _FURTHER_VALUE.match(text, found.end()) if takes_several else None


def _literals(text: str, start: int) -> list[Span]:
    """The unnamed strings in the brackets that open at `start`, as in auth=("bob", "pw")."""
    if not (inside := _ARGUMENTS.match(text, start)):
        return []
    literals = re.compile(_LITERAL).finditer(text, *inside.span())
    return [found.span() for found in literals if text[found.start() - 1] != "="]
