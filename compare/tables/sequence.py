"""A table's rows in their own order, or in that of its time column, for the online protocol."""

import math
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from compare.keys import whole
from compare.methods.catalog import CATALOG, for_tables
from compare.methods.stream import TABLE_WARM_UP, Stream
from compare.protocol import Setting
from compare.results.regret import marks
from compare.tables.splits import TableSource
from condmodel.errors import InputError
from condmodel.fitting import newton
from condmodel.online import GROWTH
from condmodel.problem import Problem, pose
from condmodel.tuning.search import at_scale

_MOST_ROUNDS = 10_000  # by default, as a sequence costs the square of its length
_FAINT_RIDGE = 1e-8  # so that the best fit exists under separation or collinearity too


def least_rounds(source: TableSource) -> int:
    """With fewer, a density fitted in hindsight would be a point mass."""
    return source.layout.width + 3 if source.family.response == "real" else 1


def defaults(source: TableSource, warm_up: int | None) -> dict[str, Any]:
    """A study's keys: one pass over the first rows, and over a quarter and a sixteenth of them."""
    warm_up = TABLE_WARM_UP if warm_up is None else whole("warm_up", warm_up, least=0)
    rows, family = min(len(source.y), _MOST_ROUNDS), source.family
    least = 2 * (warm_up + least_rounds(source))
    names = [
        name
        for name in for_tables(family)
        if hasattr(resolve_name(CATALOG[name].estimator(family) or ""), "partial_fit")
    ]
    sizes = [*(n for n in (rows // 16, rows // 4) if n >= least), rows]
    return {"sizes": sizes, "replicates": 1, "warm_up": warm_up, "method": names}


def setting(source: TableSource, n: int, warm_up: int) -> Setting:
    if warm_up < 2:
        raise InputError(
            "On a table, warm_up must be at least 2: the first rows give the columns their units."
        )
    if (source.by_probability and source.family.response == "real") or source.frame.index[-1] >= len(
        source.y
    ):
        raise InputError("Make this study with tables.study(table, protocol='online').")
    if not (least := warm_up + least_rounds(source)) <= n <= len(source.y):
        raise InputError(
            f"Here the online protocol needs from {least:,} rows to the table's {len(source.y):,}. "
            "Change the sizes, or warm_up."
        )
    return source.told(n)


def stream(source: TableSource, n: int, warm_up: int) -> Stream:
    """The encoding of each stage is learnt from the rows before it. Only the comparator sees ahead."""
    times = source.partition.times
    order = (np.arange(n) if times is None else np.argsort(times, kind="stable"))[:n]
    per_row, y = {name: values[order] for name, values in source.per_row.items()}, source.y[order]
    stages, start = [], warm_up
    while start < n:
        stop = min(n, math.ceil(GROWTH * start))
        stages.append((start, source.encoder(order[:start]).transform(source.cells[order[:stop]])))
        start = stop

    def posed(rows: slice) -> Problem:
        X = source.encoder(order[rows]).transform(source.cells[order[rows]])
        weights, offset = (
            per_row[name][rows] if name in per_row else None for name in ("sample_weight", "offset")
        )
        return pose(X, y[rows], source.family, True, True, weights=weights, offset=offset)

    offset = per_row["offset"][warm_up:] if "offset" in per_row else np.zeros(n - warm_up)
    return Stream(
        stages,
        y,
        _best_losses(posed(slice(warm_up, n))),
        _featureless_losses(posed(slice(warm_up)), y[warm_up:], offset),
        marks(n, warm_up, every=True),
        source.told(n).classes,
        source.family.response != "real",
        per_row,
        source.frame.iloc[order].reset_index(drop=True),
        list(source.predictors),
    )


def _spread(problem: Problem) -> float:
    return (float(np.std(problem.y)) or 1.0) if problem.family.quadratic else 1.0


def _best_losses(problem: Problem) -> np.ndarray:
    """Each row's loss under the model's best parameter on these rows, its scale included."""

    def losses(log_scale: float) -> np.ndarray:
        posed = replace(problem, precision=_FAINT_RIDGE / _spread(problem) ** 2)
        posed = posed if posed.family.scale is None else at_scale(posed, math.exp(log_scale))
        return -posed.family.log_prob(posed.predictor(newton.fit(posed).theta), posed.y)

    if problem.family.scale is None:
        return losses(0.0)
    bounds = math.log(_spread(problem)) + np.array([-20 if problem.family.quadratic else -7, 3])
    return losses(
        minimize_scalar(lambda s: problem.mean(losses(s)), bounds=bounds, options={"xatol": 1e-7}).x
    )


def _featureless_losses(first: Problem, y: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Under θ = 0, with the centre and the spread of the `first` rows. All classes are equally likely."""
    family = at_scale(first, _spread(first)).family if first.family.quadratic else first.family
    return -family.log_prob(np.tile(first.centre + offset[:, None], family.outputs), y)
