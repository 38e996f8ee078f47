"""The regret of an online study, from the curve that each trial keeps."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from compare.results.summary import HAS_MEAN, CellTrials, pair_up, quantiles

REGRET_COLUMNS = dict.fromkeys(
    ("regret", "regret_se", "regret_median", "regret_bound", "round_seconds", "unfitted_rounds"), "float64"
)
CURVE_COLUMNS = {
    **dict.fromkeys(("scenario", "method"), "str"),
    **dict.fromkeys(("n", "round"), "int64"),
    **dict.fromkeys(("regret", "regret_se", "regret_median", "regret_bound"), "float64"),
}
_MARKS = 40


def marks(n: int, start: int, every: bool = False) -> np.ndarray:
    """The numbers of rows after which the regret is kept: all, or some spaced evenly and some by ratios."""
    if every:
        return np.arange(start + 1, n + 1)
    spaced = np.append(np.geomspace(1, n - start, _MARKS), np.linspace(1, n - start, _MARKS))
    return start + np.unique(spaced.round().astype(int))


@np.errstate(invalid="ignore", divide="ignore")
def _luck(regret: np.ndarray) -> np.ndarray:
    """The standard error of one sequence's regret at each round.

    A round's term less its mean given the past is uncorrelated with the others, whatever the sequence.
    """
    terms, count = np.diff(regret, prepend=0), np.arange(1, len(regret) + 1)
    return np.sqrt(np.maximum(np.cumsum(terms**2) - regret**2 / count, 0) * count / (count - 1))


@dataclass(frozen=True)
class Regret:
    """One `cell`. `arrays` are its trials' `extra`, by name and replicate."""

    cell: CellTrials
    arrays: dict[str, dict[int, np.ndarray]]

    @property
    def rounds(self) -> int:
        return self.cell.facts["n"] - self.cell.facts["warm_up"]

    @cached_property
    @np.errstate(invalid="ignore")
    def curve(self) -> dict[str, Any]:
        """`CURVE_COLUMNS`. A failed trial counts as +∞ in the median, and withholds the mean."""
        facts, status = self.cell.facts, self.cell.status
        rounds = marks(facts["n"], facts["warm_up"], facts["is_table"])
        blank, kept = np.full(len(rounds), math.nan), self.arrays.get("regret", {})
        runs = np.array([kept.get(at, np.full(len(rounds), np.inf)) for at in self.cell.trials["replicate"]])
        mean, error = runs.mean(axis=0), blank
        if status == "finite" and facts["is_table"]:
            error = _luck(mean)
        elif status == "finite" and len(runs) > 1:
            error = runs.std(axis=0, ddof=1) / math.sqrt(len(runs))
        if status not in HAS_MEAN and not (status == "infinite" and facts["mean_status"] in HAS_MEAN):
            mean = np.full(len(rounds), np.inf if status == "infinite" else math.nan)
        return {name: facts[name] for name in ("scenario", "method", "n")} | {
            "round": rounds,
            "regret": mean,
            "regret_se": error,
            "regret_median": runs[0]
            if len(runs) == 1
            else np.array([quantiles(at, [0.5])[0] for at in runs.T]),
            "regret_bound": blank
            if facts["regret_bounds"] is None
            else np.array(facts["regret_bounds"], float),
        }

    def summarised(self, row: dict[str, Any]) -> dict[str, Any]:
        """The cell's row of the summary, with `REGRET_COLUMNS`."""
        unfitted = list(self.arrays.get("unfitted", {}).values())
        row = row | {name: self.curve[name][-1] for name in REGRET_COLUMNS if name in self.curve}
        if self.cell.facts["is_table"]:  # its replicates differ in the methods' own seeds alone
            row |= {"log_loss_se": math.nan, "excess_risk_se": math.nan}
        row |= {name: self.rounds * row[name] for name in ("mean_given_success", "mean_given_success_se")}
        return row | {
            "kl_to_truth": math.nan,
            "queries": 0,
            "round_seconds": row["cost_seconds"] / self.rounds,
            "unfitted_rounds": np.mean(unfitted) if unfitted else math.nan,
        }


def paired(regrets: list[Regret]) -> list[tuple[Any, ...]]:
    """The rows of `PAIRED_COLUMNS`, with differences in regret. A table's pairs are its rounds."""
    settings: dict[tuple[str, int], list[Regret]] = {}
    for each in regrets:
        settings.setdefault((each.cell.facts["scenario"], each.cell.facts["n"]), []).append(each)
    return [row for together in settings.values() for row in _paired(together)]


def _paired(regrets: list[Regret]) -> list[tuple[Any, ...]]:
    facts, rounds = regrets[0].cell.facts, regrets[0].rounds
    if not facts["is_table"]:
        rows = pair_up([each.cell for each in regrets])
        return [(*labels, rounds * mean, rounds * error, count) for *labels, mean, error, count in rows]
    found = []
    for first, second in permutations((each.curve for each in regrets), 2):
        with np.errstate(invalid="ignore"):
            gap = first["regret"] - second["regret"]
        labels = facts["scenario"], facts["n"], first["method"], second["method"]
        found.append((*labels, gap[-1] if np.isfinite(gap[-1]) else math.nan, _luck(gap)[-1], rounds))
    return found
