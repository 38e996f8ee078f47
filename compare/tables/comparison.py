"""The study that `klrisk data` runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compare.keys import choice, whole
from compare.tables.table import Table
from condmodel.errors import InputError

_FEWEST_ROWS = _FEWEST_GROUPS = 5
_SMALLEST, _LARGEST = 20, 5_000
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
