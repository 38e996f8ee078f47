"""The picture with which a report opens: risk against cost, a panel for each of a few scenarios."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.report import style
from compare.report.figures import front
from compare.report.figures.curves import as_kl, axis_label
from compare.report.figures.panels import Row, grid
from compare.report.ranking import POOL
from compare.report.sheet import Sheet

MOST_PANELS = 6
_MOST_METHODS = 10


def typical(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a few scenarios of `measured`, as unlike as can be, and of a sweep the middle point.

    Among many methods, the values of a sweep are kept only if they are the lowest somewhere.
    """
    labels = rows.drop_duplicates("scenario")
    groups = labels.groupby("scenario_group", sort=False)
    if groups.ngroups > 1 and len(labels) > MOST_PANELS:
        labels = labels[groups.cumcount() == groups["scenario"].transform("size") // 2]
    if groups.ngroups == 1:
        labels = labels.iloc[np.unique(np.linspace(0, len(labels) - 1, MOST_PANELS).round().astype(int))]
    turn = labels.groupby(["model", labels["well_specified"].astype(str)]).cumcount()
    rows = rows[
        rows["scenario"].isin(labels.loc[turn.sort_values(kind="stable").index[:MOST_PANELS], "scenario"])
    ]
    if rows["method"].nunique() > _MOST_METHODS and not rows["method_sweep"].map(bool).all():
        lowest = rows["risk"] == rows.groupby(POOL)["risk"].transform("min")
        leads = lowest.groupby(rows["method"]).transform("any")
        rows = rows[leads | ~rows["method_sweep"].map(bool)]
    return rows


def on_one_axis(rows: pd.DataFrame) -> pd.DataFrame:
    """Methods that learn σ meet the rest only in KL to the truth. Failing that, they are left out."""
    if rows["apart"].nunique() == 1:
        return rows
    if np.isfinite(rows["kl_to_truth"]).groupby(rows["scenario"]).any().all():
        return as_kl(rows).assign(apart=False)
    return rows[rows["apart"] == rows.groupby("scenario")["apart"].transform("all")]


@style.styled
def at_one_size(rows: pd.DataFrame, sheet: Sheet) -> Figure:
    """Draw each scenario at the middle one of its sizes."""
    rows = on_one_axis(rows)
    middle = rows.groupby("scenario")["n"].transform(lambda sizes: np.unique(sizes)[sizes.nunique() // 2])
    rows = rows[rows["n"] == middle]
    parts, is_one_n = [part for _, part in rows.groupby("scenario", sort=False)], rows["n"].nunique() == 1
    titles = [
        part["scenario"].iloc[0] + ("" if is_one_n else f", n = {part['n'].iloc[0]:,}") for part in parts
    ]
    least = 1.6 if sheet.is_narrow and len(parts) > 2 else 2.1
    height = 1.45 if len(parts) > 3 else 2.0
    is_online = "regret" in rows
    xlabel = "Time of a round" if is_online else f"Fit + {rows['queries'].max():,} queries"
    row = Row(titles, xlabel, axis_label(rows), front.legend(rows, sheet), height, least)
    title = f"{'Regret' if is_online else 'Risk'} against time"
    title += f", at n = {rows['n'].iloc[0]:,}" if is_one_n else ""
    figure, [axes] = grid(sheet, title, [row])
    for ax, part in zip(axes, parts, strict=True):
        front.fill(ax, part, sheet, ticks=5)
    return figure
