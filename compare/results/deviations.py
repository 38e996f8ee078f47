"""A cell's quantiles: from its whole distribution where that was found, and else from its replicates."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from compare.results.quantiles import Replicated, Summed, Weighted, replicates_needed
from compare.results.store import Store
from compare.results.summary import CellTrials

QUANTILE_COLUMNS = {
    **dict.fromkeys(("scenario", "method"), "str"),
    "n": "int64",
    **dict.fromkeys(("level", "value", "lower", "upper"), "float64"),
    "exact": "bool",
}
DETAIL_COLUMNS = QUANTILE_COLUMNS | {"bound": "float64", "basis": "str"}


@dataclass(frozen=True)
class Distribution:
    """What is known of the excess risk in one `cell`. `arrays` are those of its trial of `compare.tails`."""

    cell: CellTrials
    noise: Mapping[int, np.ndarray]
    arrays: Mapping[str, np.ndarray]

    @cached_property
    def replicated(self) -> Replicated:
        trials = self.cell.trials
        noise = [float(self.noise.get(replicate, 0.0)) for replicate in trials["replicate"].tolist()]
        return Replicated(np.where(trials["failed"], np.inf, trials["excess_risk"]), np.array(noise))

    @cached_property
    def _sources(self) -> list[Summed | Weighted | Replicated]:
        if not self.arrays:
            return [self.replicated]
        values, weights = self.arrays["values"], self.arrays["weights"]
        if "omitted" in self.arrays:
            return [Summed(values, weights, float(self.arrays["omitted"]))]
        return [Weighted(values, weights), self.replicated]

    def rows(self, levels: Sequence[float]) -> Iterator[tuple[Any, ...]]:
        """Those of `DETAIL_COLUMNS`."""
        facts = self.cell.facts
        bounds = dict(facts.get("tail_bounds", ()))
        for level in levels:
            answers = ((source.quantile(level), source.basis) for source in self._sources)
            found, basis = next(
                ((q, basis) for q, basis in answers if not math.isnan(q.value)), ((math.nan,) * 3, "")
            )
            labels = facts["scenario"], facts["method"], facts["n"]
            yield *labels, level, *found, basis == Summed.basis, bounds.get(level, math.nan), basis


def distributions(saved: Store, cells: list[tuple[int, CellTrials]], tails: list[Any]) -> list[Distribution]:
    """`cells` come with their ids, and `tails` are the rows of the plan that find whole distributions."""

    def label(facts: dict[str, Any]) -> tuple[Any, ...]:
        return facts["scenario"], facts["method"], facts["n"]

    found = {
        label(facts): {name: kept[0] for name, kept in saved.arrays(at, 1).items()} for at, _, facts in tails
    }
    return [
        Distribution(
            cell,
            saved.arrays(at, cell.trials["replicate"][-1].item() + 1).get("noise", {}),
            found.get(label(cell.facts), {}),
        )
        for at, cell in cells
    ]


def remarks(
    saved: Store, known: list[Distribution], tails: list[Any], levels: Sequence[float]
) -> Iterator[str]:
    """Why some quantiles are withheld."""
    trials = [(facts, saved.trials(at, 1)) for at, _, facts in tails]
    if waiting := sum(not len(trial) for _, trial in trials):
        yield f"The run is unfinished: {waiting:,} of {len(tails):,} distributions are still to be found."
    for facts, trial in trials:
        if trial["failed"].any():
            where = f"{facts['method']} on {facts['scenario']} at n = {facts['n']:,}"
            yield f"The distribution of {where} could not be found: {trial['reason'][0]}"
    lacking = [(each, row[3]) for each in known for row in each.rows(levels) if not row[-1]]
    if noisy := dict.fromkeys(each.cell.facts["method"] for each, _ in lacking if each.replicated.is_noisy):
        yield f"Some quantiles of {', '.join(noisy)} are withheld, as scoring is too noisy. Raise points."
    for level in sorted({level for each, level in lacking if not each.replicated.is_noisy}):
        yield (
            f"Some quantiles of level {level:.13g} are withheld. "
            f"From replicates alone, that level takes {replicates_needed(level):,} of them."
        )
