"""The few sentences with which a report opens: what to use, what it costs, and what to beware of."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from compare.methods.catalog import named
from compare.report import costs, views
from compare.report.findings import above_bound, share, span
from compare.report.numbers import counted, duration, listed, number
from compare.report.ranking import LEADING, SETTING

MOST = 5


def sentences(ranked: pd.DataFrame, pairs: pd.DataFrame, means: pd.DataFrame) -> dict[str, str]:
    """Return at most `MOST`, by topic, from standings and the comparisons behind them.

    `means` are the standings by mean risk, which differ from `ranked` in a study of quantiles.
    """
    by_mean, is_only = means is ranked, means["scenario"].nunique() == 1
    ranked, means = (frame.assign(is_only=is_only) for frame in (ranked, means))
    pool, scope = _main_pool(ranked)
    found = {"Nothing is ranked": "that takes two methods with a finite mean risk, and two replicates"}
    if len(pool):
        smp, mixture = _plainest(pool, costs.SMP), _plainest(pool, costs.MIXTURE)
        if is_only:
            largest, smallest = pool["n"].max(), pool["n"].min()
            found = {f"At n = {n:,}{scope}": _at_size(pool[pool["n"] == n]) for n in (largest, smallest)}
            found["At any n"] = _safest(pool)
        else:
            found = {f"Overall{scope}": _overall(pool)}
        if not by_mean and len(averages := _main_pool(means)[0]):
            found[f"On average{scope}"] = _overall(averages)
        found |= {
            "SMP": _standing(smp, pool, costs.SMP),
            "The mixture": _standing(mixture, pool, costs.MIXTURE),
            "Head to head": _duel(smp, mixture, pairs, pool),
        }
    cautions = list(
        dict.fromkeys([*_broken_bounds(means), *_broken_bounds(ranked), *_cautions(means, ranked)])
    )
    closing = [("Keep in mind", "; ".join(cautions[:2]))] if cautions else []
    kept = [(topic, text) for topic, text in found.items() if text][: MOST - len(closing)]
    return {topic: f"{text}." for topic, text in kept + closing}


def _main_pool(ranked: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the ranked rows, less those that learn σ if others fix it, and words that say so."""
    judged = ranked[ranked["verdict"] != "unranked"]
    pool = judged[judged["apart"] == judged["apart"].all()]
    return pool, ", with σ fixed" if len(pool) < len(judged) else ""


def _sizes(some: Sequence[int], every: Sequence[int]) -> str:
    some, every = sorted(some), sorted(every)
    if len(some) > 1 and some == every[-len(some) :]:
        return f"n ≥ {some[0]:,}"
    if len(some) > 1 and some == every[: len(some)]:
        return f"n ≤ {some[-1]:,}"
    return f"n = {listed(f'{n:,}' for n in some)}"


def _places(rows: pd.DataFrame, pool: pd.DataFrame) -> str:
    """Say where these rows are, among the settings of `pool`. The study's only scenario is not named."""
    sizes, every = (frame.groupby("scenario", sort=False)["n"].unique() for frame in (rows, pool))
    if pool["is_only"].all():
        return f"at {_sizes(sizes.iloc[0], every.iloc[0])}"
    if len(sizes) > 4:
        return f"in {share(sizes.map(len).sum(), every.map(len).sum())}"
    return "on " + listed(
        str(label) if len(some) == len(every[label]) else f"{label} ({_sizes(some, every[label])})"
        for label, some in sizes.items()
    )


def _worst_loss(rows: pd.DataFrame, pool: pd.DataFrame) -> str:
    worst = max(rows.itertuples(), key=lambda row: row.difference)
    place = _places(rows.loc[[worst.Index]], pool)
    gap = f"{number(worst.difference, 2 + (worst.difference >= 1))} nats"
    return f"its {'worst' if len(rows) > 1 else 'one'} clear loss is by {gap}, to {worst.reference} {place}"


def _overall(pool: pd.DataFrame) -> str:
    measure, settings = pool["measure"].iloc[0], len(pool.drop_duplicates(SETTING))
    if (pool["verdict"] == "tied").all():
        return f"no method is clearly lowest in {measure} anywhere, so add replicates"
    leaders = pool[pool["verdict"].isin(LEADING)]
    counts = leaders["method"].value_counts(sort=False)
    name = counts.idxmax()
    lost = pool[(pool["method"] == name) & (pool["verdict"] == "behind")]
    wins = share(counts.max(), settings)
    if pool["scenario"].nunique() == 1 and not pool["is_only"].all():
        wins += f" of {pool['scenario'].iloc[0]}"
    if len(level := counts.index[counts == counts.max()]) > 1:
        return f"{listed(level, 4)} each have the lowest {measure}, alone or tied, in {wins}"
    return f"{name} has the lowest {measure}, alone or tied, in {wins}" + (
        f"; {_worst_loss(lost, pool)}" if len(lost) else ""
    )


def _at_size(rows: pd.DataFrame) -> str:
    """A cheaper rival is named only if its risk is close: a tie can also come of a noisy method."""
    leaders = rows[rows["verdict"].isin(LEADING)].sort_values("risk")
    if leaders.empty:
        return "each method is clearly beaten by another"
    first = next(leaders.itertuples())
    text = f"{first.method} has the lowest {first.measure}, {views.risk_text(first)}, "
    text += f"and takes {duration(first.cost_seconds, 2)}"
    close = leaders[leaders["risk"] <= first.risk + np.nan_to_num(first.risk_se)].sort_values("cost_seconds")
    if (cheapest := next(close.itertuples())).cost_seconds < first.cost_seconds / 2:
        return f"{text}; {cheapest.method} ties with it in {duration(cheapest.cost_seconds, 2)}"
    return f"{text}; it ties with {listed(leaders['method'][1:], 3)}" if len(leaders) > 1 else text


def _safest(pool: pd.DataFrame) -> str:
    """Name the method whose greatest distance from the lowest risk, over the sizes, is least."""
    risks = pool.pivot(index="n", columns="method", values="risk")
    worst = risks.sub(risks.min(axis=1), axis=0).max(skipna=False)
    if len(risks) == 1 or not 0 < worst.min() < np.inf:
        return ""
    return f"{worst.idxmin()} is the safest: it came within {number(worst.min(), 2)} nats of the lowest"


def _plainest(pool: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return the rows of one form of an estimator on each scenario: the least changed."""
    rows = pool[pool["method_name"].isin(names)]
    ranks = rows.assign(
        swept=rows["method_sweep"].map(bool),
        renamed=rows["method_group"] != rows["method_name"],
        variant=rows["method_name"].isin(named(variant=True)),
        tuned=rows["method_name"].isin(named(tuned=True)),
    )
    chosen = ranks.sort_values(["swept", "renamed", "variant", "tuned"]).drop_duplicates("scenario")
    return rows.merge(chosen[["scenario", "method"]])


def _name(rows: pd.DataFrame, general: str) -> str:
    return rows["method"].iloc[0] if rows["method"].nunique() == 1 else general


def _standing(own: pd.DataFrame, pool: pd.DataFrame, names: list[str]) -> str:
    """Say where the plainest form of an estimator leads, and where another form mends its losses."""
    if own.empty or (pool["verdict"] == "tied").all():
        return ""
    name, won, lost = _name(own, "it"), own[own["verdict"] != "behind"], own[own["verdict"] == "behind"]
    if lost.empty:
        return f"{name} is never clearly beaten"
    wins = f"leads or ties {_places(won, pool)}" if len(won) else "never leads"
    text = f"{name} {wins}; {_worst_loss(lost, pool)}"
    forms = pool[pool["method_name"].isin(names) & pool["verdict"].isin(LEADING)].merge(lost[SETTING])
    if len(forms):
        better = forms["method"].value_counts().index[0]
        text += (
            f"; {better} leads or ties in {(forms['method'] == better).sum():,} of the settings that it loses"
        )
    return text


def _duel(smp: pd.DataFrame, mixture: pd.DataFrame, pairs: pd.DataFrame, pool: pd.DataFrame) -> str:
    columns = [*SETTING, "method", "cost_seconds", "processor"]
    rivals = smp[columns].rename(columns={"method": "reference"})
    duels = mixture[[*columns, "is_only"]].merge(rivals, on=SETTING, suffixes=("", "_smp")).merge(pairs)
    if duels.empty:
        return ""
    first, second, clear = _name(smp, "SMP"), _name(mixture, "the mixture"), duels[duels["clear"]]
    wins = {first: clear[clear["difference"] > 0], second: clear[clear["difference"] < 0]}
    clauses = [f"{name} wins {_places(rows, duels)}" for name, rows in wins.items() if len(rows)]
    clauses = clauses or [f"{first} and {second} tie"]
    timed = duels[(duels["processor"] == duels["processor_smp"]) & (duels["cost_seconds_smp"] > 0)]
    if len(timed):
        ratios = span(timed["cost_seconds"] / timed["cost_seconds_smp"], lambda r: number(float(f"{r:.2g}")))
        clauses.append(f"{second} takes {ratios} times as long")
    return "; ".join(clauses)


def _broken_bounds(ranked: pd.DataFrame) -> Iterator[str]:
    if len(rows := above_bound(ranked)):
        measure, methods = rows["measure"].iloc[0], listed(rows["method"].unique(), 3)
        yield f"the {measure} of {methods} is clearly above its bound {_places(rows, ranked)}"


def _cautions(means: pd.DataFrame, ranked: pd.DataFrame) -> Iterator[str]:
    def methods(mask: pd.Series) -> str:
        return listed(means.loc[mask, "series"].unique(), 4)

    if len(ranked) < len(means):
        yield f"too few replicates withhold that quantile in {counted(len(means) - len(ranked), 'case')}"
    if failed := means["failed"].sum():
        yield f"{counted(failed, 'fit')} of {methods(means['failed'] > 0)} failed"
    if means["mc_flag"].any():
        yield f"Monte Carlo error inflates the risk of {methods(means['mc_flag'])}, so lower mc_tol"
    if means["told_b"].any():
        told = methods(means["told_b"])
        yield f"the comparator's radius B, which no user of real data knows, is told to {told}"
    if flagged := means["flagged"].sum():
        yield f"diagnostics flagged {counted(flagged, 'fit')} of {methods(means['flagged'] > 0)}"
    if (meanless := means["mean_status"].isin(["infinite", "undefined"])).any():
        yield f"in some settings there is no finite mean for {methods(meanless)}"
