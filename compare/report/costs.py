"""What risk costs: the Pareto front, and the number of queries at which the mixture undercuts SMP."""

import math

import numpy as np
import pandas as pd

from compare.methods.catalog import named
from compare.report.ranking import POOL, SETTING

SMP, MIXTURE = named(role="improper"), named(role="bayes")


def on_front(frame: pd.DataFrame) -> pd.Series:
    """Return which rows of `measured` no other method of their pool beats in both cost and mean risk.

    Only times from one processor are compared.
    """
    known = frame[np.isfinite(frame["risk"] + frame["cost_seconds"])].sort_values(["cost_seconds", "risk"])
    lowest = known.groupby([*POOL, "processor"])["risk"].cummin()
    front = known[known["risk"] == lowest].drop_duplicates([*POOL, "processor", "risk"])
    return pd.Series(frame.index.isin(front.index), index=frame.index)


def crossing(extra_fit: float, saving_per_query: float) -> tuple[str, float]:
    """Return for which numbers q ≥ 1 of queries extra_fit < q × saving_per_query, and where that changes.

    The first value is "always", "never", "above" or "below"; with the last two comes the threshold.
    """
    cheaper_at_first = extra_fit < saving_per_query
    if cheaper_at_first:
        return ("below", extra_fit / saving_per_query) if saving_per_query < 0 else ("always", math.nan)
    return ("above", extra_fit / saving_per_query) if saving_per_query > 0 else ("never", math.nan)


def break_even(frame: pd.DataFrame) -> pd.DataFrame:
    """Return, for each mixture and setting, when the mixture is `cheaper` than SMP, and the `threshold`.

    Cost is the fit plus a constant time per query. Each mixture meets one SMP timed on the same
    processor: a tuned one if the mixture is tuned, and one that is not part of a sweep if there is one.
    """
    timed = frame.assign(
        query_seconds=frame["predict_seconds"] / frame["queries"],
        tuned=frame["method_name"].isin(named(tuned=True)),
        variant=(frame["method"] != frame["method_group"]) | frame["method_name"].isin(named(variant=True)),
    )
    timed = timed[np.isfinite(timed["fit_seconds"] + timed["query_seconds"])]
    timed = timed[[*SETTING, "processor", "method", "tuned", "variant", "fit_seconds", "query_seconds"]]
    names = frame.loc[timed.index, "method_name"]
    mixtures, smps = timed[names.isin(MIXTURE)], timed[names.isin(SMP)]
    pairs = mixtures.merge(smps, on=[*SETTING, "processor"], suffixes=("", "_smp"))
    pairs = pairs.assign(unlike=pairs["tuned"] != pairs["tuned_smp"])
    pairs = pairs.sort_values(["unlike", "variant_smp"], kind="stable")
    pairs = pairs.drop_duplicates([*SETTING, "method"]).sort_index()
    crossings = [
        crossing(row.fit_seconds - row.fit_seconds_smp, row.query_seconds_smp - row.query_seconds)
        for row in pairs.itertuples()
    ]
    times = ["fit_seconds", "query_seconds", "fit_seconds_smp", "query_seconds_smp"]
    return pairs[[*SETTING, "method", "method_smp", *times]].assign(
        cheaper=[when for when, _ in crossings], threshold=[queries for _, queries in crossings]
    )
