"""Means, standard errors, quantiles and paired differences of stored trials."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

TABLE_SCORES = ("brier", "auc", "calibration_slope", "crps", "coverage")
SUMMARY_COLUMNS = {
    **dict.fromkeys(("scenario", "method"), "str"),
    **dict.fromkeys(("n", "replicates", "failed"), "int64"),
    "mean_status": "str",
    **dict.fromkeys(("log_loss", "log_loss_se", "excess_risk", "excess_risk_se"), "float64"),
    **dict.fromkeys(("kl_to_truth", "kl_to_truth_se", "mc_excess", "bound"), "float64"),
    **dict.fromkeys(("compile_seconds", "fit_seconds", "predict_seconds"), "float64"),
    "queries": "int64",
    **dict.fromkeys(("cost_seconds", "median", "q90", "q99"), "float64"),
    **dict.fromkeys(("mean_given_success", "mean_given_success_se", "lam", "tau"), "float64"),
    "flagged": "int64",
    **dict.fromkeys(("mc_flag", "by_theory"), "bool"),
    **dict.fromkeys(("processor", "device", "method_name"), "str"),
    **dict.fromkeys(("told_b", "learns_noise", "cv_law"), "bool"),
    "model": "str",
    "well_specified": "object",
    "d": "int64",
    **dict.fromkeys(("scenario_group", "method_group"), "str"),
    **dict.fromkeys(("scenario_sweep", "method_sweep"), "object"),
    **{name + suffix: "float64" for name in TABLE_SCORES for suffix in ("", "_se")},
}
PAIRED_COLUMNS = {
    "scenario": "str",
    "n": "int64",
    **dict.fromkeys(("method", "reference"), "str"),
    **dict.fromkeys(("difference", "difference_se"), "float64"),
    "pairs": "int64",
}
_RISKS = ("log_loss", "excess_risk", "kl_to_truth")
HAS_MEAN = ("finite", "no-variance")
# The column by which methods are judged, for each kind of source.
RISK_COLUMN = {"simulation": "excess_risk", "table": "log_loss", "online": "excess_risk"}


@dataclass(frozen=True)
class CellTrials:
    """The finished trials of one scenario, method and n. `heldout` is None on a simulated scenario."""

    facts: dict[str, Any]
    trials: np.ndarray
    heldout: dict[str, np.ndarray] | None

    @property
    def risk(self) -> str:
        return RISK_COLUMN["simulation" if self.heldout is None else "table"]

    @property
    def status(self) -> str:
        """What theory declares of the mean, unless the trials show that there is none."""
        declared = self.facts["mean_status"]
        if declared in HAS_MEAN and self.trials["failed"].any():
            return "failures"
        if declared in HAS_MEAN and np.isinf(self.trials[self.risk]).any():
            return "infinite"
        return declared


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """The mean of independent values and its standard error, each NaN where it does not exist."""
    if not len(values):
        return math.nan, math.nan
    with np.errstate(invalid="ignore", over="ignore"):
        error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
        return float(values.mean()), float(error)


def quantiles(values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Linearly interpolated quantiles. Unlike NumPy's, they are +∞ and not NaN beside an infinite value."""
    ordered, positions = np.sort(values), np.multiply(levels, len(values) - 1)
    low, high = ordered[np.floor(positions).astype(int)], ordered[np.ceil(positions).astype(int)]
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(high), high, low + (high - low) * (positions % 1))


def _overlapping_error(
    values: np.ndarray, heldout: dict[str, np.ndarray], n: int, less: np.ndarray | None = None
) -> float:
    from compare.results.variance import standard_error  # only a table's summary loads SciPy

    return standard_error(values, heldout, n, less)


def _table_scores(cell: CellTrials) -> dict[str, float]:
    """Like the mean loss, these are withheld where a fit failed."""
    if cell.heldout is None or cell.trials["failed"].any():
        return {}
    from compare.results.scores import scores

    return scores(cell.heldout, cell.facts["n"])


def summarise(cell: CellTrials, machines: dict[int, tuple[str, str]]) -> dict[str, Any]:
    """One row of the summary. `machines` are in order of preference: times come from one of them alone."""
    trials, status = cell.trials, cell.status
    good = trials[~trials["failed"]]
    observed = {name: mean_and_error(good[name]) for name in _RISKS}
    if cell.heldout is not None:
        error = _overlapping_error(cell.heldout["loss"], cell.heldout, cell.facts["n"])
        observed["log_loss"] = observed["log_loss"][0], error
    row: dict[str, Any] = cell.facts | {
        "mean_status": status,
        "cv_law": cell.facts.get("cv_law", False),  # format 1 has no such method
        "by_theory": status == cell.facts["mean_status"],
        "replicates": len(trials),
        "failed": len(trials) - len(good),
    }
    for name, (mean, error) in observed.items():
        is_known = cell.heldout is None or name == "log_loss"
        row[name] = (
            mean if status in HAS_MEAN else math.inf if status == "infinite" and is_known else math.nan
        )
        row[f"{name}_se"] = error if status == "finite" else math.nan
    row["mean_given_success"], row["mean_given_success_se"] = observed[cell.risk]
    risks = np.where(trials["failed"], np.inf, trials[cell.risk])
    row["median"], row["q90"], row["q99"] = quantiles(risks, [0.5, 0.9, 0.99])
    row["mc_excess"] = mean_and_error(good["mc_excess"])[0]
    row["mc_flag"] = row["mc_excess"] > row[f"{cell.risk}_se"]
    row["flagged"] = trials["flagged"].sum()
    row |= {name: _median(good[name]) for name in ("lam", "tau")}
    return row | _times(good, machines) | _table_scores(cell)


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else math.nan


def _times(trials: np.ndarray, machines: dict[int, tuple[str, str]]) -> dict[str, Any]:
    """Medians, which a pause of the machine cannot move. Few trials compile, so that is the longest wait."""
    machine = next((number for number in machines if (trials["machine"] == number).any()), -1)
    timed = trials[trials["machine"] == machine]
    processor, device = machines.get(machine, ("", ""))
    fit, predict = _median(timed["fit_seconds"]), _median(timed["predict_seconds"])
    return {
        "compile_seconds": timed["compile_seconds"].max() if len(timed) else math.nan,
        "fit_seconds": fit,
        "predict_seconds": predict,
        "cost_seconds": fit + predict,
        "processor": processor,
        "device": device,
    }


def pair_up(cells: Sequence[CellTrials]) -> Iterator[tuple[Any, ...]]:
    """The rows of `PAIRED_COLUMNS` for every ordered pair among the cells of one scenario and n."""
    losses = np.full((len(cells), max(cell.trials["replicate"][-1] for cell in cells) + 1), np.nan)
    for row, cell in zip(losses, cells, strict=True):
        row[cell.trials["replicate"]] = cell.trials["log_loss"]
    statuses = np.array([cell.status for cell in cells])
    has_mean, has_variance = np.isin(statuses, HAS_MEAN), statuses == "finite"
    for i, cell in enumerate(cells):
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            gaps = losses[i] - losses[i + 1 :]
            pairs = (~np.isnan(losses[i]) & ~np.isnan(losses[i + 1 :])).sum(axis=1)
            means = np.nansum(gaps, axis=1) / pairs
            errors = np.sqrt(np.nansum((gaps - means[:, None]) ** 2, axis=1) / (pairs * (pairs - 1)))
        means[~(has_mean[i] & has_mean[i + 1 :])] = np.nan
        errors[~(has_variance[i] & has_variance[i + 1 :])] = np.nan
        scenario, n, label = cell.facts["scenario"], cell.facts["n"], cell.facts["method"]
        for other, mean, error, count in zip(cells[i + 1 :], means, errors, pairs, strict=True):
            if cell.heldout is not None and other.heldout is not None and np.isfinite(error):
                error = _paired_overlapping_error(cell.heldout, other.heldout, n)
            yield scenario, n, label, other.facts["method"], mean, error, count
            yield scenario, n, other.facts["method"], label, -mean, error, count


def _paired_overlapping_error(first: dict[str, np.ndarray], second: dict[str, np.ndarray], n: int) -> float:
    """Both methods list a split's held-out rows in one order, so the splits that both have line up."""
    in_first = np.isin(first["replicate"], second["replicate"])
    in_second = np.isin(second["replicate"], first["replicate"])
    shared = {name: values[in_first] for name, values in first.items()}
    return _overlapping_error(shared["loss"], shared, n, second["loss"][in_second])
