"""What a user can say about a table, to overrule a guess or settle an ambiguity."""

from collections.abc import Sequence
from dataclasses import dataclass

from condmodel.errors import InputError

_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy")}


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name.

    Attributes:
        drop: Columns to leave out.
        keep: Columns to use although they look like identifiers, free text or copies of the target.
        text: Columns to read as categories, exactly as written.
        number: Columns that must be numbers.
        missing: More marks for a missing value.
        separator: The character between fields; "tab" is accepted.
        decimal: "." or ",".
        dates: "dmy" or "mdy", the order in a date such as 01/02/2024.
        encoding: A Python codec name, such as "cp1250".
        header: The line that holds the column names, counted from 1.
        sheet: The name of a workbook's sheet.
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

    def __post_init__(self) -> None:
        for name in ("drop", "keep", "text", "number", "missing"):
            given = getattr(self, name)
            values = (given,) if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, values)))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(
                    f"--{name} takes {choices[0]!r} or {choices[1]!r}, not {getattr(self, name)!r}."
                )
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, such as ';', or tab; not {self.separator!r}.")
        if self.header is not None and self.header < 1:
            raise InputError(f"--header counts lines from 1, so it cannot be {self.header}.")
