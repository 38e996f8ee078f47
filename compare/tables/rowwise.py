"""The columns that describe a row without predicting from it: its group, time, offset and weight."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from compare.tables.leaks import Values
from compare.tables.reading.cells import Parsed, Style
from compare.tables.reading.names import Names
from compare.tables.roles import IDENTIFIER, identifies, may_identify
from compare.tables.target import TargetValues, response_of
from condmodel.errors import InputError
from condmodel.exposure import is_exposure

_STYLES = {"group": Style("text"), "offset": Style("number"), "weight": Style("number")}
_WIDEST_OFFSET = 25  # exposures that differ by a factor of e²⁵ were not logged


@dataclass(frozen=True)
class Named:
    """The column that the user named for each of "group", "time", "offset" and "weight"."""

    columns: Mapping[str, str]

    @classmethod
    def find(cls, names: Names, target: str, **asked: str | None) -> "Named":
        columns = {
            role: names.find(str(name), f"--{role}") for role, name in asked.items() if name is not None
        }
        owners = {target: "target"}
        for role, name in columns.items():
            if (other := owners.setdefault(name, role)) != role:
                raise InputError(f"--{other} and --{role} both name {name!r}. A column has one role.")
        return cls(columns)

    @property
    def styles(self) -> dict[str, Style]:
        return {name: _STYLES[role] for role, name in self.columns.items() if role in _STYLES}

    @property
    def reasons(self) -> dict[str, str]:
        """Why these columns are no predictors. A time may well be one."""
        why = {"group": f"{IDENTIFIER}, by --group", "offset": "--offset", "weight": "--weight"}
        return {name: why[role] for role, name in self.columns.items() if role in why}

    def values(self, role: str, parsed: Mapping[str, Parsed]) -> np.ndarray | None:
        """The numbers of a role's column, or None if it has none."""
        if role not in self.columns:
            return None
        values = parsed[self.columns[role]].values
        if not isinstance(values, pd.Categorical):
            return values
        if not values.ordered:
            raise InputError(
                f"--{role} needs dates or numbers, but {self.columns[role]!r} holds text such as "
                f"{values.categories[0]!r}, whose order is not known."
            )
        return values.codes.astype(float)

    def subjects(self, parsed: Mapping[str, Parsed], left_out: Mapping[str, str]) -> dict[str, Values]:
        """The columns that say who was measured: the user's choice, or else the identifiers that repeat."""
        if "group" in self.columns:
            return {self.columns["group"]: parsed[self.columns["group"]].values}
        found = {
            name: _filled_down(column.values) if may_identify(name) else column.values
            for name, column in parsed.items()
            if name not in self.columns.values()
            and (left_out.get(name, "").startswith(IDENTIFIER) or identifies(name, column))
        }
        found = {
            name: values for name, values in found.items() if pd.Series(values).dropna().duplicated().any()
        }
        # In an index of subjects and visits, the visits are no subjects.
        named = {name for name in found if identifies(name, parsed[name])}
        return {
            name: values
            for name, values in found.items()
            if not named or name in named or "index" not in left_out.get(name, "")
        }

    def check(
        self,
        parsed: Mapping[str, Parsed],
        response: TargetValues,
        place: str,
        lines: np.ndarray,
        kept: set[str],
    ) -> None:
        """Refuse an empty cell, a negative weight, and an offset that the family cannot use."""
        for role, name in self.columns.items():
            values = parsed[name].values
            faults = {"no value": pd.isna(values)}
            if role == "weight":
                faults["a negative weight"] = values < 0
            for fault, bad in faults.items():
                if bad.any():
                    more = f" and {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
                    raise InputError(
                        f"--{role} {name!r} has {fault} in {place} {lines[bad.argmax()]}{more}. "
                        "Correct the cell, or remove the row."
                    )
        if (weights := self.values("weight", parsed)) is not None and weights.sum() < min(2, len(weights)):
            raise InputError(
                f"--weight {self.columns['weight']!r} adds up to {weights.sum():.3g}, but a row of weight k "
                "counts as k copies. Scale the weights so that they add up to the number of cases."
            )
        if (offset := self.values("offset", parsed)) is None:
            return
        if response.model == "softmax":
            raise InputError(
                "--offset has no meaning with three or more classes. For counts, give --family poisson."
            )
        if response_of(response.model) != "count":
            return
        if np.ptp(offset) > _WIDEST_OFFSET:
            raise InputError(
                f"--offset {self.columns['offset']!r} runs from {offset.min():.6g} to {offset.max():.6g}, "
                "and is added to the log of the mean. Give a column with the log of the exposure."
            )
        if (name := self.columns["offset"]) not in kept and is_exposure(offset, response.y):
            raise InputError(
                f"The counts are about proportional to --offset {name!r}, but it is added to the log of the "
                f"mean. Give a column with the log of the exposure, or --keep {name!r} to fit its slope too."
            )


def _filled_down(values: Values) -> Values:
    """A subject that is written once, on the first of its rows, is that of the empty cells below."""
    cells = pd.Series(values)
    once = cells.notna().iloc[0] and cells.isna().mean() >= 0.4 and cells.dropna().is_unique
    return cells.ffill().to_numpy() if once and cells.count() > 2 else values
