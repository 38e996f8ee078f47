"""Read dates, with or without a time, as days since 1970. A time with no zone is taken as UTC."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.numbers import mask

_TIME = r"(?:[T ,]+(?P<time>\d{1,2}:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:z|utc|[-+]\d\d:?(?:\d\d)?))?))?$"
_FIELDS = r"(?i)^(?P<a>\d{4}|\d\d?)[-/.] ?(?P<b>\d\d?)[-/.] ?(?P<c>\d{4}|\d\d?)" + _TIME
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"(?:{_DAY}[-. ]+{_MONTH}|{_MONTH} {_DAY})[-, ]+(?:\d\d)?\d\d"
_PLAIN = rf"(?i)^(?:{_DAY_AND_MONTH}|{_MONTH}[- ]\d{{4}}|\d{{4}}-[01]\d){_TIME}"
_VERSION = r"^\d\.\d\d?\.\d\d?$|^\d\d?\.\d\.\d\d?$|^\d\d?[-/.]\d\d?[-/.]\d$"


def readable(cells: pa.Array) -> np.ndarray:
    """Which cells have the shape of a date."""
    fields, plain, version = (mask(pc.match_substring_regex(cells, p)) for p in (_FIELDS, _PLAIN, _VERSION))
    return (fields & ~version) | plain


def days(stamps: pd.Series) -> np.ndarray:
    elapsed = pd.to_datetime(stamps, utc=True).dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")
    return (elapsed / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


def _free_form(texts: pd.Series) -> np.ndarray:
    return days(pd.to_datetime(texts, format="mixed", utc=True, errors="coerce"))


def convert(cells: pa.Array, order: str) -> np.ndarray:
    """Days since 1970 where the year comes first, or last after `order`; NaN where there is no such date."""
    parts = pc.extract_regex(cells, _FIELDS)
    a, b, c = (
        pc.cast(pc.struct_field(parts, i), pa.float64()).to_numpy(zero_copy_only=False) for i in range(3)
    )
    year_first = a > 31
    year = np.where(year_first, a, c)
    year = year + np.select([year < 69, year < 100], [2000, 1900])
    month = np.where(year_first | (order == "dmy"), b, a)
    day = np.where(year_first, c, a if order == "dmy" else b)
    known = ~np.isnan(a)
    values = np.full(len(cells), np.nan)
    fields = pd.DataFrame({"year": year[known], "month": month[known], "day": day[known]})
    values[known] = days(pd.to_datetime(fields, errors="coerce"))
    times = pc.struct_field(parts, 3).filter(known).to_pandas()
    values[known] += _free_form("1970-01-01 " + times)
    named = mask(pc.match_substring_regex(cells, _PLAIN))
    values[named] = _free_form(cells.filter(named).to_pandas())
    return values


def dotted(cells: pa.Array) -> bool:
    """Whether all dates are like 01.02.2024, a form that always puts the day first."""
    return bool(pc.all(pc.match_substring_regex(cells, r"^\d\d?\. ?\d")).as_py())
