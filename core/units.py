"""Write quantities for people, in the unit and with the digits that suit them."""

import math

from pacekeeper.run import Params

_DECIMAL = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_PREFIXES = {
    "s": ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n")),
    "B": ((2.0**40, "Ti"), (2.0**30, "Gi"), (2.0**20, "Mi"), (2.0**10, "Ki"), (1.0, "")),
    "B/s": _DECIMAL,
    "FLOP/s": _DECIMAL,
}


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The divisor and the unit in which `value` reads best: (0.001, "ms") for 0.02 s."""
    prefixes = _PREFIXES.get(unit)
    if not prefixes or not value:
        return 1.0, unit
    divisor, prefix = next((p for p in prefixes if abs(value) >= p[0]), prefixes[-1])
    return divisor, prefix + unit


def three_digits(value: float) -> str:
    if not value:
        return "0"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def quantity(value: float, unit: str) -> str:
    divisor, scaled_unit = scale_for(float(f"{value:.3g}"), unit)
    return f"{three_digits(value / divisor)} {scaled_unit}".rstrip()


def describe_ratio(
    ratio: float, interval: tuple[float, float] | None = None, word: str = ""
) -> str:
    """The new time over the old as "8.4% slower (7.9 to 8.9%)", or from 2 on as "2.3× faster".

    `word` stands in place of "slower" or "faster".
    """
    factor, *ends = (value if ratio > 1 else 1 / value for value in (ratio, *(interval or ())))
    unit, digits = ("×", 1) if factor >= 2 else ("%", 1 if factor < 1.1 else 0)
    amount, *span = (
        f"{value if factor >= 2 else 100 * (value - 1):.{digits}f}"
        for value in (factor, *sorted(ends))
    )
    text = f"{amount}{unit} {word or ('slower' if ratio > 1 else 'faster')}"
    return text + (f" ({' to '.join(span)}{unit})" if span else "")


def size(count: int) -> str:
    """An exact size, such as 256 MiB or 68 MB."""
    for divisor, prefix in (*_PREFIXES["B"][:-1], *_DECIMAL):
        text = f"{count / divisor:g}"
        if count >= divisor and float(text) * divisor == count and len(text) <= 4:
            return f"{text} {prefix}B"
    return f"{count:,} B"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def describe_params(params: Params) -> str:
    """A series' parameters in a few words: "host to device, pinned, 256 MiB, version 1"."""

    def describe(name: str, value: object) -> str:
        if name == "bytes" and isinstance(value, int):
            return size(value)
        return value if isinstance(value, str) else f"{name.replace('_', ' ')} {value}"

    in_order = sorted(params.items(), key=lambda item: (not isinstance(item[1], str), item[0]))
    return ", ".join(describe(name, value) for name, value in in_order)


def rounded_budget(seconds: float) -> int:
    """A --budget to suggest, in whole tens of seconds."""
    return 10 * math.ceil(seconds / 10)
