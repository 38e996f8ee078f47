"""What a study found, in sentences computed from its standings."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from compare.methods.catalog import named
from compare.report import costs, views
from compare.report.numbers import counted, duration, listed, number
from compare.report.ranking import LEVEL, ROUNDING, SETTING

_CHEAPER = {
    "above": "in {share} the mixture becomes the cheaper, after {queries} queries",
    "always": "in {share} the mixture is the cheaper for any number of queries",
    "below": "in {share} the mixture is the cheaper only below {queries} queries",
    "never": "in {share} the mixture is never the cheaper",
}
METHOD = (
    "A setting is one scenario at one n. All methods see the same samples, so each gap is a paired "
    "difference in log loss, in nats, ± one standard error. A gap is called clear only if it passes a "
    f"paired t-test with Holm's correction at {LEVEL:.0%} over every pair in this study. Anything less is a "
    "tie: these replicates cannot tell the methods apart, which does not make them equal."
)


def headlines(ranked: pd.DataFrame, pairs: pd.DataFrame, crossings: pd.DataFrame) -> dict[str, list[str]]:
    """Return the main findings by topic, from `standings`, `comparisons` and `break_even`."""
    aside = "Leaving aside the methods that learn σ, " if ranked["apart"].any() else ""
    topics = {
        "Risk": [
            *_leaders(ranked[~ranked["apart"]], aside),
            *_leaders(ranked[ranked["apart"]], "Among the methods that learn σ, "),
            *_head_to_head(pairs, crossings),
            *_bounds(ranked),
        ],
        "Where SMP and the mixture lose": list(_losses(ranked)),
        "Cost": list(_break_even(crossings)),
        "Keep in mind": list(_caveats(ranked)),
    }
    return {topic: sentences for topic, sentences in topics.items() if sentences}


def scoreboard(ranked: pd.DataFrame) -> pd.DataFrame:
    """Return in how many settings each method is best, tied for best, behind and not ranked."""
    names = {"best": "best alone", "tied": "tied for best", "behind": "behind", "unranked": "not ranked"}
    flags = ranked.assign(**{name: ranked["verdict"] == verdict for verdict, name in names.items()})
    by_method = flags.groupby("method", sort=False)
    board = by_method[list(names.values())].sum()
    board["told B"], board["learns σ"] = by_method["told_b"].any(), by_method["apart"].any()
    board = board.sort_values(["best alone", "tied for best"], ascending=False, kind="stable")
    return board.loc[:, board.any() | (board.dtypes != "bool")].reset_index()


def _where(row: Any) -> str:
    return f"on {row.scenario} at n = {row.n:,}"


def _leaders(pool: pd.DataFrame, scope: str) -> Iterator[str]:
    if pool.empty:
        return
    measure = pool["measure"].iloc[0]
    settings = len(pool[pool["verdict"] != "unranked"].drop_duplicates(SETTING))
    if not settings:
        if not scope:
            yield "Nothing is ranked: that takes two methods with a finite mean risk, and two replicates."
        return
    wins = pool.loc[pool["verdict"] == "best", "method"].value_counts()
    tied = pool[pool["verdict"] == "tied"]
    ties = len(tied.drop_duplicates(SETTING))
    shares = [f"{method} in {count:,}" for method, count in wins.items()]
    if shares:
        sentence = (
            f"{scope}one method has clearly the lowest {measure} in {share(settings - ties, settings)}: "
            f"{listed(shares)}."
        )
    else:
        sentence = f"{scope}no method has clearly the lowest {measure} in any setting."
    if ties:
        names = listed(tied["method"].value_counts().index, 5)
        sentence += f" In {share(ties, settings)} the lead is a tie, involving {names}."
    yield sentence[0].upper() + sentence[1:]


def share(count: int, total: int) -> str:
    """Return "3 of 8 settings"."""
    if count == total:
        return {1: "the one setting", 2: "both settings"}.get(total, f"all {total:,} settings")
    return f"{count:,} of {counted(total, 'setting')}"


def _head_to_head(pairs: pd.DataFrame, crossings: pd.DataFrame) -> Iterator[str]:
    """Compare each plain mixture with the SMP against which its cost is set."""
    duels = pairs.merge(_main(crossings).rename(columns={"method_smp": "reference"}))
    for (mixture, smp), duel in duels.groupby(["method", "reference"], sort=False):
        clear, clauses = duel[duel["clear"]], []
        for name, wins in ((smp, clear[clear["difference"] > 0]), (mixture, clear[clear["difference"] < 0])):
            if len(wins):
                widest = max(wins.itertuples(), key=lambda row: abs(row.difference))
                by = "by" if len(wins) == 1 else "by up to"
                clauses.append(
                    f"{name} has the lower risk in {len(wins):,} ({by} {views.gap_text(widest)} nats, "
                    f"{_where(widest)})"
                )
        if len(clear) < len(duel):
            clauses.append(f"they tie in {len(duel) - len(clear):,}")
        yield (
            f"Head to head in {counted(len(duel), 'setting')}, {smp} against {mixture}: {'; '.join(clauses)}."
        )


def _main(crossings: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of at most two mixtures for each SMP, the plainest first."""
    duels = crossings.drop_duplicates(["method", "method_smp"])
    plain = duels["method"].isin(named(role="bayes", variant=False))
    chosen = duels[plain] if plain.any() else duels.head(2)
    return crossings[crossings["method"].isin(chosen["method"])]


def _losses(ranked: pd.DataFrame) -> Iterator[str]:
    """Say where each form of SMP and of the mixture loses. A sweep loses where all its values do."""
    ours = ranked[ranked["method_name"].isin(costs.SMP + costs.MIXTURE) & (ranked["verdict"] != "unranked")]
    ours = ours.assign(behind=ours["verdict"] == "behind").sort_values(["behind", "risk"])
    best = ours.drop_duplicates([*SETTING, "series"]).sort_index()
    beaten = best.groupby("series", sort=False)["behind"].any()
    if not beaten.all():
        yield f"Never clearly beaten: {listed(beaten.index[~beaten], 12)}."
    for group, rows in best.groupby("series", sort=False):
        name = f"{group}, at its best value," if rows["method_sweep"].iloc[0] else group
        lost = rows[rows["behind"]]
        if lost.empty:
            continue
        worst = max(lost.itertuples(), key=lambda row: row.difference)
        scenarios = lost["scenario"].unique()
        where = f", on {listed(scenarios, 4)}" if ranked["scenario"].nunique() > 1 and len(lost) > 1 else ""
        yield (
            f"{name} loses in {share(len(lost), len(rows))}{where}. It is furthest behind {_where(worst)}, "
            f"where {worst.reference} is better by {views.gap_text(worst)} nats."
        )


def _break_even(crossings: pd.DataFrame) -> Iterator[str]:
    for (mixture, smp), rows in _main(crossings).groupby(["method", "method_smp"], sort=False):
        clauses = [
            _CHEAPER[str(when)].format(
                share=share(len(part), len(rows)), queries=span(part["threshold"], queries_text)
            )
            for when, part in rows.groupby("cheaper")
        ]
        fit, smp_fit = (
            span(rows[name], partial(duration, digits=2)) for name in ("fit_seconds", "fit_seconds_smp")
        )
        yield (
            f"A fit of {mixture} takes {fit}, and one of {smp} {smp_fit}. "
            f"Counting predictions too, {'; '.join(clauses)}."
        )


def queries_text(threshold: float) -> str:
    """Return a break-even number of queries, to the two digits that timings can support."""
    return number(float(f"{threshold:.2g}"))


def span(values: pd.Series, show: Callable[[float], str]) -> str:
    """Return the least and the greatest value, or the one text of both."""
    return " to ".join(dict.fromkeys([show(values.min()), show(values.max())]))


def above_bound(ranked: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose risk exceeds its bound by more than chance explains, given how many have one."""
    from scipy.special import stdtrit

    if "lower" in ranked:
        return ranked[ranked["lower"] > ranked["bound"] + ROUNDING]
    level = 1 - LEVEL / max(1, ranked["bound"].notna().sum())
    slack = stdtrit(ranked["replicates"].to_numpy(float) - 1, level) * ranked["risk_se"]
    is_infinite = (ranked["mean_status"] == "infinite") & ranked["bound"].notna()
    return ranked[is_infinite | (ranked["risk"] - slack > ranked["bound"] + ROUNDING)]


def _bounds(ranked: pd.DataFrame) -> Iterator[str]:
    rows = ranked[np.isfinite(ranked["bound"] + ranked["risk"] + ranked["risk_se"])]
    if rows.empty:
        return
    above = rows[rows["risk"] > rows["bound"]]
    sentence = f"There is a bound on the mean {rows['measure'].iloc[0]} in {counted(len(rows), 'case')}"
    if above.empty:
        sentence += ", and the measured mean is below the bound in each."
    else:
        worst = max(above.itertuples(), key=lambda row: (row.risk - row.bound) / (row.risk_se or 1e-100))
        sentence += (
            f". The measured mean is above the bound in {len(above):,}; most clearly for {worst.method} "
            f"{_where(worst)}: {views.risk_text(worst)} against {number(worst.bound)}."
        )
    positive = rows[(rows["risk"] > 2 * rows["risk_se"]) & (rows["risk"] <= rows["bound"])]
    if len(positive):
        ratios = span(positive["bound"] / positive["risk"], lambda ratio: number(ratio, 2))
        sentence += f" Where the risk is clearly positive and below it, the bound is {ratios} times the risk."
    yield sentence


def _caveats(ranked: pd.DataFrame) -> Iterator[str]:
    def methods(mask: pd.Series) -> str:
        return listed(ranked.loc[mask, "series"].unique(), 12)

    if (negative := (ranked["measure"] == "excess risk") & (ranked["risk"] < -3 * ranked["risk_se"])).any():
        yield (
            f"The excess risk is clearly negative for {methods(negative)} on "
            f"{listed(ranked.loc[negative, 'scenario'].unique(), 4)}: better than the best comparator in "
            "the model."
        )
    if ranked["told_b"].any():
        yield (
            f"Told B, the comparator's radius, which no user of real data knows: {methods(ranked['told_b'])}."
        )
    if ranked["apart"].any() and not ranked["apart"].all():
        yield (
            f"Ranked apart, because learning σ is playing in a larger model: {methods(ranked['apart'])}. "
            "Compare these with the rest only by KL to the truth."
        )
    meanless = ranked["mean_status"].isin(["infinite", "undefined"])
    if (proved := meanless & ranked["by_theory"]).any():
        yield (
            f"By theory the mean risk of {methods(proved)} is infinite or undefined in "
            f"{counted(proved.sum(), 'case')}, whatever the replicates suggest. The median stands in, "
            "unranked."
        )
    if (seen := meanless & ~proved).any():
        yield (
            f"The mean risk of {methods(seen)} is infinite in {counted(seen.sum(), 'case')}, because a fit "
            "gave probability zero to a response that can occur. The median stands in, unranked."
        )
    if (ranked.groupby(SETTING)["replicates"].nunique() > 1).any():
        yield (
            "Some methods have fewer replicates than others. A gap uses only the replicates that both "
            "methods have, so it can differ from the difference of their means."
        )
    if failed := ranked["failed"].sum():
        yield (
            f"{failed:,} of {counted(ranked['replicates'].sum(), 'trial')} failed: those are fits of "
            f"{methods(ranked['failed'] > 0)}. Where a fit failed, the method has no mean."
        )
    if flags := ranked["mc_flag"].sum():
        yield (
            "Monte Carlo error adds more than one standard error to the risk of "
            f"{methods(ranked['mc_flag'])} in {counted(flags, 'case')}, so more draws would do "
            "better than shown. Lower mc_tol to reduce it."
        )
    if unconverged := ranked["flagged"].sum():
        yield (
            f"The sampler's diagnostics flagged {counted(unconverged, 'fit')} of "
            f"{methods(ranked['flagged'] > 0)}; they are kept in the means."
        )
