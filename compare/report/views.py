"""The summary arranged for reading: few columns, rounded, with a mean that does not exist said in words."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from compare.report.numbers import duration, estimate, listed, number, percent
from compare.report.ranking import LEVEL

_NO_MEAN = {"infinite": "∞", "undefined": "undefined", "failures": "no mean"}


def risk_text(row: Any) -> str:
    """Return the mean risk of one row of the standings, or what stands in its place."""
    if row.mean_status in _NO_MEAN:
        return f"{_NO_MEAN[row.mean_status]} (median {number(row.median)})"
    if row.mean_status == "no-variance":
        return f"{number(row.risk)} (no variance)"
    return estimate(row.risk, row.risk_se)


def gap_text(row: Any) -> str:
    """Return the size of a row's paired difference, with its standard error."""
    return estimate(abs(row.difference), row.difference_se)


def heading(rows: pd.DataFrame) -> str:
    """Return a scenario's label and what kind of problem it is."""
    first = rows.iloc[0]
    facts = [f"{first['model'].capitalize()} model"]
    if rows["well_specified"].nunique() == 1:
        facts.append("well specified" if first["well_specified"] else "misspecified")
    if rows["d"].nunique() == 1:
        facts.append(f"d = {int(rows['d'].max()):,}")
    return f"{first['scenario']}: {', '.join(facts)}"


def summary(ranked: pd.DataFrame) -> pd.DataFrame:
    """Return the main columns of the standings as text, each setting's best method first."""
    if ranked.empty:
        return pd.DataFrame(columns=["scenario", "n", "method"])
    standing = ranked["verdict"].map({"best": 0, "tied": 0, "behind": 1, "unranked": 2})
    ordered = ranked.assign(place=pd.factorize(ranked["scenario"])[0], standing=standing)
    ordered = ordered.sort_values(["place", "n", "apart", "standing", "risk", "median"])
    rows = list(ordered.itertuples())
    risks = [risk_text(row) for row in rows]
    columns = {
        "scenario": [row.scenario for row in rows],
        "n": [row.n for row in rows],
        "method": [row.method for row in rows],
        rows[0].measure: risks,
        "paired gap": [standing_text(row) for row in rows],
        "KL to truth": [_kl(row) for row in rows],
        "bound": [number(row.bound) for row in rows],
        "cost": [duration(row.cost_seconds) for row in rows],
        "notes": [_notes(row) for row in rows],
    }
    if columns["KL to truth"] == [
        text if np.isfinite(row.risk) else "" for row, text in zip(rows, risks, strict=True)
    ]:
        del columns["KL to truth"]
    return pd.DataFrame({name: values for name, values in columns.items() if any(values)})


def by_method_and_size(rows: pd.DataFrame, show: Callable[[Any], str]) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one scenario's texts with a row per method and a column per n, and the mask of its leaders."""
    rows = rows.sort_values("apart", kind="stable")
    rows = rows.assign(
        label=rows["method"] + np.where(rows["apart"], " (learns σ)", ""),
        text=[show(row) for row in rows.itertuples()],
    )
    wide = rows.pivot(index="label", columns="n", values=["text", "verdict"]).loc[rows["label"].unique()]
    grid = wide["text"].rename(columns=lambda n: f"n = {n:,}").reset_index(names="method")
    return grid, np.insert(wide["verdict"].isin(["best", "tied"]).to_numpy(), 0, False, axis=1)


def formatted(table: pd.DataFrame, formats: dict[str, Callable[[Any], str]]) -> pd.DataFrame:
    """Return `table` with some columns formatted, under headers in plain words."""
    shown = table.assign(**{column: table[column].map(show) for column, show in formats.items()})
    return shown.rename(columns=lambda name: name.removesuffix("_seconds").replace("_", " "))


def quantiles(details: pd.DataFrame) -> pd.DataFrame:
    """Return the detailed quantiles of a run as text."""
    rows = list(details.itertuples())
    columns = {
        "level": [percent(row.level) for row in rows],
        "quantile": [number(row.value, 4) or "withheld" for row in rows],
        "interval": [
            f"{number(row.lower, 4)} to {number(row.upper, 4)}" if row.lower < row.upper else ""
            for row in rows
        ],
        "bound": [number(row.bound) for row in rows],
        "basis": [row.basis for row in rows],
    }
    return details[["scenario", "n", "method"]].assign(
        **{name: texts for name, texts in columns.items() if any(texts)}
    )


def key(ranked: pd.DataFrame) -> list[str]:
    """Return the lines that explain the columns of `summary`."""
    online = "regret" in ranked
    lines = [
        f"{'Regrets' if online else 'Risks'} are in nats, ± one standard error; lower is better.",
        "The paired gap is to the best method; ties are gaps that could be chance "
        f"({LEVEL:.0%} over all pairs).",
        "Cost is that of a round, without compilation."
        if online
        else f"Cost is one fit and {listed(f'{q:,}' for q in ranked['queries'].unique())} "
        "predictions, without compilation.",
    ]
    if ranked["apart"].any():
        advice = "" if online else ": compare them with the rest by KL to the truth"
        lines.append(f"Methods that learn σ are ranked apart{advice}.")
    if online and (ranked["unfitted_rounds"] > 0).any():
        lines.append("In a round with no fit, a method pays the loss of the model at θ = 0.")
    if ranked["mc_flag"].any():
        lines.append("MC error: Monte Carlo error adds more than one standard error to the risk.")
    if ranked["flagged"].any():
        lines.append("Flagged: fits whose sampler did not meet its checks. They are kept in the means.")
    return lines


def _kl(row: Any) -> str:
    return estimate(row.kl_to_truth, row.kl_to_truth_se) if np.isfinite(row.risk) else ""


def standing_text(row: Any) -> str:
    """Return how a row stands against the best method of its setting."""
    if row.verdict == "unranked":
        return ""
    if np.isnan(row.difference):
        return "best" if row.verdict == "best" else "lowest, tied"
    gap = ("+" if row.difference >= 0 else "") + estimate(row.difference, row.difference_se)
    return f"{gap}, tied" if row.verdict == "tied" else gap


def _notes(row: Any) -> str:
    unfitted = getattr(row, "unfitted_rounds", 0)
    notes = {
        "learns σ": row.apart,
        "cross-validated law": row.cv_law,
        f"failed {row.failed:,} of {row.replicates:,}": row.failed,
        f"flagged {row.flagged:,}": row.flagged,
        "MC error": row.mc_flag,
        f"no fit in {number(unfitted)} of its rounds": unfitted > 0,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
