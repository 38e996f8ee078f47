"""The report's section on the quantiles that a study asked for."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import pandas as pd

from compare.report import views
from compare.report.figures import curves, tails
from compare.report.numbers import percent
from compare.report.page import Block, Section
from compare.report.ranking import POOL, ROUNDING, judged, measured
from compare.results.quantiles import bound_levels

if TYPE_CHECKING:
    from compare.report.sections import Sections

_OPENING = (
    "The quantile of level 1 − δ is the excess risk that only a share δ of training samples exceed. A failed "
    "fit counts as +∞. Exact values are sums over all counts. The others have 95% intervals, from order "
    "statistics of the replicates or from importance sampling, and are withheld where those fall short."
)


def standings(parts: Sections) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Return the standings by the highest quantile that most cells support, and their pairs, if any.

    Two quantiles differ clearly if their intervals do not meet.
    """
    if not parts.results.study.get("quantiles"):
        return None
    rows = tails.joined(parts.results.quantiles(details=True), measured(parts.results))
    if rows.empty:
        return None
    rows = tails.at_level(rows, tails.common_level(rows)).reset_index(drop=True)
    ends = rows[[*POOL, "method", "risk", "lower", "upper"]]
    pairs = ends.merge(ends.rename(columns={"method": "reference"}), on=POOL, suffixes=("", "_other"))
    pairs = pairs[pairs["method"] != pairs["reference"]]
    pairs = pairs[[*POOL, "method", "reference"]].assign(
        difference=pairs["risk"] - pairs["risk_other"],
        difference_se=math.nan,
        clear=(pairs["lower"] > pairs["upper_other"] + ROUNDING)
        | (pairs["upper"] + ROUNDING < pairs["lower_other"]),
    )
    return judged(rows, pairs), pairs


def section(parts: Sections) -> Section:
    levels = parts.results.study.get("quantiles")
    if not levels:
        return Section("Deviations", [])
    everywhere = parts.results.quantiles(bound_levels(levels), details=True)
    asked = everywhere[everywhere["level"].isin(levels)]
    parts.files.table("deviations", asked, shown=views.quantiles(asked))

    def blocks(label: str, ranked: pd.DataFrame) -> list[Block]:
        own = asked[asked["scenario"] == label]
        caption = "Quantiles of the excess risk, in nats, with 95% intervals."
        table = parts.files.table(
            f"deviations {label}", own, caption, views.quantiles(own).drop(columns="scenario")
        )
        rows, sizes = tails.joined(everywhere, ranked), curves.ends(ranked["n"])
        reached = rows[rows["level"].isin(levels)]
        if reached.empty or label not in parts.drawn:
            return [table]
        common = tails.common_level(reached)
        caption = f"The {percent(common)} quantile against cost."
        drawings = {"tail cost": (tails.against_cost(reached, parts.sheet, sizes, common), caption)}
        if len(sizes) > 1:
            caption = "n × each quantile against n. A tail that falls as 1/n is flat."
            drawings["quantiles"] = tails.against_n(reached, parts.sheet), caption
        if rows["level"].max() > 0.5:
            caption = "The tail against log(1/δ), up to the first ∞."
            drawings["tail"] = tails.against_level(rows, parts.sheet, sizes), caption
        figures = (parts.files.figure(f"{name} {label}", *drawn) for name, drawn in sorted(drawings.items()))
        return [*figures, table]

    return Section("Deviations", [_OPENING, *parts.each_scenario(blocks)])
