"""What a study found, in sentences computed from its standings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from compare.report import costs, views
from compare.report.numbers import counted, duration, estimate, listed, number
from compare.report.ranking import LEVEL, SETTING

METHOD = (
    "A setting is one scenario at one n. All methods see the same samples, so each gap is a paired "
    "difference in log loss, in nats, ± one standard error. A gap is called clear only if it passes a "
    f"paired t-test with Holm's correction at {LEVEL:.0%} over every pair in this study. Anything less is a "
    "tie: these replicates cannot tell the methods apart, which does not make them equal."
)


def headlines(ranked: pd.DataFrame, pairs: pd.DataFrame, crossings: pd.DataFrame) -> list[str]:
    """Return the main findings, from `standings`, `comparisons` and `break_even`."""
    return [
        *_leaders(
            ranked[~ranked["apart"]],
            "" if not ranked["apart"].any() else "Leaving aside the methods that learn σ, ",
        ),
        *_leaders(ranked[ranked["apart"]], "Among the methods that learn σ, "),
        *_head_to_head(pairs, crossings),
        *_losses(ranked),
        *_break_even(crossings),
        *_bounds(ranked),
        *_caveats(ranked),
    ]


def scoreboard(ranked: pd.DataFrame) -> pd.DataFrame:
    """Return in how many settings each method is best, tied for best, behind and not ranked."""
    names = {"best": "best alone", "tied": "tied for best", "behind": "behind", "unranked": "not ranked"}
    flags = ranked.assign(**{name: ranked["verdict"] == verdict for verdict, name in names.items()})
    by_method = flags.groupby("method", sort=False)
    board = by_method[list(names.values())].sum()
    board["told B"], board["learns σ"] = by_method["told_b"].any(), by_method["apart"].any()
    board = board.sort_values(["best alone", "tied for best"], ascending=False, kind="stable")
    return board.loc[:, board.any() | (board.dtypes != "bool")].reset_index()


def by_size(rows: pd.DataFrame) -> list[str]:
    """Return a few sentences for each n of one scenario."""
    return [f"n = {n:,}: " + " ".join(_setting(setting)) for n, setting in rows.groupby("n")]


def _setting(rows: pd.DataFrame) -> Iterator[str]:
    everyone = list(rows.sort_values("risk").itertuples())
    for apart in sorted({row.apart for row in everyone}):
        pool = [row for row in everyone if row.apart == apart]
        leaders = [row for row in pool if row.verdict in ("best", "tied")]
        behind = [row for row in pool if row.verdict == "behind"]
        scope = " among those that learn σ" if apart else ""
        if len(leaders) == 1:
            yield (
                f"{leaders[0].method} has the lowest {leaders[0].measure}{scope}, "
                f"{views.risk_text(leaders[0])}."
            )
        elif leaders:
            names, first = listed(row.method for row in leaders), leaders[0]
            yield (
                f"{names} tie for the lowest {first.measure}{scope} ({first.method}: "
                f"{views.risk_text(first)})."
            )
        if behind:
            yield f"Next comes {behind[0].method}, {_gap(behind[0])} behind {behind[0].reference}."
        unranked: dict[str, list[str]] = {}
        for row in pool:
            if row.verdict == "unranked" and row.mean_status != "finite":
                unranked.setdefault(_why_unranked(row), []).append(row.method)
        for reason, methods in unranked.items():
            yield f"Not ranked, as {reason}: {listed(methods)}."
        alone = [row for row in pool if row.verdict == "unranked" and row.mean_status == "finite"]
        if alone and (not apart or not np.isfinite(alone[0].kl_to_truth) or len(pool) == len(everyone)):
            values = listed(f"{views.risk_text(row)} for {row.method}" for row in alone)
            yield f"The {alone[0].measure} is {values}, with too little to rank on."
    usable = [row for row in everyone if np.isfinite(row.risk + row.kl_to_truth)]
    learning, fixed = ([row for row in usable if row.apart == apart] for apart in (True, False))
    if learning and fixed:
        yield f"KL to the truth is {_kl(learning[0])}, which learns σ, against {_kl(fixed[0])}."


def _kl(row: Any) -> str:
    return f"{estimate(row.kl_to_truth, row.kl_to_truth_se)} for {row.method}"


def _gap(row: Any) -> str:
    return estimate(abs(row.difference), row.difference_se)


def _where(row: Any) -> str:
    return f"on {row.scenario} at n = {row.n:,}"


def _why_unranked(row: Any) -> str:
    if row.failed == row.replicates:
        return "every fit failed"
    reasons = {
        "infinite": "the mean risk is infinite",
        "undefined": "the mean risk is undefined",
        "failures": f"{row.failed:,} of {row.replicates:,} fits failed",
        "no-variance": "the risk has no variance",
    }
    return reasons[row.mean_status]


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
    shares = [f"{method} in {count:,}" for method, count in wins[wins > 0].items()]
    if shares:
        sentence = (
            f"{scope}one method has clearly the lowest {measure} in {_share(settings - ties, settings)}: "
            f"{listed(shares)}."
        )
    else:
        sentence = f"{scope}no method has clearly the lowest {measure} in any setting."
    if ties:
        names = listed(tied["method"].value_counts().loc[lambda counts: counts > 0].index, 5)
        sentence += f" In {counted(ties, 'setting')} the lead is a tie, involving {names}."
    yield sentence[0].upper() + sentence[1:]


def _share(count: int, total: int) -> str:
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
                    f"{name} has the lower risk in {len(wins):,} ({by} {_gap(widest)} nats, {_where(widest)})"
                )
        if len(clear) < len(duel):
            clauses.append(f"they tie in {len(duel) - len(clear):,}")
        yield (
            f"Head to head in {counted(len(duel), 'setting')}, {smp} against {mixture}: {'; '.join(clauses)}."
        )


def _main(crossings: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of at most two mixtures for each SMP, the plainest first."""
    duels = crossings.drop_duplicates(["method", "method_smp"])
    plain = duels["method"].isin(["mixture", "mixture-auto"])
    chosen = duels[plain] if plain.any() else duels.head(2)
    return crossings[crossings["method"].isin(chosen["method"])]


def _losses(ranked: pd.DataFrame) -> Iterator[str]:
    """Say where each form of SMP and of the mixture loses. A sweep loses where all its values do."""
    ours = ranked[ranked["method_name"].isin(costs.SMP + costs.MIXTURE) & (ranked["verdict"] != "unranked")]
    ours = ours.assign(behind=ours["verdict"] == "behind").sort_values(["behind", "risk"])
    best = ours.drop_duplicates([*SETTING, "method_group"]).sort_index()
    for group, rows in best.groupby("method_group", sort=False):
        name = f"{group}, at its best swept value," if rows["method_sweep"].iloc[0] else group
        lost = rows[rows["behind"]]
        if lost.empty:
            yield f"{name} is never clearly beaten, in {counted(len(rows), 'setting')}."
            continue
        worst = max(lost.itertuples(), key=lambda row: row.difference)
        scenarios = lost["scenario"].unique()
        where = f", on {listed(scenarios, 4)}" if ranked["scenario"].nunique() > 1 and len(lost) > 1 else ""
        yield (
            f"{name} loses in {_share(len(lost), len(rows))}{where}. "
            f"It is furthest behind {_where(worst)}, where {worst.reference} is better by {_gap(worst)} nats."
        )


def _break_even(crossings: pd.DataFrame) -> Iterator[str]:
    for (mixture, smp), rows in _main(crossings).groupby(["method", "method_smp"], sort=False):
        clauses = []
        for when, part in rows.groupby("cheaper"):
            queries = _span(part["threshold"], queries_text)
            phrase = {"always": "always the cheaper", "never": "never the cheaper"}
            clauses.append(f"{phrase.get(when, f'the cheaper {when} {queries} queries')} in {len(part):,}")
        fits = [
            _span(rows[column], lambda s: duration(s, 2)) for column in ("fit_seconds", "fit_seconds_smp")
        ]
        yield (
            f"A fit of {mixture} takes {fits[0]}, and one of {smp} {fits[1]}. Of "
            f"{counted(len(rows), 'setting')}, {mixture} is {listed(clauses)}."
        )


def queries_text(threshold: float) -> str:
    """Return a break-even number of queries, to the two digits that timings can support."""
    return number(float(f"{threshold:.2g}"))


def _span(values: pd.Series, show: Any) -> str:
    return " to ".join(dict.fromkeys([show(values.min()), show(values.max())]))


def _bounds(ranked: pd.DataFrame) -> Iterator[str]:
    rows = ranked[np.isfinite(ranked["bound"] + ranked["risk"] + ranked["risk_se"])]
    if rows.empty:
        return
    above = rows[rows["risk"] > rows["bound"]]
    sentence = f"A theorem bounds the mean excess risk in {counted(len(rows), 'case')}"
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
        ratios = _span(positive["bound"] / positive["risk"], lambda ratio: number(ratio, 2))
        sentence += f" Where the risk is clearly positive and below it, the bound is {ratios} times the risk."
    yield sentence


def _caveats(ranked: pd.DataFrame) -> Iterator[str]:
    def methods(mask: pd.Series) -> str:
        return listed(ranked.loc[mask, "method_group"].unique(), 12)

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
    if (meanless := ranked["mean_status"].isin(["infinite", "undefined"])).any():
        yield (
            f"By theory the mean risk of {methods(meanless)} is infinite or undefined in "
            f"{counted(meanless.sum(), 'case')}, whatever the replicates suggest. The median stands in, "
            "unranked."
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
            f"{methods(ranked['mc_flag'])} in {counted(flags, 'case')}, so the exact mixture would do "
            "better than shown. Lower mc_tol to remove it."
        )
    if unconverged := ranked["flagged"].sum():
        yield (
            f"The sampler's diagnostics flagged {counted(unconverged, 'fit')} of "
            f"{methods(ranked['flagged'] > 0)}; they are kept in the means."
        )
