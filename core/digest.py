"""A short, stable hash of plain values, by which stored things are recognised again."""

import functools
import hashlib
import json


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


@functools.cache
def secret_digest(text: str) -> str:
    """Slow and short, so that the journal is little help in guessing a password."""
    data = text.encode(errors="replace")
    return hashlib.scrypt(data, salt=b"pacekeeper", n=2**13, r=8, p=1, dklen=3).hex()
