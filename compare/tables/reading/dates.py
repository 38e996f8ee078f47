"""Read dates as days since 1970, and times of day and durations as days. A time with no zone is UTC.

A two-digit year is a question if it is after this year's and before 69, or, in a new file, over ten years
outside the training dates. A date such as 9999-12-31 or 1900-01-01 is one if it lies far from the others.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading.numbers import matches

_TIME = r"(?:[T ,:]+(?P<time>\d{1,2}:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?))?))?$"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d\d)?\d\d"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_SHAPES = (
    rf"(?i)^{_WEEKDAY}(?:\d{{4}}[-/.] ?\d\d?[-/.] ?\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}"
    r"|\d{4}-(?:0[1-9]|1[0-2])"
    rf"|{_DAY}[-./ ]*{_MONTH}[-,/ ]*{_YEAR}|{_MONTH} {_DAY}[-, ]+{_YEAR}|{_MONTH}[- ]\d{{4}}){_TIME}"
)
_VERSION = r"^\d\.\d\d?\.\d\d?$|^\d\d?\.\d\.\d\d?$"
_FIELD, _AFTER = r"\d+|[a-z]+", r"(?:st|nd|rd|th)?\W*"
_FIELDS = rf"(?i)^{_WEEKDAY}(?P<a>{_FIELD}){_AFTER}(?P<b>{_FIELD}){_AFTER}(?P<c>\d*){_TIME}"
_CLOCK = (
    r"(?i)^(?:(?P<d>-?\d+) days?,? \+?|-)?"
    r"(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?$"
)
_DAYS_A_YEAR = 365.2425
EXCEL_1970 = 25_569  # the number of 1 January 1970 in a spreadsheet
_OTHER_1970S = (3_653, 0)  # in Stata and SAS, and in R
SENTINELS = frozenset(
    np.array(["0001-01-01", "1899-12-30", "1900-01-01", "2999-12-31", "9999-12-31"], "M8[D]").astype(float)
)


def months_first(cells: pa.Array) -> pa.Array:
    """2024 Apr, 2024Q2 and Q2 2024 as Apr 2024."""
    cells = pc.replace_substring_regex(cells, rf"(?i)^(\d{{4}})[- ]?({_MONTH}|q[1-4])$", r"\2 \1")
    for quarter in range(4) if matches(cells, "^[qQ]").any() else ():
        cells = pc.replace_substring_regex(
            cells, rf"^[qQ]{quarter + 1}[- ](\d{{4}})$", rf"{_MONTHS[3 * quarter]} \1"
        )
    return cells


def readable(cells: pa.Array) -> np.ndarray:
    """Which cells have the shape of a date."""
    return matches(cells, _SHAPES) & ~matches(cells, _VERSION)


def days(stamps: pd.Series) -> np.ndarray:
    moments = pd.to_datetime(stamps, format="mixed", utc=True, errors="coerce").dt.as_unit("us")
    return ((moments - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy(
        float, na_value=np.nan
    )


def zone(cells: pa.Array) -> str | None:
    """Whether times have the zone "none", "UTC" or a "local" one. None for dates alone."""
    if pa.types.is_timestamp(cells.type):
        if cells.type.tz:
            return "UTC" if cells.type.tz in ("UTC", "+00:00") else "local"
        return "none" if (days(cells.to_pandas()) % 1 > 0).any() else None
    if pa.types.is_date(cells.type) or not matches(cells, ":").any():
        return None
    if matches(cells, r":\d\d.*[-+][\d:]*[1-9][\d:]*$").any():
        return "local"
    return "UTC" if matches(cells, r"(?i):\d\d.*(z|utc|gmt|[-+][0:]+)$").any() else "none"


def year(day: np.ndarray) -> np.ndarray:
    return 1970 + day / _DAYS_A_YEAR


def compact(values: np.ndarray) -> np.ndarray:
    """Numbers such as 20240131 as days since 1970; NaN for all others."""
    fits = (values > 1900_00_00) & (values < 2100_00_00) & (values % 1 == 0)
    whole = np.where(fits, values, 0).astype(int)
    return _calendar(whole // 10_000, whole // 100 % 100, whole % 100)


def are_serial(values: np.ndarray, span: tuple[float, float], slack: float = 0) -> bool:
    """Whether the numbers are days near `span` as a spreadsheet counts them, and as no other program does."""
    margin = max(span[1] - span[0], 2 * _DAYS_A_YEAR) + slack
    low, high = np.nanmin(values) - span[0] + margin, np.nanmax(values) - span[1] - margin
    return bool(high <= EXCEL_1970 <= low) and not any(high <= other <= low for other in _OTHER_1970S)


def orders(cells: pa.Array) -> list[str]:
    """The orders that the dates' form allows. 01.02.2024 always puts the day first."""
    present = len(cells) - cells.null_count
    if not matches(cells, r"^\d\d?[-/]").any():
        return ["dmy"]
    return ["dmy", "mdy", "ymd"] if matches(cells, r"^\d\d-\d\d-\d\d\b").sum() == present else ["dmy", "mdy"]


def convert(cells: pa.Array, order: str, century: int) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, NaN where there is no such date; and which years had two digits.

    `order` applies where the form leaves it open. A two-digit year is the first from `century` on.
    """
    parts = pc.extract_regex(cells, _FIELDS).flatten()
    a, b, c = (_field(part) for part in parts[:3])
    named_a, named_b = (matches(part, r"^\D") for part in parts[:2])
    digits = [pc.binary_length(part).fill_null(0).to_numpy() for part in parts[:3]]
    as_told = np.where(named_a, "mdy", np.where(named_b, "dmy", np.where(digits[0] == 4, "ymd", order)))
    no_day = np.isnan(c)
    years = np.where(as_told == "ymd", a, np.where(no_day, b, c))
    month = np.where(as_told == "mdy", a, b)
    day = np.where(no_day, 1, np.select([as_told == "ymd", as_told == "mdy"], [c, b], a))
    short = np.where(as_told == "ymd", digits[0], digits[2]) == 2
    years = np.where(short, century + (years - century) % 100, years)
    times = pc.dictionary_encode(parts[3].fill_null(""))
    within = days("1970-01-01 " + times.dictionary.to_pandas())[times.indices.to_numpy()]
    return _calendar(years, month, day) + within, short


def _calendar(years: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = np.nan_to_num((years - 1970) * 12 + month - 1).astype("M8[M]")
    first, following = (start.astype("M8[D]").astype(float) for start in (months, months + 1))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (first + day <= following)
    return np.where(exists, first + day - 1, np.nan)


def _field(part: pa.Array) -> np.ndarray:
    """The number, or the number of the named month."""
    named = pc.index_in(pc.utf8_slice_codeunits(pc.utf8_lower(part), 0, 3), pa.array(_MONTHS, part.type))
    number = pc.if_else(pc.match_substring_regex(part, r"^-?\d"), part, None).cast(pa.float64())
    return pc.coalesce(number, pc.add(named, 1.0)).to_numpy(zero_copy_only=False)


def clock(cells: pa.Array) -> np.ndarray:
    """Times such as 9:30 PM and durations such as 36:00:00 or 2 days 01:00:00, as days; NaN for all else."""
    *fields, half = pc.extract_regex(cells, _CLOCK).flatten()
    d, h, m, s = (_field(part) for part in fields)
    h = np.where(matches(half, "."), h % 12 + 12 * matches(half, "[pP]"), h)
    sign = np.where(matches(cells, r"^-\d+:"), -1, 1)
    return np.nan_to_num(d) + sign * (3600 * h + 60 * m + np.nan_to_num(s)) / 86_400
