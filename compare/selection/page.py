"""One offline page that answers Arlot's three exercises, in figures and in sentences computed from them."""

from pathlib import Path

import pandas as pd

from compare.report import page
from compare.report.files import Files
from compare.report.numbers import estimate, number
from compare.selection import plots
from compare.selection.exercises import (
    BAYES_RISK,
    HOEFFDING_CONSTANT,
    Exercise1,
    Exercise2,
    Exercise3,
    Selection,
    exercise1,
    exercise2,
    exercise3,
)

TABLE_CONSTANTS = (0.5, 1, 1.5, 2, 2.25, 3)


def _column(family: Selection) -> list[str]:
    risks = [*map(family.risk, TABLE_CONSTANTS), family.slope_risk(), family.oracle_risk()]
    return [estimate(*risk) for risk in risks]


def _reading(name: str, family: Selection) -> str:
    curve = family.curve()
    least, first, last = curve.loc[curve["risk"].idxmin()], curve.iloc[0], curve.iloc[-1]
    return (
        f"{name}: the best fixed D is {family.collection.labels[family.best]}, with mean risk "
        f"{number(family.expected.total[family.best], 5)}. On the grid of K, the mean risk is least at K = "
        f"{least['constant']:g}, where it is {estimate(least['risk'], least['se'])}. At K = "
        f"{first['constant']:g} the mean dimension chosen is {number(first['dimension'])} and the risk "
        f"{number(first['risk'])}; at K = {last['constant']:g} they are {number(last['dimension'])} and "
        f"{number(last['risk'])}."
    )


def _regression(files: Files, exercise: Exercise1) -> page.Section:
    steps, waves = exercise.regressograms, exercise.fourier
    choices = [*(f"K = {K:g}" for K in TABLE_CONSTANTS), "Slope heuristics, σ unknown", "Oracle"]
    table = pd.DataFrame({"Choice": choices, "Regressograms": _column(steps), "Fourier": _column(waves)})
    return page.Section(
        "Exercise 1: regressograms and Fourier models",
        [
            f"Y = F + ε at n = {len(exercise.F)} points, with f(t) = 4 sin 4πt + 3 cos 6πt − 2 sin 6πt and "
            f"normal noise of σ = {steps.noise_scale:g}. Risk is ‖F̂ − F‖²/n. Means are over "
            f"{len(steps.risks):,} samples.",
            files.figure(
                "sample", plots.plot_sample(exercise), "Questions 1, 3 and 5. A sample, and Cp's choice."
            ),
            files.figure(
                "regressograms", plots.plot_risks(steps), "Question 2. Regular regressograms with D pieces."
            ),
            files.figure(
                "fourier",
                plots.plot_risks(waves),
                "Question 5. The span of cos kπt and sin kπt for k ≤ D. These are nearly collinear, so the "
                "penalty counts their numerical rank, not 2D.",
            ),
            files.figure(
                "constants",
                plots.plot_constants(exercise),
                "Questions 4 and 5. The penalty Kσ²·dimension/n. Bands are two standard errors each way.",
            ),
            page.Bullets([_reading("Regressograms", steps), _reading("Fourier", waves)]),
            "Each dimension that fits only noise lowers the empirical risk by σ²/n on average, so below K "
            "= 1 the largest models win. The slope heuristics finds that jump, and doubles its penalty. A "
            "large K pays in approximation error instead.",
            page.Listing(table, "Mean risk of the chosen estimator, ± its standard error."),
        ],
    )


def _histograms(files: Files, exercise: Exercise2) -> page.Section:
    curve = exercise.curve()
    least = curve.loc[curve["risk"].idxmin()]
    return page.Section(
        "Exercise 2: histogram classifiers",
        [
            "X is uniform on [0, 1] and P(Y = 1 | x) = 0.5 + 0.4 sin 4πx, so the Bayes risk is "
            f"{BAYES_RISK:.4f}, and four cells attain it. Each of {len(exercise.risks):,} samples of n = "
            f"{exercise.n} points chooses among D = 1, …, {exercise.pieces[-1]} equal cells.",
            files.figure("histograms", plots.plot_histograms(exercise), "The penalty c·√(D/n)."),
            f"The mean excess risk is {estimate(*exercise.excess_risk(0))} with no penalty, and "
            f"{estimate(*exercise.excess_risk(HOEFFDING_CONSTANT))} at Hoeffding's constant, c = √(log 2 / "
            f"2) = {HOEFFDING_CONSTANT:.3f}. On the grid it is least at c = {least['constant']:g}, where it "
            f"is {estimate(least['risk'], least['se'])}.",
        ],
    )


def _zero_error(files: Files, exercise: Exercise3) -> page.Section:
    means = exercise.means()
    table = pd.DataFrame(
        {
            "n": means["n"],
            "Mean risk": list(map(estimate, means["risk"], means["se"])),
            "Bound (3)": means["bound"].map(number),
        }
    )
    return page.Section(
        "Exercise 3: the zero-error bounds",
        [
            "A classifier of risk at least ε makes no error on n points with probability at most (1 − ε)ⁿ "
            "≤ exp(−nε). A union bound over S gives (2), and integrating its minimum with 1 over ε gives "
            "(3).",
            f"Here S holds the {2**exercise.pieces:,} histograms on {exercise.pieces} equal cells, one of "
            "which is never wrong. Of those that make no training error we take the worst, which is wrong "
            "in every empty cell.",
            files.figure("zero-error", plots.plot_zero_error(exercise), "The risk against its two bounds."),
            page.Listing(table),
        ],
    )


def write(folder: Path | str, replicates: int = 3000, seed: int = 0) -> Path:
    """Write `folder`/exercises.html, with its figures as PNG and PDF, and return the page's path."""
    files = Files(Path(folder))
    sections = [
        _regression(files, exercise1(replicates=replicates, seed=seed)),
        _histograms(files, exercise2(replicates=replicates, seed=seed)),
        _zero_error(files, exercise3(replicates=replicates, seed=seed)),
    ]
    subtitle = f"Sylvain Arlot, “Pénalisation ℓ0”. Seed {seed}."
    return page.write(files.folder / "exercises.html", "Model selection by penalisation", sections, subtitle)
