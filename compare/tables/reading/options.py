"""What a user can say about a table, to overrule a guess or settle an ambiguity."""

from collections.abc import Sequence
from dataclasses import dataclass

from compare.tables.reading.names import quoted
from condmodel.errors import InputError

_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd"), "censored": ("limit", "half")}


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name.

    Attributes:
        drop: Columns to leave out.
        keep: Columns to use although they look like identifiers, free text or copies of the target.
        text: Columns to read as categories, exactly as written.
        number: Columns that must be numbers, and in which a value such as -999 is one.
        missing: More marks for a missing value.
        separator: The character between fields; "tab" and "space" are accepted.
        decimal: "." or ",".
        dates: "dmy", "mdy" or "ymd", the order in a date such as 01/02/24.
        century: The first year that two digits can mean. With 1930, 45 is 1945 and 12 is 2012.
        censored: "limit" reads <0.5 as 0.5, and "half" as 0.25.
        encoding: A Python codec name, such as "cp1250".
        header: The line that holds the column names, counted from 1.
        sheet: The name of a workbook's sheet.
        skip: Lines to leave out.
        include: Lines that are data, although they look like totals, units or notes.
    """

    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    missing: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | None = None
    century: int | None = None
    censored: str | None = None
    skip: Sequence[int] = ()
    include: Sequence[int] = ()

    def __post_init__(self) -> None:
        for name in ("drop", "keep", "text", "number", "missing"):
            given = getattr(self, name)
            values = (given,) if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, values)))
        for name in ("skip", "include"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, int) else tuple(map(int, given)))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"--{name} takes one of {quoted(choices)}, not {getattr(self, name)!r}.")
        named = {"tab": "\t", "\\t": "\t", "space": " "}
        object.__setattr__(self, "separator", named.get(self.separator or "", self.separator))
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, such as ';', or tab; not {self.separator!r}.")
        if self.century is not None and not 1000 <= self.century <= 9000:
            raise InputError(f"--century takes a year, such as 1930, not {self.century}.")
        if self.header is not None and self.header < 1:
            raise InputError(f"--header counts lines from 1, so it cannot be {self.header}.")
