"""Numbers as people read them: a value rounded to its standard error, durations, counts and lists."""

import math
from collections.abc import Iterable

_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float, digits: int = 3) -> str:
    """Return `value` to `digits` significant digits, or all of its whole part. NaN is the empty string."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e7:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}".replace("-", "−")
    text = f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"
    return text.replace("-", "−")


def tick(value: float) -> str:
    """Return a short axis label. Unicode superscripts spare Matplotlib's slow maths typesetting."""
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        return f"{value:,.6g}".replace("-", "−")
    mantissa, exponent = f"{value:.5e}".split("e")
    factor = {1.0: "", -1.0: "-"}.get(float(mantissa), f"{float(mantissa):g}×")
    return f"{factor}10".replace("-", "−") + str(int(exponent)).translate(_SUPERSCRIPT)


def percent(level: float) -> str:
    """Return a quantile's level, as 99.9% or, with more nines than can be counted, as 1 − 10⁻⁹."""
    return f"{100 * level:.10g}%" if level < 0.999995 else f"1 − {tick(float(f'{1 - level:.3g}'))}"


def estimate(value: float, se: float) -> str:
    """Return "value ± se", both cut at the second significant digit of the standard error."""
    if not (math.isfinite(value) and math.isfinite(se) and se > 0):
        return number(value)
    decimals = 1 - math.floor(math.log10(se))
    if not 0 <= decimals <= 7:
        return f"{number(value)} ± {number(se, 2)}"
    return f"{value:z,.{decimals}f} ± {se:.{decimals}f}".replace("-", "−")


def duration(seconds: float, digits: int = 3) -> str:
    """Return a time in the largest unit, from nanoseconds to seconds, in which it is at least one."""
    if not seconds > 0:
        return "0 s" if seconds == 0 else ""
    rounded = float(f"{seconds:.{digits}g}")
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((pair for pair in units if rounded >= pair[0]), (1e-9, "ns"))
    return f"{number(rounded / size, digits)} {unit}"


def counted(count: int, noun: str) -> str:
    """Return "1 trial" or "1,200 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 6) -> str:
    """Return "a, b and c". Items past `most` are counted instead of named."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
