"""One scenario's standings in sentences: who leads at each n, who comes next, and who is not ranked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from compare.report.numbers import estimate, listed
from compare.report.views import gap_text, risk_text

_NO_RANK = {
    "infinite": "the mean risk is infinite",
    "undefined": "the mean risk is undefined",
    "failures": "some fits failed",
    "no-variance": "the risk has no variance",
}


def by_size(rows: pd.DataFrame) -> list[str]:
    """Return a few sentences for each n, and again for the methods that learn σ."""
    items = []
    for n, setting in rows.sort_values("risk").groupby("n"):
        fixed, learning = (list(setting[setting["apart"] == apart].itertuples()) for apart in (False, True))
        if fixed:
            items.append(f"n = {n:,}: " + " ".join(_pool(fixed)))
        if learning:
            items.append(f"n = {n:,}, σ learnt: " + " ".join([*_pool(learning), *_across(learning, fixed)]))
    return items


def _pool(pool: list[Any]) -> Iterator[str]:
    """Describe the methods that are ranked together, given in order of risk."""
    measure = pool[0].measure
    leaders = [row for row in pool if row.verdict in ("best", "tied")]
    if len(leaders) == 1:
        yield f"{leaders[0].method} has the lowest {measure}, {risk_text(leaders[0])}."
    elif leaders:
        names = listed(row.method for row in leaders)
        yield f"{names} tie for the lowest {measure}; that of the first is {risk_text(leaders[0])}."
    if behind := [row for row in pool if row.verdict == "behind"]:
        yield f"Next comes {behind[0].method}, {gap_text(behind[0])} behind {behind[0].reference}."
    unranked = [row for row in pool if row.verdict == "unranked"]
    if alone := [f"{risk_text(row)} for {row.method}" for row in unranked if row.mean_status == "finite"]:
        yield f"The {measure} is {listed(alone)}, with nothing to test it against."
    for status, reason in _NO_RANK.items():
        if methods := [row.method for row in unranked if row.mean_status == status]:
            yield f"Not ranked, as {reason}: {listed(methods)}."


def _across(learning: list[Any], fixed: list[Any]) -> Iterator[str]:
    """Compare the best of each kind by KL to the truth, the only scale that they share."""
    best = [
        next((row for row in pool if np.isfinite(row.risk + row.kl_to_truth)), None)
        for pool in (learning, fixed)
    ]
    texts = [f"{estimate(row.kl_to_truth, row.kl_to_truth_se)} for {row.method}" for row in best if row]
    if len(texts) == 2:
        yield f"KL to the truth is {texts[0]}, against {texts[1]}, which keeps σ fixed."
