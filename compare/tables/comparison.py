"""The study that `klrisk data` runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compare.tables.table import Table
from condmodel.errors import InputError

METHODS = ("smp-auto", "smp-calibrated", "mixture-auto", "ridge-auto", "mle")
_FEWEST_ROWS = 5
_SMALLEST, _LARGEST = 20, 5_000
_POOL = 50_000  # rows enough that splits hardly overlap


def default_sizes(rows: int) -> list[int]:
    """Up to four round sizes in geometric steps, from 20 to four fifths of the table or 5,000."""
    largest = min(4 * rows // 5, _LARGEST)
    smallest = min(_SMALLEST, largest // 2)
    count = int(np.clip(1 + np.log2(largest / smallest), 2, 4))
    sizes = np.rint(np.geomspace(smallest, largest, count)).astype(int).tolist()
    return [size - size % 10 ** max(len(str(size)) - 2, size > 40) for size in sizes]


def study(
    table: Table,
    sizes: Sequence[int] | None = None,
    replicates: int | None = None,
    methods: Sequence[str | Mapping[str, Any]] | None = None,
    seed: int = 0,
    queries: int = 100,
) -> dict[str, Any]:
    """The comparison on a table, for `compare.run`. A method is a name, or an entry as in any study.

    There are 20 splits at each size by default, and 10 with three or more classes, whose fits cost far more.
    """
    from compare.tables.splits import TableSource  # loads scikit-learn, which reading a table does not need

    if len(table.y) < _FEWEST_ROWS:
        raise InputError(
            f"A comparison needs at least {_FEWEST_ROWS} rows with a target; there are {len(table.y)}."
        )
    if methods is None:
        methods = [name for name in METHODS if table.classes is not None or name != "smp-calibrated"]
    if replicates is None:
        replicates = 10 if table.model == "softmax" else 20
    sizes = default_sizes(len(table.y)) if sizes is None else list(sizes)
    source = TableSource.of(table, max(_POOL, 2 * max(sizes, default=0)))
    return {
        "seed": seed,
        "sizes": sizes,
        "replicates": replicates,
        "queries": queries,
        "scenario": [{"name": source, "label": table.name}],
        "method": [{"name": method} if isinstance(method, str) else dict(method) for method in methods],
    }
