"""The report's figures, as Matplotlib figures that a notebook shows and `savefig` writes.

In each function `scenario` is a label, which a study of one scenario need not give; `methods` keeps
only those labels, with their usual colours; and `sizes` are the n that get a panel, by default the
smallest and the largest. `width` is in inches, and 6.5 by default.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure

from compare.report.figures import boxes, curves, front, reliability, rounds, scenarios, tails
from compare.report.numbers import listed
from compare.report.ranking import measured
from compare.report.sheet import Sheet
from compare.results.quantiles import bound_levels
from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.results.frames import Results

__all__ = [
    "calibration",
    "cost",
    "method_sweep",
    "overview",
    "quantiles",
    "regret",
    "risk",
    "scenario_sweep",
    "spread",
    "tail",
    "tail_cost",
]

Methods = Sequence[str] | None
Sizes = Sequence[int] | None


def risk(
    results: Results, scenario: str | None = None, methods: Methods = None, *, width: float | None = None
) -> Figure:
    """Draw the excess risk against n, with the theorems' bounds. On a table, draw the learning curves."""
    return curves.against_n(*_select(results, scenario, methods, width))


def regret(
    results: Results, scenario: str | None = None, methods: Methods = None, *, width: float | None = None
) -> Figure:
    """Draw an online study's regret against the round, and again with the theorems' bounds."""
    if results.kind != "online":
        raise InputError('Regret is measured by a study with protocol = "online".')
    rows, sheet = _select(results, scenario, methods, width)
    return rounds.against_round(rows, results.regret(), sheet)


def cost(
    results: Results,
    scenario: str | None = None,
    methods: Methods = None,
    sizes: Sizes = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw the risk against the time to fit and predict, with the Pareto front."""
    rows, sheet = _select(results, scenario, methods, width)
    return front.against_cost(rows, sheet, _sizes(rows, sizes))


def overview(
    results: Results,
    labels: Methods = None,
    methods: Methods = None,
    n: int | None = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw the risk against time at `n`, by default the middle one, for the scenarios in `labels`."""
    frame, sheet = _measured(results, methods, width)
    if n is not None:
        frame = frame[frame["n"] == _choose("size", n, frame["n"].tolist())]
    present = frame["scenario"].tolist()
    wanted = [labels] if isinstance(labels, str) else labels or present or [None]
    chosen = [
        frame[frame["scenario"] == _choose("scenario", label, present)] for label in dict.fromkeys(wanted)
    ]
    return scenarios.at_one_size(pd.concat(chosen) if labels else scenarios.typical(frame), sheet)


def spread(
    results: Results,
    scenario: str | None = None,
    methods: Methods = None,
    sizes: Sizes = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw the quantiles of the risk over replicates."""
    rows, sheet = _select(results, scenario, methods, width)
    if results.kind == "online":
        raise InputError("An online study has no figure of spread. Its summary has regret_median.")
    trials = results.trials()
    return boxes.over_replicates(
        rows, trials[trials["scenario"] == rows["scenario"].iloc[0]], sheet, _sizes(rows, sizes)
    )


def quantiles(
    results: Results,
    scenario: str | None = None,
    methods: Methods = None,
    levels: Sequence[float] | None = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw n × the quantiles of the excess risk against n, for up to three `levels`, with any bounds."""
    return tails.against_n(*_quantiles(results, scenario, methods, levels, width))


def tail(
    results: Results,
    scenario: str | None = None,
    methods: Methods = None,
    sizes: Sizes = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw n × the quantile of level 1 − δ against log(1/δ), with any bounds."""
    levels = bound_levels([0.5, *results.study.get("quantiles", ())])
    rows, sheet = _quantiles(results, scenario, methods, levels, width)
    return tails.against_level(rows, sheet, _sizes(rows, sizes))


def tail_cost(
    results: Results,
    scenario: str | None = None,
    methods: Methods = None,
    sizes: Sizes = None,
    level: float | None = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw a quantile against cost, with the Pareto front. By default it is the highest that most support."""
    rows, sheet = _quantiles(results, scenario, methods, None if level is None else [level], width)
    return tails.against_cost(rows, sheet, _sizes(rows, sizes), tails.common_level(rows))


def calibration(
    results: Results,
    scenario: str | None = None,
    methods: Methods = None,
    sizes: Sizes = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw what each method stated against what happened on a table's held-out rows."""
    if results.kind != "table":
        raise InputError("Calibration is measured on a table's held-out rows, and this study has none.")
    rows, sheet = _select(results, scenario, methods, width)
    points = reliability.points(results.heldout(), rows)
    return reliability.against_stated(rows, points, sheet, _sizes(rows, sizes), results.labels)


def method_sweep(
    results: Results, scenario: str | None = None, methods: Methods = None, *, width: float | None = None
) -> Figure:
    """Draw the risk against each swept parameter of the methods, a curve for each n."""
    rows, sheet = _select(results, scenario, methods, width)
    if not rows["method_sweep"].map(bool).any():
        raise InputError("No parameter of these methods is swept. Write one as {sweep = [...]} in the study.")
    return curves.against_method_value(rows, sheet)


def scenario_sweep(
    results: Results,
    parameter: str | None = None,
    scenario: str | None = None,
    methods: Methods = None,
    sizes: Sizes = None,
    *,
    width: float | None = None,
) -> Figure:
    """Draw the risk against a swept `parameter` of a scenario.

    Here `scenario` is the title of the series: its label, followed by any other swept values, as in
    "linear, noise_scale = 3.0".
    """
    frame, sheet = _measured(results, methods, width)
    series = list(curves.sweeps(frame, "scenario"))
    parameter = _choose("swept parameter", parameter, [name for _, name, _ in series])
    candidates = {title: rows for title, name, rows in series if name == parameter}
    title = _choose("scenario", scenario, list(candidates))
    rows = candidates[title]
    return curves.against_scenario_value(title, parameter, rows, sheet, _sizes(rows, sizes))


def _choose(what: str, wanted: Any, present: list[Any]) -> Any:
    present = list(dict.fromkeys(present))
    if wanted in present or (wanted is None and len(present) == 1):
        return present[0] if wanted is None else wanted
    if not present:
        raise InputError(f"These results have no {what} to draw.")
    problem = f"Say which {what} to draw" if wanted is None else f"There is no {what} {wanted!r}"
    raise InputError(f"{problem}. These results have {listed(map(repr, present), 40)}.")


def _measured(results: Results, methods: Methods, width: float | None) -> tuple[pd.DataFrame, Sheet]:
    frame = measured(results)
    sheet = Sheet.of(results, frame, width)
    if methods is not None:
        wanted = [methods] if isinstance(methods, str) else methods
        frame = frame[frame["method"].isin([_choose("method", label, list(sheet.looks)) for label in wanted])]
    return frame, sheet


def _select(
    results: Results, scenario: str | None, methods: Methods, width: float | None
) -> tuple[pd.DataFrame, Sheet]:
    frame, sheet = _measured(results, methods, width)
    return frame[frame["scenario"] == _choose("scenario", scenario, frame["scenario"].tolist())], sheet


def _quantiles(
    results: Results,
    scenario: str | None,
    methods: Methods,
    levels: Sequence[float] | None,
    width: float | None,
) -> tuple[pd.DataFrame, Sheet]:
    rows, sheet = _select(results, scenario, methods, width)
    if (rows := tails.joined(results.quantiles(levels, details=True), rows)).empty:
        raise InputError(
            "There is no quantile to draw. Give the study quantiles = [...], and enough replicates."
        )
    return rows, sheet


def _sizes(rows: pd.DataFrame, sizes: Sizes) -> list[int]:
    return [_choose("size", n, rows["n"].tolist()) for n in sizes] if sizes else curves.ends(rows["n"])
