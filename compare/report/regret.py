"""The sections of an online study's report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from compare.report import faults, views
from compare.report.figures.rounds import against_round
from compare.report.numbers import duration, number
from compare.report.page import Block, Section

if TYPE_CHECKING:
    from compare.report.sections import Sections

_PROTOCOL = (
    "Rows arrive in turn, and each is predicted from those before it. Regret is the summed log loss, less "
    "that of the model's best parameter: the population's on a law, and the best in hindsight on a table or "
    "a sequence. A progressive mixture predicts with its latest posterior."
)
_COST = (
    "The cost of a round is the time of the whole sequence over its rounds. SMP, the mixtures, ridge and "
    "Laplace solve many rounds at once, which a live stream does not allow. A method with no partial_fit is "
    "refitted."
)
_UNFITTED = "The mean number of rounds with no fit. In those, a method pays the loss of the model at θ = 0."


def sections(parts: Sections) -> list[Section]:
    """Return the findings, the regret curves, the costs and the failures."""
    files, paths = parts.files, parts.results.regret()
    paths.to_parquet(files.folder / "regret.parquet", index=False)

    def regret(label: str, rows: pd.DataFrame) -> list[Block]:
        numbers = rows[["scenario", "n", "method", "regret", "regret_se", "regret_median", "regret_bound"]]
        drawings = [against_round(rows, paths, parts.sheet)] if label in parts.drawn else []
        about = f"Regret on {label}. Bands are ± 2 standard errors."
        caption = "Regret ± one standard error. Bold: lowest, or tied for lowest."
        blocks: list[Block] = [
            *(files.figure(f"regret {label}", drawing, about) for drawing in drawings),
            files.table(
                f"regret {label}", numbers, caption, *views.by_method_and_size(rows, views.risk_text)
            ),
            *parts.gaps(label, rows),
        ]
        if (rows["unfitted_rounds"] > 0).any():
            shown = views.by_method_and_size(rows, lambda row: number(row.unfitted_rounds))[0]
            counts = rows[["scenario", "n", "method", "unfitted_rounds"]]
            blocks.append(files.table(f"unfitted {label}", counts, _UNFITTED, shown))
        return blocks

    def cost(label: str, rows: pd.DataFrame) -> list[Block]:
        shown = views.by_method_and_size(rows, lambda row: duration(row.round_seconds))[0]
        times = rows[["scenario", "n", "method", "round_seconds"]]
        return [
            *parts.cost_figure(label, rows),
            files.table(f"cost {label}", times, "The median cost of a round.", shown),
        ]

    return [
        parts.findings(),
        Section("Regret", [_PROTOCOL, *parts.each_scenario(regret)]),
        Section("Cost of a round", [_COST, *parts.each_scenario(cost)]),
        parts.sweeps(),
        faults.failures(parts),
    ]
