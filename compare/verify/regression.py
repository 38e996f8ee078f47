"""Mourtada's section 3 on the minimax risk and least squares: (7) to (11), (19) and (20)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from compare import theory
from compare.scenarios import build, designs
from compare.scenarios.finite import Rademacher
from compare.scenarios.law import Law
from compare.scenarios.responses import Regression
from compare.verify.check import Case, Check

SOURCE = "Mourtada"
D, SIGMA, SIZES = 4, 2.0, (20, 40, 80, 160)
DESIGNS: dict[str, designs.Design] = {
    "correlated Gaussian": designs.Normal(D, 0.8),
    "sphere": designs.Sphere(D),
    "high leverage": designs.Leverage(D, 0.05, 5.0),
}
NON_DEGENERATE = f"Non-degenerate design and n ≥ d. Here d = {D}."


def degenerate_designs(rng: Generator) -> Check:
    """Two columns of signs agree, or are opposite, with probability 2^(1−n)."""
    cases = []
    for n in (4, 6, 8, 10):
        singular = theory.smallest_eigenvalues(Rademacher(3), n, replicates=20_000, seed=rng) == 0
        cases.append(Case.frequency("Rademacher, d = 3", n, singular, 2.0 ** (1 - n), trivial=0))
    return Check(
        SOURCE,
        "Proposition 1",
        "Σ̂ is singular with positive probability, which makes the minimax risk infinite",
        "Degenerate design (Definition 1). For random signs the probability is at least 2^(1−n).",
        "≥",
        tuple(cases),
        "n",
        "P(Σ̂ is singular)",
        log_x=False,
        log_y=True,
    )


def minimax_risk(rng: Generator) -> list[Check]:
    attained, forms, lower, gaussian = [], [], [], []
    for name, design in DESIGNS.items():
        law = Law(design, Regression(np.ones(D), SIGMA))
        for n in SIZES:
            trace = theory.minimax_risk(design, n, SIGMA, replicates=6000, seed=rng)
            by_leverage = theory.minimax_risk(design, n, SIGMA, form="leverage", replicates=6000, seed=rng)
            measured = theory.least_squares_risk(law, n, replicates=6000, seed=rng)
            attained.append(Case.between(name, n, measured, trace))
            forms.append(Case.between(name, n, by_leverage, trace))
            lower.append(Case(name, n, *by_leverage, theory.minimax_lower_bound(n, D, SIGMA)))
            if isinstance(design, designs.Normal):
                gaussian.append(Case(name, n, *trace, theory.gaussian_minimax_risk(n, D, SIGMA)))
    check = Check(
        SOURCE,
        "Proposition 1 (7)",
        "The risk of least squares is the minimax risk, σ²·E Tr(ΣΣ̂⁻¹)/n",
        f"Linear mean, noise variance σ² = {SIGMA**2:g}. {NON_DEGENERATE}",
        "=",
        tuple(attained),
        "n",
        "Excess squared loss",
        log_y=True,
        note="That no other estimator does better cannot be simulated.",
    )
    check_10 = replace(check, note="The text leaves σ² out of the middle term of (10).")
    return [
        check,
        replace(
            check,
            label="(8)",
            claim="The minimax risk is σ²d/(n − d − 1)",
            assumptions=f"Gaussian design and n > d + 1. Here d = {D}.",
            cases=tuple(gaussian),
            note="",
        ),
        replace(
            check_10,
            label="Proposition 2 (10), identity",
            claim="σ²·E[h/(1 − h)] is the minimax risk (7)",
            cases=tuple(forms),
        ),
        replace(
            check_10,
            label="Proposition 2 (10), bound",
            claim="σ²·E[h/(1 − h)] ≥ σ²d/(n − d + 1)",
            relation="≥",
            cases=tuple(lower),
        ),
    ]


def leverage_is_a_slope(rng: Generator) -> Check:
    cases = []
    for name, design in DESIGNS.items():
        X, y, direction = design.sample(20, rng), rng.standard_normal(20), design.sample(1, rng)[0]
        for size in (0.3, 1.0, 3.0, 10.0):
            x = size * direction
            low, high = (x @ np.linalg.lstsq(np.vstack([X, x]), np.append(y, t))[0] for t in (0, 1))
            cases.append(Case(name, size, high - low, 0.0, theory.leverage(X, x)[0]))
    return Check(
        SOURCE,
        "(9)",
        "Refitted with (x, y), least squares predicts at x an affine function of y with slope h(x)",
        f"Σ̂ is invertible. Here n = 20 and d = {D}.",
        "=",
        tuple(cases),
        "Size of x, in typical rows",
        "Slope",
    )


def resolvent(
    rng: Generator, bound: Callable[[int, int, float], float] = theory.resolvent_lower_bound
) -> Check:
    n, cases = 20, []
    for name, design in (DESIGNS | {"Rademacher": Rademacher(D)}).items():
        for lam in (0.03, 0.1, 0.3, 1.0):
            measured = theory.resolvent_trace(design, n, lam, replicates=4000, seed=rng)
            cases.append(Case(name, lam, *measured, bound(n, D, lam), trivial=0))
    return Check(
        SOURCE,
        "(11)",
        "E Tr((Σ̂ + λI)⁻¹)/d ≥ (−b + √(b² + 4λdn))/(2λd), with b = n + 1 − d + λn",
        f"Isotropic design, n ≥ d and λ > 0. Here n = {n} and d = {D}.",
        "≥",
        tuple(cases),
        "λ",
        "Mean of the resolvent",
        note="The text prints b = 1 − d + λn, with which the inequality is false.",
    )


def marchenko_pastur(rng: Generator) -> Check:
    cases = []
    for lam in (0.1, 1.0):
        limit = theory.marchenko_pastur(0.5, lam)
        for d in (12, 25, 50, 100):
            measured = theory.resolvent_trace(designs.Normal(d), 2 * d, lam, replicates=100, seed=rng)
            cases.append(Case(f"λ = {lam:g}", d, *measured, limit, tolerance=limit / d))
    return Check(
        SOURCE,
        "(11), limit",
        "E Tr((Σ̂ + λI)⁻¹)/d tends to the value given by the Marchenko-Pastur law",
        "Gaussian design, as d grows with d/n fixed. Here d/n = 1/2.",
        "=",
        tuple(cases),
        "d",
        "Mean of the resolvent",
        note="A limit says nothing of a finite d, so a relative gap of 1/d is allowed.",
    )


def well_specified(rng: Generator) -> list[Check]:
    lower, upper = [], []
    for name, design in DESIGNS.items():
        for n in (30, 300, 3000, 30_000):
            risk = theory.minimax_risk(design, n, form="leverage", replicates=max(8, 60_000 // n), seed=rng)
            if sides := theory.well_specified_bounds(design, n):
                lower.append(Case(name, n, *risk, sides[0]))
                upper.append(Case(name, n, *risk, sides[1], trivial=1.0))
    check = Check(
        SOURCE,
        "Theorem 3 (19), lower",
        "The minimax risk is at least σ²d/n",
        f"Hypothesis 1, κ̃ finite, and n ≥ max(6d, 12·log(12/α))/α. Here d = {D} and σ = 1.",
        "≥",
        tuple(lower),
        "n",
        "Excess squared loss",
        log_y=True,
    )
    return [
        check,
        replace(
            check,
            label="Theorem 3 (19), upper",
            claim="The minimax risk is at most (σ²d/n)(1 + Cκ̃d/n), with C = 28c⁴·exp(1 + 9/α)",
            relation="≤",
            cases=tuple(upper),
            note="C is over 100,000. A bound above σ² counts as vacuous.",
        ),
    ]


def misspecified(rng: Generator) -> list[Check]:
    whole, leading = [], []
    scenarios = {
        "heteroscedastic": build("linear", d=2, hetero=5.0),
        "nonlinear mean": build("linear", d=2, curvature=1.0),
    }
    for name, scenario in scenarios.items():
        for n in (250, 1000, 4000):
            law = scenario.at(n)
            risk = theory.least_squares_risk(law, n, replicates=2000, seed=rng)
            if terms := theory.misspecified_bound(law, n):
                whole.append(Case(name, n, *risk, sum(terms), trivial=law.B**2))
                leading.append(Case(name, n, *risk, terms[0], tolerance=terms[0] * (law.d / n) ** 0.5))
    check = Check(
        SOURCE,
        "Theorem 3 (20)",
        "The risk of least squares is at most E[ε²‖X‖²]/n + 276C²√(κ*χ)(d/n)^(3/2)",
        "Hypothesis 1, κ* and χ finite, and n ≥ max(96, 6d)/α. Here d = 2 and the design is Gaussian.",
        "≤",
        tuple(whole),
        "n",
        "Excess squared loss",
        log_y=True,
        note="A bound above the risk of always predicting zero counts as vacuous.",
    )
    return [
        check,
        replace(
            check,
            label="Theorem 3 (20), leading term",
            claim="The risk of least squares is about E[ε²‖X‖²]/n when n is large",
            relation="=",
            cases=tuple(leading),
            note="A relative gap of √(d/n), the order of the remainder, is allowed.",
        ),
    ]
