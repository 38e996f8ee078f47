"""Risk against n, against a swept parameter of a scenario, and against one of a method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from compare.report import style, views
from compare.report.figures.canvas import fit_axis, value_axis
from compare.report.figures.panels import Row, grid
from compare.report.numbers import tick
from compare.report.sheet import Sheet
from compare.report.style import Look

_MOST_CURVES = 9
_STRIP = np.array([1.02, 1.06, 1.1])  # Bottom, middle and top of the band above the data, whose height is 1.
MEDIAN_KEY = {"median (no mean)": {"color": style.MUTED, "marker": "o", "mfc": "white", "linestyle": "--"}}
BOUND_KEY = {"bound": {"color": style.MUTED, "linestyle": ":"}}


@dataclass(frozen=True)
class Panel:
    """The rows of `measured` in one panel, with the columns `x` and `curve`, and others shown faintly."""

    title: str
    rows: pd.DataFrame
    looks: dict[str, Look]
    behind: pd.DataFrame


def ends(sizes: pd.Series) -> list[int]:
    """Return the smallest and the largest n, or the only one."""
    return sorted({int(sizes.min()), int(sizes.max())})


def axis_label(rows: pd.DataFrame) -> str:
    """Return the name of the quantity in the column `risk`, with its unit."""
    measure = rows["measure"].iloc[0]
    return f"{measure[0].upper()}{measure[1:]} (nats)"


def panel_title(n: int, pool: str) -> str:
    """Return the title of the panel for one n, in a pool that may have no name."""
    return f"n = {n:,}, {pool}" if pool else f"n = {n:,}"


def line(look: Look) -> dict[str, Any]:
    """Return the Line2D properties of a method."""
    return {"color": look.colour, "marker": look.marker, "markeredgewidth": 0.8}


def error_bars(ax: Axes, x: np.ndarray, y: np.ndarray, se: np.ndarray, colours: Any, **options: Any) -> None:
    """Draw bars of ± 2 standard errors."""
    segments = np.stack([np.c_[x, y - 2 * se], np.c_[x, y + 2 * se]], axis=1)
    ax.add_collection(LineCollection(list(segments), color=colours, linewidth=0.8, **options), autolim=False)


def as_kl(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows of `measured` with KL to the truth as their risk."""
    return rows.assign(
        measure="KL to the truth",
        risk=rows["kl_to_truth"].where(rows["risk"].notna()),
        risk_se=rows["kl_to_truth_se"].where(rows["risk_se"].notna()),
        median=math.nan,
        bound=math.nan,
    )


def pools(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield each set of methods that may share an axis: its title, its rows, and the rest.

    Methods that learn σ come with KL to the truth as their risk, on which the rest may stand beside them.
    Where the truth has a point mass that is infinite for all, and they stand alone.
    """
    if not rows["apart"].all():
        fixed = rows[~rows["apart"]]
        yield "σ fixed" if rows["apart"].any() else "", fixed, rows.iloc[:0]
    if rows["apart"].any() and not np.isfinite(rows["kl_to_truth"]).any():
        yield "σ learnt", rows[rows["apart"]], rows.iloc[:0]
    elif rows["apart"].any():
        kl = as_kl(rows)
        yield "σ learnt", kl[kl["apart"]], kl[~kl["apart"]]


@style.styled
def against_n(rows: pd.DataFrame, sheet: Sheet) -> Figure:
    """Draw one scenario's risks and bounds against the sample size."""
    rows = rows.assign(x=rows["n"], curve=rows["method"])
    panels = [[Panel(title, part, sheet.looks, rest)] for title, part, rest in _bands(rows)]
    return _draw(sheet, views.heading(rows), panels, ["Training rows, n"] * len(panels))


@style.styled
def against_scenario_value(
    title: str, parameter: str, rows: pd.DataFrame, sheet: Sheet, sizes: list[int]
) -> Figure:
    """Draw the risks of scenarios that differ in `parameter` alone against it, a panel for each n."""
    points = rows.groupby("method")["scenario"].transform("nunique")
    rows = rows[points >= min(2, points.max())]  # A method that ran at one point has no curve.
    rows = rows.assign(x=_values(rows["scenario_sweep"], parameter), curve=rows["method"])
    panels = [
        [
            Panel(panel_title(n, name), part[at], sheet.looks, rest[rest["n"] == n])
            for n in sizes
            if (at := part["n"] == n).any()
        ]
        for name, part, rest in _bands(rows[rows["n"].isin(sizes)])
    ]
    return _draw(sheet, title, panels, [parameter] * len(panels))


@style.styled
def against_method_value(rows: pd.DataFrame, sheet: Sheet) -> Figure:
    """Draw one scenario's risks against each swept parameter of each method, a curve for each n."""
    panels, parameters = [], []
    for _, pool, _ in pools(rows):
        for title, parameter, part in sweeps(pool, "method"):
            part = part.sort_values("n", kind="stable")
            part = part.assign(x=_values(part["method_sweep"], parameter), bound=math.nan)
            part = part.assign(curve=[f"n = {n:,}" for n in part["n"]])
            look, names = sheet.looks[part["method"].iloc[-1]], part["curve"].unique()
            shades = {
                name: Look(tint, look.marker)
                for name, tint in zip(names, style.tints(look.colour, len(names)), strict=True)
            }
            panels.append([Panel(title, part, shades, part.iloc[:0])])
            parameters.append(parameter)
    return _draw(sheet, views.heading(rows), panels, parameters)


def sweeps(rows: pd.DataFrame, of: str) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield (title, parameter, rows) for each series of scenarios or methods in which one value varies."""
    series: dict[tuple[str, str], list[str]] = {}
    for label, group, values in rows.drop_duplicates(of)[[of, f"{of}_group", f"{of}_sweep"]].to_numpy():
        for parameter in values:
            fixed = [f"{key} = {value}" for key, value in values.items() if key != parameter]
            series.setdefault((", ".join([group, *fixed]), parameter), []).append(label)
    for (title, parameter), labels in series.items():
        yield title, parameter, rows[rows[of].isin(labels)]


def _mark_no_mean(ax: Axes, x: np.ndarray, look: Look, shift: float) -> None:
    """Mark, at the top of the panel, where a method has no finite mean."""
    strip = offset_copy(ax.get_xaxis_transform(), ax.get_figure(root=True), shift, 0, "points")
    ax.plot(
        x, np.full(len(x), _STRIP[1] / _STRIP[2]), transform=strip, linestyle="", mfc="white", **line(look)
    )


def _values(swept: pd.Series, parameter: str) -> pd.Series:
    values = [entry[parameter] for entry in swept]
    return pd.Series([v if isinstance(v, int | float) else str(v) for v in values], swept.index, object)


def _bands(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield the pools, split until each panel has few enough curves. A sweep stays together."""
    for title, pool, others in pools(rows):
        labels = pool.drop_duplicates("method")
        swept = (labels["method"] != labels["series"]) & (len(labels) > _MOST_CURVES)
        sets = [labels[~swept], *(part for _, part in labels[swept].groupby("series", sort=False))]
        for members in (part["method"].to_numpy() for part in sets if len(part)):
            for band in np.array_split(members, math.ceil(len(members) / _MOST_CURVES)):
                inside = pool["method"].isin(band)
                yield title, pool[inside], pd.concat([pool[~inside], others])


def _draw(sheet: Sheet, title: str, panels: list[list[Panel]], xlabels: list[str]) -> Figure:
    layout = []
    for row, xlabel in zip(panels, xlabels, strict=True):
        rows = pd.concat([panel.rows for panel in row])
        legend = {name: line(row[0].looks[name]) for name in rows["curve"].unique()}
        if (rows["risk"].isna() & np.isfinite(rows["median"])).any():
            legend |= MEDIAN_KEY
        if rows["bound"].notna().any():
            legend |= BOUND_KEY
        if len(row[0].behind):
            legend["other methods"] = {"color": style.FAINT, "linewidth": 0.9}
        height = 2.7 if len(panels) == len(row) == 1 else 2.1
        layout.append(Row([panel.title for panel in row], xlabel, axis_label(rows), legend, height))
    figure, axes = grid(sheet, title, layout)
    for row, row_axes in zip(panels, axes, strict=True):
        for panel, ax in zip(row, row_axes, strict=True):
            _fill(ax, panel)
    return figure


def _fill(ax: Axes, panel: Panel) -> None:
    both = pd.concat([panel.rows, panel.behind])
    places = value_axis(ax, both["x"].tolist())
    x = np.array([places[value] for value in both["x"].tolist()])
    risk, se, median, bound = both[["risk", "risk_se", "median", "bound"]].to_numpy(float).T
    own = np.arange(len(both)) < len(panel.rows)
    median = np.where(np.isnan(risk) & own, median, np.nan)
    shown = np.concatenate([risk, median, bound[own]])
    fit_axis(ax, "y", shown, np.pad(2 * se, (0, len(shown) - len(se))))

    curves, names = both["curve"].to_numpy(), panel.rows["curve"].unique()
    order = np.argsort(x, kind="stable")
    faint = [np.c_[x, risk][order[curves[order] == name]] for name in panel.behind["curve"].unique()]
    ax.add_collection(LineCollection(faint, color=style.FAINT, linewidth=0.9, zorder=1), autolim=False)
    meanless = list(dict.fromkeys(curves[own & np.isnan(risk)]))
    for k, name in enumerate(names):
        at, look = order[curves[order] == name], panel.looks[name]
        # Methods stand a little apart, so that their bars show; further if there is a single x.
        shift = (k - (len(names) - 1) / 2) * (14 if len(places) == 1 else 1.4)
        moved = offset_copy(ax.transData, ax.get_figure(root=True), shift, 0, "points")
        ax.plot(x[at], risk[at], transform=moved, label=style.text(name), zorder=3, **line(look))
        error_bars(ax, x[at], risk[at], se[at], look.colour, transform=moved)
        if np.isfinite(bound[at]).any():
            ax.plot(x[at], bound[at], ":", marker="_", linewidth=1.1, color=look.colour, transform=moved)
        if name in meanless:
            ax.plot(x[at], median[at], transform=moved, linestyle="--", lw=0.9, mfc="white", **line(look))
            beside = (meanless.index(name) - (len(meanless) - 1) / 2) * 5.5
            _mark_no_mean(ax, x[at][np.isnan(risk[at])], look, shift if len(places) == 1 else beside)
    if meanless:
        statuses = set(panel.rows.loc[panel.rows["risk"].isna(), "mean_status"])
        _label_strip(ax, "mean ∞" if statuses == {"infinite"} else "no mean")


def _label_strip(ax: Axes, name: str) -> None:
    """Clear a band at the top of the panel for the marks of `_mark_no_mean`, and name it."""
    low, high = ax.get_ylim()
    scale = ax.yaxis.get_transform()
    start, end = scale.transform([low, high])
    edge, centre, top = scale.inverted().transform(start + (end - start) * _STRIP)
    ticks = [value for value in ax.get_yticks() if low <= value <= high]
    ax.set_yticks([*ticks, centre], [*map(tick, ticks), name])
    ax.set_ylim(low, top)
    ax.axhspan(edge, top, color="#ececec", linewidth=0)
