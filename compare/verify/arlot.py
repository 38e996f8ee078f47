"""The statements of Arlot's "Pénalisation ℓ0", each measured by simulation."""

import numpy as np

from compare.selection.exercises import exercise2, exercise3, signal
from compare.selection.histograms import finite_class_bound, zero_error_mean, zero_error_tail
from compare.selection.penalties import cp_penalty
from compare.selection.projections import Collection, Regressogram, Span, fourier
from compare.verify.check import Case, Check

N, NOISE_SCALE, REPLICATES = 200, 3.0, 4000
FIXED_DESIGN = "A fixed design, a projection estimator, and i.i.d. centred noise of variance σ²"
ZERO_ERROR = "S is finite and holds a classifier of risk 0; the estimator minimises the empirical risk over S"


def _settings(rng: np.random.Generator) -> dict[str, tuple[Collection, np.ndarray]]:
    """Four families, each with its own noise of unit variance."""
    shape, sizes = (REPLICATES, N), (2, 5, 12, 30, 70, 160)
    waves = fourier(N, 120).models
    columns = rng.standard_normal((N, max(sizes)))
    return {
        "Regular regressograms, normal noise": (
            Collection(Regressogram.regular(N, D) for D in sizes),
            rng.standard_normal(shape),
        ),
        "Irregular regressograms, skewed noise": (
            Collection(Regressogram.of(np.sort(rng.integers(D + 1, size=N))) for D in sizes),
            rng.exponential(size=shape) - 1,
        ),
        "Fourier, two-point noise": (
            Collection(waves[D - 1] for D in (2, 4, 10, 20, 40, 120)),
            rng.choice([-1.0, 1.0], shape),
        ),
        "Repeated columns, uniform noise": (
            Collection(Span.of(np.tile(columns[:, : D - 1], 2)) for D in sizes),
            rng.uniform(-np.sqrt(3), np.sqrt(3), shape),
        ),
    }


def projection_estimators(rng: np.random.Generator) -> list[Check]:
    """The risk of a projection estimator, and Proposition 1."""
    F = signal(N)
    risk_cases, penalty_cases = [], []
    for series, (collection, noise) in _settings(rng).items():
        Y = F + NOISE_SCALE * noise
        risks, penalties = collection.risks(Y, F), collection.ideal_penalties(Y, F)
        expected = collection.expected_risks(F, NOISE_SCALE).total
        stated = cp_penalty(collection.dimensions, N, NOISE_SCALE) - NOISE_SCALE**2
        for m, dimension in enumerate(collection.dimensions.tolist()):
            risk_cases.append(Case.mean(series, dimension, risks[:, m], expected[m]))
            penalty_cases.append(Case.mean(series, dimension, penalties[:, m], stated[m]))
    note = f"The signal of Exercise 1, with n = {N} and σ = {NOISE_SCALE:g}."
    return [
        Check(
            "Arlot",
            "Section 2.1",
            "E‖F̂ − F‖²/n = ‖ΠF − F‖²/n + σ² dim(S)/n",
            FIXED_DESIGN,
            "=",
            tuple(risk_cases),
            "Dimension",
            "Mean excess risk",
            note=note,
        ),
        Check(
            "Arlot",
            "Proposition 1 (1)",
            "E[ideal penalty] = 2σ² dim(S)/n − σ²",
            FIXED_DESIGN,
            "=",
            tuple(penalty_cases),
            "Dimension",
            "Mean ideal penalty",
            note=f"{note} The ideal penalty is the excess risk less the empirical risk.",
        ),
    ]


def finite_classes(rng: np.random.Generator) -> Check:
    """The √(D/n) penalty is above the mean ideal penalty of a histogram classifier."""
    cases = []
    for n in (20, 100, 500):
        exercise = exercise2(n, largest=64, replicates=1000, seed=int(rng.integers(2**63)))
        ideal = exercise.risks - exercise.empirical_risks
        for D in (2, 4, 8, 16, 32, 64):
            cases.append(
                Case.mean(f"n = {n}", D, ideal[:, D - 1], float(finite_class_bound(D * np.log(2), n)), 1)
            )
    return Check(
        "Arlot",
        "Section 3.3",
        "E[ideal penalty] ≤ √(log card(S) / 2n), which is √(D log 2 / 2n) for histograms",
        "S is finite, the loss lies in [0, 1], and the estimator is in S",
        "≤",
        tuple(cases),
        "Cells D",
        "Mean ideal penalty",
        note="The law of Exercise 2. The notes give the order √(D/n); the constant is Hoeffding's.",
    )


def zero_error(rng: np.random.Generator) -> list[Check]:
    """The two bounds of Exercise 3."""
    exercise = exercise3(seed=int(rng.integers(2**63)))
    size = exercise.log_cardinal
    tails = tuple(
        Case.frequency(
            f"n = {n}", level, exercise.risks[n] >= level, float(zero_error_tail(size, n, level)), 1
        )
        for n in (8, 16, 24, 32)
        for level in exercise.levels[:5].tolist()
    )
    means = tuple(
        Case.mean(f"{exercise.pieces} cells", n, risks, float(zero_error_mean(size, n)), 1)
        for n, risks in exercise.risks.items()
    )
    note = f"S is the histograms on {exercise.pieces} cells, and the minimiser taken is the worst one."
    return [
        Check(
            "Arlot",
            "Exercise 3 (2)",
            "P(risk ≥ ε) ≤ card(S) exp(−nε)",
            ZERO_ERROR,
            "≤",
            tails,
            "ε",
            "P(risk ≥ ε)",
            log_x=False,
            log_y=True,
            note=note,
        ),
        Check(
            "Arlot",
            "Exercise 3 (3)",
            "E[risk] ≤ (1 + log card(S))/n",
            ZERO_ERROR,
            "≤",
            means,
            "n",
            "Mean risk",
            log_y=True,
            note=note,
        ),
    ]


CHECKS = (projection_estimators, finite_classes, zero_error)
