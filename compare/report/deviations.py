"""The report's section on the quantiles that a study asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from compare.report import views
from compare.report.figures import curves, tails
from compare.report.numbers import percent
from compare.report.page import Block, Section
from compare.results.quantiles import bound_levels

if TYPE_CHECKING:
    from compare.report.sections import Sections

_OPENING = (
    "The quantile of level 1 − δ is the excess risk that only a share δ of training samples exceed. A failed "
    "fit counts as +∞. Exact values are sums over all counts. The others have 95% intervals, from order "
    "statistics of the replicates or from importance sampling, and are withheld where those fall short."
)


def section(parts: Sections) -> Section:
    levels = parts.results.study.get("quantiles")
    if not levels:
        return Section("Deviations", [])
    everywhere = parts.results.quantiles(bound_levels(levels), details=True)
    asked = everywhere[everywhere["level"].isin(levels)]
    parts.files.table("deviations", asked, shown=views.quantiles(asked))

    def blocks(label: str, measured: pd.DataFrame) -> list[Block]:
        own = asked[asked["scenario"] == label]
        caption = "Quantiles of the excess risk, in nats, with 95% intervals."
        table = parts.files.table(
            f"deviations {label}", own, caption, views.quantiles(own).drop(columns="scenario")
        )
        rows, sizes = tails.joined(everywhere, measured), curves.ends(measured["n"])
        reached = rows[rows["level"].isin(levels)]
        if reached.empty:
            return [table]
        common = tails.common_level(reached)
        drawings = {
            "quantiles": (
                tails.against_n(reached, parts.looks),
                "n × each quantile against n. A tail that falls as 1/n is flat.",
            ),
            "tail cost": (
                tails.against_cost(reached, parts.looks, sizes, common),
                f"The {percent(common)} quantile against cost.",
            ),
        }
        if rows["level"].max() > 0.5:
            caption = "The tail against log(1/δ), up to the first ∞. An exponential tail is straight."
            drawings["tail"] = tails.against_level(rows, parts.looks, sizes), caption
        figures = (parts.files.figure(f"{name} {label}", *drawn) for name, drawn in sorted(drawings.items()))
        return [*figures, table]

    return Section("Deviations", [_OPENING, *parts.each_scenario(blocks)])
