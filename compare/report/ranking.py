"""Which methods lead, tie and lose in each setting (a scenario at one n), from paired differences.

Two methods differ when a two-sided paired t-test says so after Holm's correction over every pair
of the study. So the chance that any stated lead is false is about `LEVEL` at most.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compare.results.summary import HAS_MEAN, RISK_COLUMN

if TYPE_CHECKING:
    from compare.results.frames import Results

LEVEL = 0.05
ROUNDING = 1e-9  # In nats. Two ways of computing one estimator can differ by this much in every replicate.
SETTING = ["scenario", "n"]
CELL = [*SETTING, "method"]
POOL = [*SETTING, "apart"]
LEADING = ["best", "tied"]


def measured(results: Results) -> pd.DataFrame:
    """Return the summary with the quantity on which methods are compared, as `risk` and `risk_se`.

    That is the excess risk on a simulated law and the held-out log loss on a table; `measure` names it.
    Under the online protocol it is the regret, and the cost is that of a round.
    `apart` marks the methods that learn σ on a simulated law: they play in a larger model.
    `series` is a method's label, or one name for all the values of a sweep.
    """
    frame = results.summary()
    simulated = results.kind == "simulation"
    column = RISK_COLUMN[results.kind]
    measure = "excess risk" if simulated else "held-out log loss"
    if results.kind == "online":
        column, measure, simulated = "regret", "regret", True
        frame = frame.assign(
            median=frame["regret_median"], bound=frame["regret_bound"], cost_seconds=frame["round_seconds"]
        )
    has_mean = frame["mean_status"].isin(HAS_MEAN)
    return frame.assign(
        measure=measure,
        series=[
            f"{group} ({', '.join(swept)} swept)" if swept else group
            for group, swept in zip(frame["method_group"], frame["method_sweep"], strict=True)
        ],
        risk=frame[column].where(has_mean),
        risk_se=frame[f"{column}_se"].where(frame["mean_status"] == "finite"),
        apart=frame["learns_noise"] & simulated,
    )


def holm(p_values: np.ndarray, level: float = LEVEL) -> np.ndarray:
    """Return which hypotheses Holm's step-down procedure rejects."""
    order = np.argsort(p_values)
    rejected = np.empty(len(order), dtype=bool)
    rejected[order] = np.logical_and.accumulate(p_values[order] * np.arange(len(order), 0, -1) <= level)
    return rejected


def comparisons(results: Results, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the ordered pairs that can be tested, with `clear` true where the two methods differ.

    `frame` is `measured(results)`. Both methods must be in one pool, with a finite mean and variance.
    """
    from scipy.special import stdtr

    ranked = frame.loc[np.isfinite(frame["risk"] + frame["risk_se"]), [*POOL, "method"]]
    pairs = results.paired().merge(ranked).merge(ranked.rename(columns={"method": "reference"}))
    pairs = pairs[np.isfinite(pairs["difference"] + pairs["difference_se"]) & (pairs["pairs"] > 1)]
    once = pairs[pairs["method"] < pairs["reference"]]
    size = once["difference"].abs().to_numpy(float)
    t = np.where(size > ROUNDING, size, 0) / np.maximum(once["difference_se"].to_numpy(float), 1e-100)
    once = once.assign(clear=holm(2 * stdtr(once["pairs"].to_numpy(float) - 1, -t)))
    mirror = once.assign(method=once["reference"], reference=once["method"], difference=-once["difference"])
    return pd.concat([once, mirror], ignore_index=True)


def standings(results: Results) -> pd.DataFrame:
    """Return the summary with each method's verdict, and its paired difference from a `reference`.

    - "behind": another method is clearly better. The reference is the one that is so by most.
    - "best": clearly better than, or the only one unbeaten by, the other methods of its pool.
    - "tied": one of several that no method clearly beats. The reference has the lowest mean of them.
    - "unranked": there is no finite mean with a standard error, or nothing to compare it with.
    """
    frame = measured(results)
    return judged(frame, comparisons(results, frame))


def judged(frame: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the standings of `frame`, given its `pairs` in the form of `comparisons`."""
    row, gap = [*POOL, "method"], ["reference", "difference", "difference_se"]
    defeats = pairs[pairs["clear"] & (pairs["difference"] > 0)]
    defeats = defeats.sort_values("difference", kind="stable").drop_duplicates(row, keep="last")
    keys = pd.MultiIndex.from_frame(frame[row])
    behind = keys.isin(pd.MultiIndex.from_frame(defeats[row]))
    unbeaten = keys.isin(pd.MultiIndex.from_frame(pairs[row])) & ~behind
    shared = frame.assign(unbeaten=unbeaten).groupby(POOL)["unbeaten"].transform("sum").to_numpy() > 1
    verdict = np.select([behind, unbeaten & shared, unbeaten], ["behind", "tied", "best"], "unranked")

    leaders = frame[unbeaten].sort_values("risk", kind="stable").drop_duplicates(POOL)[row]
    ties = pairs.merge(leaders.rename(columns={"method": "reference"})).merge(frame.loc[unbeaten, row])
    gaps = pd.concat([defeats, ties])[[*row, *gap]]
    return frame.assign(verdict=verdict).merge(gaps, on=row, how="left")
