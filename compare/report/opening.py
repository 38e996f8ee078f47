"""The top of the page: the picture of cost and risk, a few sentences, and a grid of who leads where."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.report import brief, deviations, style, views
from compare.report.figures import curves, front, scenarios
from compare.report.numbers import number
from compare.report.page import Block, Image, Listing, Section, Topics
from compare.report.ranking import LEADING
from compare.report.sheet import COLUMN, Sheet

if TYPE_CHECKING:
    from compare.report.sections import Sections

_MOST_NAMES = 4
_MOST_ROWS = 12


def section(parts: Sections, notices: list[Block]) -> Section:
    """In a study of quantiles, methods are judged by the highest one that the run supports."""
    ranked, pairs = deviations.standings(parts) or (parts.ranked, parts.pairs)
    blocks: list[Block] = [_picture(parts, ranked), Topics(brief.sentences(ranked, pairs, parts.ranked))]
    return Section("In short", [*notices, *blocks, *_leaders(parts, ranked)], "opening")


def _picture(parts: Sections, ranked: pd.DataFrame) -> Image:
    labels, is_mean = ranked["scenario"].unique(), ranked is parts.ranked
    rows = ranked if len(labels) == 1 else scenarios.typical(ranked)

    def draw(sheet: Sheet) -> Figure:
        if len(labels) == 1:
            return front.against_cost(rows, sheet, curves.ends(rows["n"]))
        return scenarios.at_one_size(rows, sheet)

    caption = f"Lower left is better. Bars are {'± 2 standard errors' if is_mean else '95% intervals'}."
    for column in ("scenario", "method"):
        if (shown := rows[column].nunique()) < (total := parts.ranked[column].nunique()):
            caption += f" Of {total:,} {column}s, {shown:,} are shown."
    parts.opens_with_cost = is_mean and len(labels) == 1
    name = f"cost {labels[0]}" if parts.opens_with_cost else "overview"
    image = parts.files.figure(name, draw(parts.sheet), caption)
    if parts.sheet.is_narrow:
        return image
    return replace(image, narrow=style.png(style.laid_out(draw(replace(parts.sheet, width=COLUMN)))))


def _leaders(parts: Sections, ranked: pd.DataFrame) -> list[Listing]:
    if (ranked["verdict"] == "unranked").all():
        return []
    measure, looks = ranked["measure"].iloc[0], parts.sheet.looks
    ranked = ranked.assign(colour=[looks[method].colour for method in ranked["method"]])
    leaders = ranked[ranked["verdict"].isin(LEADING)]
    if ranked["scenario"].nunique() == 1:
        rows = ranked[ranked["method"].isin(leaders["method"]) | (ranked["method"].nunique() <= _MOST_ROWS)]
        shown, strong = views.by_method_and_size(rows, _gap)
        colours = np.where(strong, views.by_method_and_size(rows, lambda row: row.colour)[0], "")
        caption = f"Who has the lowest {measure}, and by how many nats the others trail. Bold: tied with it."
    else:
        shown, strong, colours = _by_scenario(ranked, leaders)
        caption = f"Who has the lowest {measure}. Bold: alone. Otherwise they tie, the lowest first."
    if "lower" in ranked:
        caption += " Methods tie if their intervals overlap."
    numbers = leaders[["scenario", "n", "method", "apart", "verdict", "risk", "risk_se"]]
    return [replace(parts.files.table("leaders", numbers, caption, shown, strong), colours=colours)]


def _gap(row: Any) -> str:
    if row.verdict == "unranked":
        return "unranked"
    return "lowest" if np.isnan(row.difference) else "+" * (row.difference >= 0) + number(row.difference, 2)


def _by_scenario(ranked: pd.DataFrame, leaders: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a row for each scenario and a column for each n, the mask of sole leaders, and their colours."""
    cells = leaders.sort_values("risk", kind="stable").groupby(["scenario", "apart", "n"])
    wide = cells.agg(text=("method", _names), count=("method", "size"), colour=("colour", "first")).unstack()
    order = [(label, apart) for apart in (False, True) for label in ranked["scenario"].unique()]
    wide = wide.loc[[key for key in order if key in wide.index]]
    shown = wide["text"].rename(columns=lambda n: f"n = {n:,}").reset_index(drop=True)
    shown.insert(0, "scenario", [label + ", σ learnt" * apart for label, apart in wide.index])
    strong = np.insert(wide["count"].to_numpy() == 1, 0, False, axis=1)
    return shown, strong, np.insert(wide["colour"].fillna("").to_numpy(object), 0, "", axis=1)


def _names(methods: pd.Series) -> str:
    if len(methods) <= _MOST_NAMES:
        return ", ".join(methods)
    return f"{', '.join(methods[: _MOST_NAMES - 1])}, {len(methods) - _MOST_NAMES + 1} more"
