"""Run the checks on workers, and write their table and their page."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from compare import seeds
from compare.execution import workers
from compare.report import numbers, page, style, tables
from compare.verify import arlot, density, deviations, figure, regression, tails
from compare.verify.check import PRECEDENCE, Check, Z

Experiment = Callable[[np.random.Generator], Check | list[Check]]

EXPERIMENTS: tuple[Experiment, ...] = (
    regression.degenerate_designs,
    regression.minimax_risk,
    regression.leverage_is_a_slope,
    regression.resolvent,
    regression.marchenko_pastur,
    tails.kurtoses,
    tails.oliveira,
    tails.small_ball,
    tails.lower_tail,
    regression.well_specified,
    regression.misspecified,
    density.divergence,
    density.mixture,
    density.virtual_samples,
    density.well_specified,
    density.gaussian_form,
    density.gaussian_bound,
    density.logistic_bound,
    deviations.finite_set,
    deviations.logistic,
    *arlot.CHECKS,
)
TITLES = {
    "Mourtada": "Mourtada, “Apprentissage statistique, estimation de densité et prédiction linéaire”",
    deviations.SOURCE: "After van der Hoeven, Zhivotovskiy and Cesa-Bianchi, “High-probability risk bounds”",
    "Arlot": "Arlot, “Pénalisation ℓ0”",
}
MEANINGS = (
    f"Each statement is tried in several cases. A measurement has an interval of {Z:g} standard errors.",
    "Violated: in some case, the whole interval contradicts the statement.",
    "Holds: no case is violated, and in some case the interval agrees with it.",
    "Undecided: the event is too rare, or the measurement too noisy, to tell.",
    "Vacuous: at these sizes the bound is no better than a trivial one.",
    "A table shows the case least favourable to the statement, among those that share its verdict.",
)


class Outcome(NamedTuple):
    check: Check
    image: page.Image


def run(folder: Path, seed: int = 0, count: int | None = None, scheduler: str | None = None) -> list[Check]:
    """Run every check on `count` workers, and write `verify.html`, its figures and its table in `folder`."""
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    tasks = [(index, experiment, seed) for index, experiment in enumerate(EXPERIMENTS)]
    results = tqdm(workers.imap(_run, tasks, count, scheduler), total=len(tasks), disable=None, leave=False)
    outcomes = []
    for _, drawn in sorted(results, key=lambda result: result[0]):
        for check, rendered in drawn:
            stem = "figures/" + re.sub(r"\W+", "-", f"{check.source} {check.label}").strip("-").lower()
            caption = (
                f"{check.label}: {check.verdict}. {check.claim.rstrip('.')}. {check.assumptions} {check.note}"
            )
            outcomes.append(Outcome(check, page.Image(rendered.save(folder / stem), caption.strip(), stem)))
    _write(folder, outcomes, seed)
    return [outcome.check for outcome in outcomes]


def table(checks: Sequence[Check]) -> pd.DataFrame:
    """One row for each statement, with the numbers of its decisive case."""
    return pd.DataFrame(
        {
            "source": check.source,
            "statement": check.label,
            "claim": check.claim,
            "assumptions": check.assumptions,
            "case": f"{case.series}; {check.x_label} = {numbers.number(case.x)}",
            "measured": case.measured,
            "se": case.se,
            "relation": check.relation,
            "stated": case.stated,
            "verdict": check.verdict,
            "cases": tally(check.verdicts),
        }
        for check, case in ((check, check.decisive) for check in checks)
    )


def readable(frame: pd.DataFrame) -> pd.DataFrame:
    """`table`, with both sides as text. Bounds that are nearly reached need five digits."""

    def measured(value: float, se: float) -> str:
        if se > 1e-4 * abs(value):
            return numbers.estimate(value, se)
        return numbers.number(value, 5) + (f" ± {numbers.number(se, 2)}" if se else "")

    return frame.assign(
        measured=[measured(*pair) for pair in zip(frame["measured"], frame["se"], strict=True)],
        stated=frame["relation"] + " " + frame["stated"].map(lambda value: numbers.number(value, 5)),
    ).drop(columns=["se", "relation"])


def tally(verdicts: Sequence[str]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{verdict}: {counts[verdict]}" for verdict in PRECEDENCE if counts[verdict])


def _run(task: tuple[int, Experiment, int]) -> tuple[int, list[tuple[Check, style.Rendered]]]:
    """Figures come back as bytes, since a worker may not see the output folder."""
    index, experiment, seed = task
    result = experiment(seeds.rng(seed, "verify", experiment.__module__, experiment.__name__))
    checks = result if isinstance(result, list) else [result]
    return index, [(check, style.render(figure.draw(check))) for check in checks]


def _write(folder: Path, outcomes: Sequence[Outcome], seed: int) -> None:
    checks = [outcome.check for outcome in outcomes]
    frame = table(checks)
    shown = readable(frame)
    tables.save(frame, folder / "tables" / "verify", shown)
    findings = [f"{numbers.counted(len(checks), 'statement')} checked; {tally(list(frame['verdict']))}."]
    for verdict in ("violated", "undecided", "vacuous"):
        if names := [f"{check.source}, {check.label}" for check in checks if check.verdict == verdict]:
            findings.append(f"{verdict.capitalize()}: {'; '.join(names)}.")
    sections = [page.Section("Verdicts", [*findings, page.Bullets(MEANINGS)])]
    for source in frame["source"].unique():
        columns = ["statement", "verdict", "measured", "stated", "claim", "assumptions", "case"]
        rows = page.Listing(shown.loc[shown["source"] == source, columns], TITLES[source], "tables/verify")
        sections.append(
            page.Section(source, [rows, *(o.image for o in outcomes if o.check.source == source)])
        )
    subtitle = f"klrisk {version('klrisk')}: klrisk verify --seed {seed}"
    page.write(folder / "verify.html", "The source texts, checked by simulation", sections, subtitle)
