"""The report's sections on what went wrong: Monte Carlo error, and failures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from compare.report import views
from compare.report.numbers import estimate, listed, number
from compare.report.page import Block, Section
from compare.report.ranking import CELL

if TYPE_CHECKING:
    from compare.report.sections import Sections


def monte_carlo(parts: Sections) -> Section:
    sampled = parts.ranked[(parts.ranked["mc_excess"].fillna(0) != 0) | (parts.ranked["flagged"] > 0)]
    if sampled.empty:
        return Section("Monte Carlo error", [])
    table = sampled[[*CELL, "mc_excess", "risk_se", "mc_flag", "flagged"]].sort_values(
        "mc_flag", ascending=False, kind="stable"
    )
    headers = ["added risk", "standard error of the risk", "exceeds it", "fits flagged by diagnostics"]
    shown = views.formatted(table, dict.fromkeys(["mc_excess", "risk_se"], lambda value: number(value, 2)))
    shown = shown.set_axis([*CELL, *headers], axis="columns")
    opening = (
        "Finitely many draws add to the mixture's log loss. That added risk is estimated from "
        "independent parts of the draws, and is included in every risk above. It exceeds the standard "
        f"error in {sampled['mc_flag'].sum():,} of {len(sampled):,} cases."
    )
    return Section("Monte Carlo error", [opening, parts.files.table("monte carlo", table, "", shown)])


def failures(parts: Sections) -> Section:
    failed = parts.trials[parts.trials["failed"]]
    meanless = parts.ranked[(parts.ranked["mean_status"] != "finite") | (parts.ranked["failed"] > 0)]
    blocks: list[Block] = ["No trial failed."]
    if len(failed):
        reasons = failed.groupby([*CELL, "reason"]).size().reset_index(name="trials")
        grouped = reasons.groupby(["method", "reason"]).agg(
            trials=("trials", "sum"), scenarios=("scenario", lambda labels: listed(labels.unique(), 4))
        )
        shown = grouped.reset_index().sort_values("trials", ascending=False).head(200)
        caption = "Why trials failed, commonest first. The CSV lists every reason for every setting."
        blocks = [parts.files.table("failures", reasons, caption, shown)]
    if len(meanless):
        given = ["mean_given_success", "mean_given_success_se"]
        table = meanless[[*CELL, "mean_status", "failed", "replicates", "median", *given]]
        shown = table.drop(columns=given).rename(columns={"mean_status": "mean"})
        shown["mean"] = shown["mean"].replace({"failures": "unknown", "no-variance": "finite, no variance"})
        shown["mean given success"] = [
            estimate(mean, se) if status == "failures" else number(mean)
            for status, mean, se in table[["mean_status", *given]].to_numpy()
        ]
        caption = (
            "Cases without a finite mean and variance. The median counts failures as +∞. The mean "
            "given success averages only the fits that worked: it flatters the method, and may itself "
            "not converge."
        )
        blocks.append(parts.files.table("no mean", table, caption, shown))
    return Section("Failures", blocks)
