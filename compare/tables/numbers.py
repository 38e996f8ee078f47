"""Read numbers as people write them: with a decimal point or comma, grouped digits, a currency or a unit."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_OTHER = {".": ",", ",": "."}
_SAMPLE = 50  # cells that are tried before a whole column is
_WITH_UNIT = re.compile(
    r"[-+]?([$€£¥₹]?) ?[-+]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d+)?"
    r" ?((?:[%‰°$€£¥₹]|[^\W\d_])(?:[°/]|[^\W\d_]){0,7}| [a-z/]+[23])?"
)


def _pattern(decimal: str) -> str:
    point, group = f"[{decimal}]", f"[{_OTHER[decimal]}' ]"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+{lakhs}"
    return rf"(?i)^[-+]?((({whole})({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity)$"


def mask(flags: pa.Array) -> np.ndarray:
    """Arrow's booleans as NumPy's, with null as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def floats(values: pa.Array) -> np.ndarray:
    return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def normalised(cells: pa.Array) -> pa.Array:
    """Turn full-width digits, no-break spaces and typographic signs into their plain forms."""
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return cells
    plain = pc.utf8_normalize(cells, "NFKC")
    return pc.replace_substring(pc.replace_substring_regex(plain, "[−–]", "-"), "’", "'")


def without_unit(cells: pa.Array) -> tuple[pa.Array, str]:
    """Strip the one currency or unit that most cells carry; cells that carry another stay as they are."""
    present = cells.drop_null()
    sample = present.take(np.arange(0, len(present), 1 + len(present) // _SAMPLE)).to_pylist()
    found = Counter(match.groups("") for cell in sample if (match := _WITH_UNIT.fullmatch(cell)))
    (before, after), count = found.most_common(1)[0] if found else (("", ""), 0)
    if not (before or after) or 2 * count <= len(sample):
        return cells, ""
    pattern = rf"^([-+]?)\Q{before}\E ?(.*[\d.,]) ?\Q{after}\E$"
    return pc.replace_substring_regex(cells, pattern, r"\1\2"), (before + after).strip()


def contains(cells: pa.Array, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def plain(cells: pa.Array) -> np.ndarray | None:
    """The values if all are numbers as a program writes them, with at most a point or a comma; else None."""
    try:
        floats(pc.replace_substring(cells[:_SAMPLE], ",", "."))  # a cast is slow to fail
        return floats(pc.replace_substring(cells, ",", "."))
    except pa.ArrowInvalid:
        return None


def readable(cells: pa.Array, decimal: str) -> np.ndarray:
    """Which cells are numbers under this decimal mark."""
    return mask(pc.match_substring_regex(cells, _pattern(decimal)))


def convert(cells: pa.Array, decimal: str) -> np.ndarray:
    """The values of cells that are all readable or null."""
    bare = pc.replace_substring_regex(cells, rf"[{_OTHER[decimal]}' ]|^\+", "")
    return floats(pc.replace_substring(bare, ",", "."))


def like_groups(cells: pa.Array) -> bool:
    """Whether there are points or commas, and each could as well separate thousands, as in 1.234."""
    fits = r"[-+]?[1-9]\d{0,2}[.,]\d{3}|[^.,]*"
    if not all(re.fullmatch(fits, cell or "") for cell in cells[:5].to_pylist()):
        return False
    if not pc.all(pc.match_substring_regex(cells, f"^({fits})$")).as_py():
        return False
    return bool(marked(cells).any())


def marked(cells: pa.Array) -> np.ndarray:
    return mask(pc.match_substring_regex(cells, "[.,]"))
