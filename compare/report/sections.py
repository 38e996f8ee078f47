"""The report's sections that show results, in the order of the page."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from compare.report import costs, findings, verdicts, views
from compare.report.figures import boxes, curves, front, reliability
from compare.report.files import Files
from compare.report.numbers import duration, estimate, number
from compare.report.page import Block, Bullets, Fold, Listing, Section
from compare.report.ranking import CELL, SETTING, comparisons, judged, measured
from compare.report.sheet import Sheet
from compare.results.summary import TABLE_SCORES

if TYPE_CHECKING:
    from compare.results.frames import Results

_MOST_OPEN = 6  # With more parts than this in a section, all but the first start folded.
_FEWEST_FOR_BOXES = 50  # replicates; with fewer, the tails of a box are mostly noise
_BARS = "Bars are ± 2 standard errors."
_SCORES = dict(
    zip(TABLE_SCORES, ("Brier score", "AUC", "calibration slope", "CRPS", "coverage"), strict=True)
)


class Sections:
    """Builds the sections from a run that has at least one trial, saving their figures and tables."""

    def __init__(
        self, results: Results, trials: pd.DataFrame, files: Files, width: float | None = None
    ) -> None:
        self.results, self.trials, self.files = results, trials, files
        frame = measured(results)
        self.pairs = comparisons(results, frame)
        self.ranked = judged(frame, self.pairs)
        self.sheet = Sheet.of(results, frame, width)
        self.drawn = _drawn(frame)
        self.opens_with_cost = False
        self.crossings = costs.break_even(self.ranked[self.ranked["queries"] > 0])
        self.measure = self.ranked["measure"].iloc[0]
        self.simulated = results.kind == "simulation"

    def findings(self) -> Section:
        pairs = self.pairs
        self.files.table("summary", self.results.summary(), shown=views.summary(self.ranked))
        self.files.table(
            "paired", self.results.paired().merge(pairs[[*CELL, "reference", "clear"]], how="left")
        )
        topics = findings.headlines(self.ranked, pairs, self.crossings)
        board = findings.scoreboard(self.ranked)
        return Section(
            "Findings",
            [
                *(Bullets(sentences, topic) for topic, sentences in topics.items()),
                self.files.table(
                    "scoreboard", board, f"Settings, by each method's standing. {findings.METHOD}"
                ),
                *self.each_scenario(lambda _, rows: [Bullets(verdicts.by_size(rows))]),
            ],
        )

    def risk(self) -> Section:
        def blocks(label: str, rows: pd.DataFrame) -> list[Block]:
            grid, leaders = views.by_method_and_size(rows, views.risk_text)
            numbers = rows[[*CELL, "mean_status", "risk", "risk_se", "median", "bound", "verdict"]]
            caption = f"Mean {self.measure} ± one standard error. Bold: lowest, or tied for lowest."
            is_drawn = label in self.drawn and (rows["n"].nunique() > 1 or not rows["scenario_sweep"].iloc[0])
            drawings = [curves.against_n(rows, self.sheet)] if is_drawn else []
            about = f"Mean risk against n on {label}. {_BARS}"
            return [
                *(self.files.figure(f"risk {label}", drawing, about) for drawing in drawings),
                self.files.table(f"risk {label}", numbers, caption, grid, leaders),
                *self.gaps(label, rows),
            ]

        if not self.simulated:
            opening = (
                "Each method is trained on n random rows and scored on the others. Standard errors allow "
                "for the overlap between splits."
            )
            return Section("Learning curves", [opening, *self.each_scenario(blocks)])
        opening = (
            "Excess risk is the expected log loss less that of the best comparator in the model, so an "
            "improper estimator can make it negative. A bound is drawn, in its method's colour, only where "
            "its assumptions hold. An axis with both signs is linear near zero, and logarithmic "
            "beyond if its ticks say so."
        )
        return Section("Risk against n", [opening, *self.each_scenario(blocks)])

    def sweeps(self) -> Section:
        parts: dict[str, list[Block]] = {}
        for title, parameter, rows in curves.sweeps(self.ranked, "scenario"):
            if rows["scenario"].nunique() == 1:
                continue
            drawing = curves.against_scenario_value(
                title, parameter, rows, self.sheet, curves.ends(rows["n"])
            )
            caption = f"Mean risk against {parameter} on {title}. {_BARS}"
            parts[f"{title}: {parameter}"] = [
                self.files.figure(f"sweep {parameter} {title}", drawing, caption)
            ]
        swept = self.ranked[self.ranked["method_sweep"].map(bool) & self.ranked["scenario"].isin(self.drawn)]
        for label, rows in swept.groupby("scenario", sort=False):
            caption = f"Mean risk against the methods' swept parameters on {label}. {_BARS}"
            drawing = curves.against_method_value(rows, self.sheet)
            parts[f"{label}: the methods' parameters"] = [
                self.files.figure(f"method sweep {label}", drawing, caption)
            ]
        return Section("Swept parameters", _folded(parts))

    def calibration(self) -> Section:
        if self.simulated:
            return Section("Calibration", [])
        heldout = self.results.heldout()

        def blocks(label: str, rows: pd.DataFrame) -> list[Block]:
            points = reliability.points(heldout, rows)
            self.files.table(f"calibration {label}", points)
            drawing = reliability.against_stated(
                rows, points, self.sheet, curves.ends(rows["n"]), self.results.labels
            )
            caption = (
                f"What each method stated, against what happened on the held-out rows of {label}. {_BARS}"
            )
            return [self.files.figure(f"calibration {label}", drawing, caption)]

        opening = (
            "Fits that failed are absent here. A calibrated method lies on the diagonal. A steeper curve "
            "is too cautious, and a flatter one too confident."
        )
        return Section("Calibration", [opening, *self.each_scenario(blocks)])

    def scores(self) -> Section:
        def blocks(label: str, rows: pd.DataFrame) -> list[Block]:
            present = [name for name in _SCORES if rows[name].notna().any()]
            table = rows[[*CELL, *(name + suffix for name in present for suffix in ("", "_se"))]]
            shown = rows[["n", "method"]].assign(
                **{_SCORES[name]: list(map(estimate, rows[name], rows[f"{name}_se"])) for name in present}
            )
            caption = "Means on the held-out rows, ± one standard error."
            return [self.files.table(f"scores {label}", table, caption, shown)]

        if self.simulated or not self.ranked[list(_SCORES)].notna().any(axis=None):
            return Section("Other scores", [])
        opening = (
            "Lower is better for the Brier score, and higher for AUC. The calibration slope is 1 for a "
            "calibrated method, and below 1 for one that is too confident."
            if self.results.labels
            else "CRPS is in the target's units, and lower is better. The 95% intervals should cover 0.95."
        )
        return Section("Other scores", [opening, *self.each_scenario(blocks)])

    def cost_figure(self, label: str, rows: pd.DataFrame) -> list[Block]:
        if self.opens_with_cost or label not in self.drawn:
            return []
        drawing = front.against_cost(rows, self.sheet, curves.ends(rows["n"]))
        return [
            self.files.figure(
                f"cost {label}", drawing, f"Mean {self.measure} against cost on {label}. {_BARS}"
            )
        ]

    def cost(self) -> Section:
        def blocks(label: str, rows: pd.DataFrame) -> list[Block]:
            return [*self.cost_figure(label, rows), *_fronts(rows)]

        times = ["compile_seconds", "fit_seconds", "predict_seconds", "cost_seconds"]
        table = self.ranked[[*CELL, *times, "queries", "processor"]].assign(
            on_front=costs.on_front(self.ranked)
        )
        shown = views.formatted(
            table.drop(columns="processor"), dict.fromkeys(times, duration) | {"queries": number}
        )
        opening = (
            "Cost is one fit and one batch of predictions, on one thread, without compilation. A method is "
            "on the Pareto front if no other has both a lower cost and a lower mean risk; neighbours on it "
            "may be tied in risk."
        )
        if len(self.results.environment["processors"]) > 1:
            opening += (
                " This run used several processors: each has its own front, and their times cannot be "
                "compared."
            )
        listing = Fold(
            "All times", [self.files.table("cost", table, "Times for each method and setting.", shown)]
        )
        return Section("Cost and risk", [opening, *self.each_scenario(blocks), listing])

    def break_even(self) -> Section:
        rows = list(self.crossings.itertuples())
        shown = self.crossings[SETTING].assign(
            **{
                "mixture": self.crossings["method"],
                "SMP": self.crossings["method_smp"],
                "mixture's fit + query": [_linear(row.fit_seconds, row.query_seconds) for row in rows],
                "SMP's fit + query": [_linear(row.fit_seconds_smp, row.query_seconds_smp) for row in rows],
                "the mixture is cheaper": [_when(row.cheaper, row.threshold) for row in rows],
            }
        )
        opening = (
            "The mixture does its work in the fit, and SMP does some for each query. Each total below is "
            "the fit plus a constant time per query, extrapolated from the batch that was timed. Where the "
            "two times per query are close, the crossing is sensitive to noise in the timings."
        )
        blocks: list[Block] = (
            [opening, self.files.table("break even", self.crossings, "", shown)] if rows else []
        )
        return Section("When the mixture is cheaper", blocks)

    def spread(self) -> Section:
        trials = dict(list(self.trials.groupby("scenario")))

        def blocks(label: str, rows: pd.DataFrame) -> list[Block]:
            if label not in self.drawn or rows["replicates"].max() < _FEWEST_FOR_BOXES:
                return []
            drawing = boxes.over_replicates(rows, trials[label], self.sheet, curves.ends(rows["n"]))
            caption = (
                f"Risk over replicates on {label}. Marker: median. Box: quartiles. Line: 10% to 90%. Tick: "
                "99%. ∞: failures or infinite risks reach that tail."
            )
            return [self.files.figure(f"spread {label}", drawing, caption)]

        opening = (
            "A low mean can hide bad samples, and the theorems bound only the mean. A failed fit counts as "
            "+∞ here."
        )
        table = self.ranked[[*CELL, "replicates", "median", "q90", "q99"]]
        listing = self.files.table("quantiles", table, f"Quantiles of the {self.measure}.")
        parts = self.each_scenario(blocks)
        return Section(
            "Spread over replicates", [opening, *parts, Fold("All quantiles", [listing], not parts)]
        )

    def gaps(self, label: str, rows: pd.DataFrame) -> list[Block]:
        rows = rows[rows["verdict"] != "unranked"]
        if rows.empty:
            return []
        numbers = rows[[*CELL, "verdict", "reference", "difference", "difference_se"]]
        caption = (
            "Log loss less that of the best method, on the same samples. Pairing removes the noise that "
            "methods share, so these gaps, and not the overlap of error bars, decide the ties."
        )
        table = self.files.table(
            f"gaps {label}", numbers, caption, *views.by_method_and_size(rows, views.standing_text)
        )
        return [Fold("Paired gaps", [table], open=not self.simulated)]

    def each_scenario(self, blocks: Callable[[str, pd.DataFrame], list[Block]]) -> list[Block]:
        groups = self.ranked.groupby("scenario", sort=False)
        return _folded({str(label): blocks(str(label), rows) for label, rows in groups})


def _drawn(frame: pd.DataFrame) -> set[str]:
    """Return the scenarios that get figures of their own. A sweep's own figure shows all its points.

    So its first, middle and last points are enough, and at a single n the middle one.
    """
    drawn: set[str] = set()
    for _, rows in frame.groupby("scenario_group"):
        labels = rows["scenario"].unique()
        drawn |= {labels[len(labels) // 2], *(labels[[0, -1]] if rows["n"].nunique() > 1 else ())}
    return drawn


def _folded(parts: dict[str, list[Block]]) -> list[Block]:
    if len(parts) == 1:
        return next(iter(parts.values()))
    parts = {title: blocks for title, blocks in parts.items() if blocks}
    return [
        Fold(title, blocks, open=k == 0 or len(parts) <= _MOST_OPEN)
        for k, (title, blocks) in enumerate(parts.items())
    ]


def _fronts(rows: pd.DataFrame) -> list[Block]:
    """List the Pareto front of one scenario at every n."""
    best = rows[costs.on_front(rows)].sort_values("cost_seconds")
    fronts = [
        (
            f"{n:,}{', σ learnt' if apart else ''}",
            ";  ".join(f"{row.method}, {duration(row.cost_seconds, 2)}" for row in part.itertuples()),
        )
        for (apart, n), part in best.groupby(["apart", "n"])
    ]
    return [Listing(pd.DataFrame(fronts, columns=["n", "on the front, cheapest first"]))] if fronts else []


def _linear(fit: float, query: float) -> str:
    return f"{duration(fit, 2)} + {duration(query, 2)}"


def _when(cheaper: str, threshold: float) -> str:
    return (
        cheaper if cheaper in ("always", "never") else f"{cheaper} {findings.queries_text(threshold)} queries"
    )
