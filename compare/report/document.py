"""The whole report: its sections in order, and what is needed to reproduce it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import tomli_w

from compare.report import deviations, faults, opening, page, regret
from compare.report.files import Files
from compare.report.labels import ShownLabels
from compare.report.numbers import counted, listed
from compare.report.page import Block, Bullets, Code, Fold, Section
from compare.report.sections import Sections
from compare.report.sheet import checked_width

if TYPE_CHECKING:
    from compare.results.frames import Results

_REPEAT = "To repeat it, call klrisk run bundle/study.toml. Here, Python objects appear by name only."


def write_document(results: Results, folder: Path, width: float | None = None) -> Path:
    """Write the page and its files into `folder`."""
    width = checked_width(width)
    folder.mkdir(parents=True, exist_ok=True)
    trials, summary, files = results.trials(), results.summary(), Files(folder, ShownLabels.of(results))
    trials.to_parquet(folder / "trials.parquet", index=False)
    progress = f"This run is unfinished: {len(trials):,} of {counted(results.planned, 'trial')} are in."
    notices: list[Block] = [progress] if len(trials) < results.planned else []
    if trials.empty:
        sections = [Section("In short", [*notices, "There is nothing to compare yet."], "opening")]
    else:
        parts = Sections(results, trials, files, width)
        sections = [opening.section(parts, notices)]
        sections += regret.sections(parts) if results.kind == "online" else _batch(parts)
    scenarios = summary["scenario"].unique()
    subject = listed(scenarios) if len(scenarios) in (1, 2) else counted(len(scenarios), "scenario")
    sizes = listed((f"{n:,}" for n in sorted(summary["n"].unique())), 10)
    facts = [counted(summary["method"].nunique(), "method"), f"n = {sizes}", counted(len(trials), "trial")]
    title = "Regret and cost" if results.kind == "online" else "Risk and cost"
    return page.write(
        folder / "report.html",
        f"{title} on {subject}" if len(trials) else title,
        [
            *sections,
            Section("Notes", [Bullets(results.notes)] if results.notes else []),
            _reproduce(results, summary, files),
        ],
        " · ".join(facts) if len(trials) else "",
    )


def _batch(parts: Sections) -> list[Section]:
    return [
        deviations.section(parts),
        parts.findings(),
        parts.risk(),
        parts.sweeps(),
        parts.calibration(),
        parts.scores(),
        parts.cost(),
        parts.break_even(),
        parts.spread(),
        faults.monte_carlo(parts),
        faults.failures(parts),
    ]


def _reproduce(results: Results, summary: pd.DataFrame, files: Files) -> Section:
    environment = results.environment
    facts = {
        "Started": environment["started"],
        "Processor": "; ".join(environment["processors"]),
        "Device": "; ".join(environment["devices"]),
        "Versions": ", ".join(f"{name} {version}" for name, version in environment["versions"].items()),
    }
    blocks: list[Block] = [
        "Seeds derive from the study's seed and from names, so the same study and versions give the same "
        "risks on any number of workers. Times depend on the machine. Every trial is in trials.parquet, "
        "and every column of the summary in tables/summary.csv.",
        Bullets([f"{name}: {value}" for name, value in facts.items() if value]),
        Fold("The study", [_REPEAT, Code(tomli_w.dumps(_without_none(results.study)))], open=True),
    ]
    used = summary[["scenario", "n", "method", "lam", "tau"]].dropna(subset=["lam", "tau"], how="all")
    if len(used):
        shown = used.rename(columns={"lam": "λ", "tau": "τ"})
        caption = "Medians over replicates. A penalty λ matches the prior scale τ when τ² = 1/(2(n+1)λ)."
        blocks.append(
            Fold("The penalties and prior scales used", [files.table("tuning", used, caption, shown)])
        )
    return Section("Reproducing this", blocks)


def _without_none(value: Any) -> Any:
    """Drop unset keys, for which TOML has no value."""
    if isinstance(value, dict):
        return {str(key): _without_none(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return ["None" if item is None else _without_none(item) for item in value]
    return value
