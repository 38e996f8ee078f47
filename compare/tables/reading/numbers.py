"""Read numbers as people write them: with a decimal point or comma, grouped digits, a currency or a unit."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_OTHER = {".": ",", ",": "."}
_SAMPLE = 50  # cells that are tried before a whole column is
_WITH_UNIT = re.compile(
    r"[-+<>]?([$€£¥₹]?) ?[-+]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d+)?"
    r" ?((?:[%‰°$€£¥₹]|[^\W\d_])(?:[°/]|[^\W\d_]){0,7}| [a-z/]+[23])?"
)
_NINES = [10**digits - k for digits in range(2, 10) for k in (1, 2, 3)]
_CODES = [
    *_NINES,
    *(int(d * n) for d in "78" for n in range(2, 7)),
    99.9,
    99.99,
    999.9,
    999.99,
    9999.9,
    9999.99,
]
SENTINELS = frozenset(
    [*_CODES, *(-code for code in _CODES), -9, -8, -7, -1, -32768, -9.99, -(2**31), 2**31 - 1]
)
_FILL = 1e20  # netCDF, GIS programs and instruments mark gaps with numbers from here up


def _pattern(decimal: str) -> str:
    point, group = f"[{decimal}]", f"[{_OTHER[decimal]}' ]"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+{lakhs}"
    return rf"(?i)^[-+]?((({whole})({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity)$"


def mask(flags: pa.Array) -> np.ndarray:
    """Arrow's booleans as NumPy's, with null as false."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(cells, pattern))


def floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _offsets(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1, 8 * cells.offset)


def characters(cells: pa.Array) -> bytes:
    """A column of large strings run together, which is far quicker to search than its cells."""
    ends = _offsets(cells)
    return cells.buffers()[2][ends[0] : ends[-1]].to_pybytes()


def has_words(cells: pa.Array) -> bool:
    """Whether there is more than numbers, dates and NA."""
    return bool(characters(cells).translate(None, b"0123456789.,:/-+% eENAa"))


def ends_in_digit(cells: pa.Array) -> np.ndarray:
    ends = _offsets(cells)
    last = np.frombuffer(b" " + characters(cells), np.uint8)[ends[1:] - ends[0]]
    return (last - np.uint8(ord("0")) < 10) & (ends[1:] > ends[:-1])


def plain(cells: pa.Array, present: np.ndarray | None = None) -> np.ndarray | None:
    """The values if all filled cells, or the `present` ones, are numbers as programs write them."""
    ends = _offsets(cells)
    present = ends[1:] > ends[:-1] if present is None else present
    buffers = (np.packbits(present, bitorder="little"), ends - ends[0], characters(cells).replace(b",", b"."))
    pointed = pa.Array.from_buffers(cells.type, len(cells), list(map(pa.py_buffer, buffers)))
    try:
        for start in (_SAMPLE, 100 * _SAMPLE):  # a cast is slow to fail
            if len(cells) > 10 * start:
                floats(pointed[:start])
        return floats(pointed)
    except pa.ArrowInvalid:
        return None


def normalised(cells: pa.Array) -> pa.Array:
    """Turn full-width digits, no-break spaces and typographic signs into their plain forms."""
    if characters(cells).isascii():
        return cells
    simple = pc.utf8_normalize(cells, "NFKC")
    return pc.replace_substring(pc.replace_substring_regex(simple, "[−–]", "-"), "’", "'")


def signed(cells: pa.Array) -> pa.Array:
    """An accountant's (12.50) and 12.50- are negative, and $ - is zero."""
    cells = pc.replace_substring_regex(cells, r"^([$€£¥₹]?) ?\((.*\d.*)\)( ?[%$€£]?)$", r"-\1\2\3")
    cells = pc.replace_substring_regex(cells, r"^([\d.,]*[.,]\d+)-$", r"-\1")
    return pc.replace_substring_regex(cells, r"^([$€£¥₹]) *-$", r"\10")


def without_unit(cells: pa.Array) -> tuple[pa.Array, str]:
    """Strip the one currency or unit that most cells carry; cells that carry another stay as they are."""
    present = cells.drop_null()
    sample = present.take(np.arange(0, len(present), 1 + len(present) // _SAMPLE)).to_pylist()
    found = Counter(m.groups("") for cell in sample if cell != "0" and (m := _WITH_UNIT.fullmatch(cell)))
    (before, after), count = found.most_common(1)[0] if found else (("", ""), 0)
    if not (before or after) or 2 * count <= len(sample) - sample.count("0"):
        return cells, ""
    pattern = rf"^([-+<>]?)\Q{before}\E ?(.*[\d.,]) ?\Q{after}\E$"
    return pc.replace_substring_regex(cells, pattern, r"\1\2"), (before + after).strip()


def mixed_units(cells: pa.Array) -> list[str]:
    """The two or three units of what must be measurements, as 5 kg and 300 g are and seat 12A is not."""
    spelt = pc.unique(cells.drop_null())[: 4 * _SAMPLE].to_pylist()
    found = [match for cell in spelt if (match := _WITH_UNIT.fullmatch(cell))]
    measured = any(re.search(r"\d[ .,]|[$€£¥₹%]", cell) for cell in spelt)
    units = sorted({"".join(match.groups("")).strip().removesuffix("s") for match in found})
    return units if measured and len(found) == len(spelt) > 10 and len(units) <= 3 else []


def readable(cells: pa.Array, decimal: str) -> np.ndarray:
    """Which cells are numbers under this decimal mark."""
    return matches(cells, _pattern(decimal))


def convert(cells: pa.Array, decimal: str) -> np.ndarray:
    """The values of cells that are all readable or null."""
    bare = pc.replace_substring_regex(cells, rf"[{_OTHER[decimal]}' ]|^\+", "")
    return floats(pc.replace_substring(bare, ",", "."))


def rough(cells: pa.Array) -> np.ndarray:
    """The numbers under the likelier mark, and NaN for all else: enough to check a total, not to fit."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return floats(cells)
    if not pa.types.is_large_string(cells.type):
        return np.full(len(cells), np.nan)
    values = None if like_groups(cells) else plain(cells, ends_in_digit(cells))
    if values is not None and not matches(cells.filter(np.isnan(values)), r"\d").any():
        return values
    cells = without_unit(signed(normalised(pc.utf8_trim_whitespace(cells))))[0]
    mark = max(".,", key=lambda mark: readable(cells[:1000], mark).sum())
    return convert(pc.if_else(readable(cells, mark), cells, None), mark)


def like_groups(cells: pa.Array) -> bool:
    """Whether there are points or commas, and each could as well separate thousands, as in 1.234."""
    fits = r"[-+]?[1-9]\d{0,2}[.,]\d{3}|[^.,]*"
    if not all(re.fullmatch(fits, cell or "") for cell in cells[:5].to_pylist()):
        return False
    text = characters(cells)
    return (b"." in text or b"," in text) and pc.all(pc.match_substring_regex(cells, f"^({fits})$")).as_py()


def sentinel(values: np.ndarray, codes: frozenset[float], span: tuple[float, float] | None) -> float | None:
    """One of the usual `codes` for a missing value that lies far from the other values, or from `span`."""
    ends = [
        end for end in (np.fmin.reduce(values), np.fmax.reduce(values)) if end in codes or abs(end) >= _FILL
    ]
    if not ends:
        return None
    others = np.unique(values[~np.isin(values, [*codes, *ends]) & ~np.isnan(values)])
    if span is None and len(others) < 2:
        return None
    low, high = span or (others[0], others[-1])
    for end in ends:
        repeated = np.count_nonzero(values == end) > 1
        far = max(low - end, end - high) > (1 if repeated else 3) * (high - low)
        if -10 < end < 0:  # small enough to be a value, unless it keeps recurring below positive ones
            far = repeated and len(others) > 10 and (low > 0 or (low == 0 and end < -1))
        if abs(end) >= _FILL:
            far = abs(end) > 1e10 * max(abs(low), abs(high))
        if far or (end <= -99 and low >= 0):
            return float(end)
    return None
