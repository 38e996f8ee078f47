"""The study that `klrisk data` runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compare.keys import choice, whole
from compare.tables.table import Table
from condmodel.errors import InputError

_FEWEST_ROWS = _FEWEST_GROUPS = 5
_SMALLEST, _LARGEST = 20, 5_000
_CALENDAR = ("date", "year", "quarter", "month", "week", "period")
_POOL = 50_000  # rows enough that splits hardly overlap


def default_sizes(rows: int, possible: int | None = None, group_size: float = 1) -> list[int]:
    """Up to four round sizes in geometric steps, from 20 rows and five groups to four fifths of the table.

    None is above 5,000, or above the largest that is `possible`.
    """
    largest = max(min(4 * rows // 5, _LARGEST, rows if possible is None else possible), 2)
    smallest = max(min(max(_SMALLEST, _FEWEST_GROUPS * group_size), largest // 2), 2)
    count = int(np.clip(1 + np.log2(largest / smallest), 2, 4))
    sizes = np.rint(np.geomspace(smallest, largest, count)).astype(int).tolist()
    return sorted({size - size % 10 ** max(len(str(size)) - 2, size > 40) for size in sizes})


def study(
    table: Table,
    sizes: Sequence[int] | None = None,
    replicates: int | None = None,
    methods: Sequence[Any] | None = None,
    seed: int = 0,
    queries: int = 100,
    protocol: str = "batch",
    warm_up: int | None = None,
) -> dict[str, Any]:
    """The comparison on a table, for `compare.run`. A method is a name, an estimator or a study's entry.

    There are 20 splits at each size by default, and 10 with three or more classes, whose fits cost far more.
    With `protocol="online"` the rows are predicted in turn, after the first `warm_up`, by the usual methods
    that have `partial_fit`.

    The default `sizes` are up to four, from 20 rows (and five groups) to four fifths of the table, and at
    most 5,000. A split is scored on at most 2,000 rows. From a table of over 50,000 rows, splits are drawn
    within a random 50,000, or twice the largest size if that is more. Guesses at gaps, levels and scales are
    learnt from a split's training rows alone, once for all methods and off their clocks. Every method is told
    all the table's classes. Sizes and standard errors count rows, not weights.

    With `time`, a split trains on the last n rows before a random time. It is scored on the next tenth of the
    table, or on half of what the n rows leave if that is less. Equal times stay on one side, and a group that
    has rows on both sides is used on one only.

    A density is never ranked against a probability. On counts, a method that predicts a density is scored by
    its probability of rounding to the count, with all that lies below ½ going to 0. A whole-number regression
    is scored by rounding too, for every method, when a NumPyro model is among them. Any other mismatch is a
    failed trial, whose reason names the `--family` to give.
    """
    # These load scikit-learn, which reading a table does not need.
    from compare.methods.catalog import for_tables
    from compare.tables.splits import TableSource, family_of

    if len(table.y) < _FEWEST_ROWS:
        raise InputError(
            f"A comparison needs at least {_FEWEST_ROWS} rows with a target; there are {len(table.y)}."
        )
    choice("protocol", protocol, ("batch", "online"))
    if protocol == "online":
        from compare.tables import sequence

        whole_table = TableSource.of(table)
        defaults = sequence.defaults(whole_table, warm_up)
        given = {
            "sizes": None if sizes is None else np.ravel(sizes).tolist(),
            "replicates": replicates,
            "method": methods,
        }
        scenario = {
            "seed": seed,
            "protocol": protocol,
            "scenario": [{"name": whole_table, "label": table.name}],
        }
        return defaults | scenario | {key: value for key, value in given.items() if value is not None}
    if warm_up is not None:
        raise InputError("A warm-up has no effect unless the protocol is online.")
    if table.times is None and table.groups is None and not table.origin["independent"]:
        _check_series(table)
    if replicates is None:
        replicates = 10 if table.model == "softmax" else 20
    if methods is None:
        methods = for_tables(family_of(table))
    listed = methods if isinstance(methods, list | tuple) else [methods]
    entries = [dict(method) if isinstance(method, Mapping) else {"name": method} for method in listed]
    # Only its fit shows whether a user's model gives probabilities, and those compare with no density.
    has_model = any(
        "model" in entry or callable(getattr(entry.get("name"), "model", None)) for entry in entries
    )
    rounded = has_model and table.response == "real" and bool((table.y == np.round(table.y)).all())
    if sizes is not None:
        sizes = [whole("Each of sizes", size) for size in np.ravel(sizes).tolist()]
    source = TableSource.of(table, max(_POOL, 2 * max(sizes or [0])), rounded)
    if sizes is None:
        sizes = default_sizes(len(source.y), source.partition.largest, source.partition.group_size)
    return {
        "seed": seed,
        "sizes": sizes,
        "replicates": replicates,
        "queries": queries,
        "scenario": [{"name": source, "label": table.name}],
        "method": entries,
    }


def _check_series(table: Table) -> None:
    """Ask for --time where rows that are neighbours by a date share what a linear fit leaves unexplained."""
    numbers = table.features.select_dtypes("number")
    dated = [name for name in numbers if table.styles[name].kind == "date" or name.lower() in _CALENDAR]
    numbers = numbers.iloc[:, : min(len(table.y) // 10, 50)]
    for name in dated[:3] if table.model != "softmax" else []:
        when = table.features[name].dropna()
        rows = when.sort_values().index[:_POOL]
        if len(rows) < 30 or when.nunique() < 0.9 * len(when):
            continue
        X = numbers.assign(**{name: when}).loc[rows]
        X = ((X - X.mean()) / X.std()).fillna(0).to_numpy()
        y = table.y[rows] - table.y[rows].mean()
        errors = y - X @ np.linalg.lstsq(X, y)[0]
        if errors[1:] @ errors[:-1] > max(0.5, 4 / np.sqrt(len(rows))) * (errors @ errors + 1e-9 * (y @ y)):
            raise InputError(
                f"Rows that are neighbours by {name!r} are alike, as in a time series, so random splits "
                f"would flatter every method. Give --time {name!r} to score forecasts, or --independent."
            )
