"""Read numbers as people write them: with a decimal point or comma, grouped digits, a currency or a unit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_OTHER = {".": ",", ",": "."}
_AFFIXES = (
    r"^(?P<sign>[-+]?)(?P<before>[$€£¥₹]?) ?(?P<digits>[-+]?[\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?)"
    r" ?(?P<after>(?:[%‰°$€£¥₹]|\pL)[\pL°/²³]{0,7}| \pL[\pL/]*[23])?$"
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
    parts = pc.extract_regex(cells, _AFFIXES)
    sign, before, digits, after = (pc.struct_field(parts, index) for index in range(4))
    nothing = pa.scalar("", cells.type)
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, nothing))
    counts = pc.value_counts(units.drop_null()).to_pylist()
    common = max(counts, key=lambda entry: entry["counts"], default={"values": "", "counts": 0})
    if not common["values"] or 2 * common["counts"] <= len(cells) - cells.null_count:
        return cells, ""
    bare = pc.binary_join_element_wise(sign, digits, nothing)
    return pc.if_else(pc.equal(units, common["values"]).fill_null(False), bare, cells), common["values"]


def readable(cells: pa.Array, decimal: str) -> np.ndarray:
    """Which cells are numbers under this decimal mark."""
    return mask(pc.match_substring_regex(cells, _pattern(decimal)))


def convert(cells: pa.Array, decimal: str) -> np.ndarray:
    """The values of cells that are all readable or null."""
    bare = pc.replace_substring_regex(cells, rf"[{_OTHER[decimal]}' ]|^\+", "")
    return floats(pc.replace_substring(bare, ",", "."))


def like_groups(cells: pa.Array) -> bool:
    """Whether there are points or commas, and each could as well separate thousands, as in 1.234."""
    fits = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$|^[^.,]*$"
    if not all(
        pc.all(pc.match_substring_regex(part, fits), min_count=0).as_py() for part in (cells[:20], cells)
    ):
        return False
    return bool(marked(cells).any())


def marked(cells: pa.Array) -> np.ndarray:
    return mask(pc.match_substring_regex(cells, "[.,]"))
